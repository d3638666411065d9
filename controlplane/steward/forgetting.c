#include "controlplane/steward/forgetting.h"

#include "controlplane/catalog/ranges.h"
#include "controlplane/steward/sideline.h"

enum {
    SLICE = 1024
};

struct forgetting {
    struct sideline sideline;
    struct steward *steward;
    GArray *left;
    uint64_t family;
    uint64_t head;
    struct timer timer;
    forgotten_fn *done;
    void *context;
};

static void end(struct sideline *sideline, const char *reason)
{
    struct forgetting *forgetting = CONTAINER_OF(sideline, struct forgetting, sideline);

    (void)reason;
    sideline_leave(forgetting->steward, sideline);
    timer_stop(&forgetting->timer);
    g_array_unref(forgetting->left);
    g_free(forgetting);
}

static void forget(void *context, const char *key, const struct record *record)
{
    const struct forgetting *forgetting = context;

    if (record->number <= forgetting->head &&
        (forgetting->family == 0 || record->pedigree.version.origin.random == forgetting->family))
        catalog_forget(forgetting->steward->catalog, key, record);
}

static void forget_slice(void *context)
{
    struct forgetting *forgetting = context;
    struct catalog *catalog = forgetting->steward->catalog;

    catalog_commit(catalog);
    catalog_walk_keys(catalog, forgetting->left, SLICE, forget, forgetting);
    if (forgetting->left->len > 0) {
        timer_start(&forgetting->timer, 0);
        return;
    }
    if (forgetting->done)
        forgetting->done(forgetting->context, forgetting);
    end(&forgetting->sideline, NULL);
}

struct forgetting *forgetting_start(struct steward *steward, const GArray *keys, uint64_t family,
                                    forgotten_fn *done, void *context)
{
    struct forgetting *forgetting = g_new(struct forgetting, 1);

    *forgetting = (struct forgetting){
        .sideline.stop = end,
        .steward = steward,
        .left = key_ranges_copy(keys),
        .family = family,
        .head = steward->catalog->totals.head,
        .done = done,
        .context = context,
    };
    sideline_join(steward, &forgetting->sideline);
    timer_init(&forgetting->timer, steward->loop, forget_slice, forgetting);
    timer_start(&forgetting->timer, 0);
    return forgetting;
}

const GArray *forgetting_left(const struct forgetting *forgetting)
{
    return forgetting->left;
}
