#include "controlplane/task/recall.h"

#include "controlplane/base/log.h"
#include "controlplane/feed/look.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/membership.h"
#include "controlplane/task/target.h"

enum {
    KEYS_PER_LOOK = 1024
};

struct recall {
    struct target *target; /* NULL once it is cancelled; it lives until its job is back */
    void (*done)(void *context, int error);
    void *context;
    struct look *look;
    int error;

    /* The job's, while there is no look. */
    struct job job;
    const struct membership *membership;
    struct replay replay;
    GPtrArray *named;
    GError *failure;
};

static void recall_free(struct recall *recall)
{
    g_ptr_array_unref(recall->named);
    g_clear_error(&recall->failure);
    g_free(recall);
}

void recall_cancel(struct recall *recall)
{
    recall->target = NULL;
    if (recall->look) {
        look_cancel(recall->look);
        recall_free(recall);
    }
}

/* What is gone is left to the taking of stock. */
static bool needs_version(void *context, const struct sighting *sighting,
                          const struct record *known)
{
    struct recall *recall = context;

    if (sighting->error == -STORE_EUNREACHABLE)
        recall->error = sighting->error;
    return sighting->item.type != ITEM_ABSENT &&
           target_leaves_out_as_old(recall->target, sighting->key, known);
}

static GPtrArray *take_left_out(struct recall *recall)
{
    const struct steward *steward = recall->target->steward;
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);

    while (recall->named->len > 0 && keys->len < KEYS_PER_LOOK) {
        g_autofree char *key = g_ptr_array_steal_index(recall->named, recall->named->len - 1);

        if (!holding_has(steward->holding, key))
            continue;

        struct record record = catalog_get(steward->catalog, key);

        if (target_leaves_out_as_old(recall->target, key, &record))
            g_ptr_array_add(keys, g_steal_pointer(&key));
    }
    return keys;
}

static void read_page(struct job *job)
{
    struct recall *recall = CONTAINER_OF(job, struct recall, job);

    recall->membership->replay(recall->membership->context, &recall->replay, recall->named,
                               &recall->failure);
}

static void page_read(struct job *job);

static void advance(void *context)
{
    struct recall *recall = context;
    struct steward *steward = recall->target->steward;
    g_autoptr(GPtrArray) keys = take_left_out(recall);

    recall->look = NULL;
    if (recall->error || (keys->len == 0 && recall->replay.next >= recall->replay.end)) {
        recall->done(recall->context, recall->error);
        recall_free(recall);
    } else if (keys->len == 0) {
        workers_submit(steward->lookers, &recall->job, read_page, page_read);
    } else {
        recall->look = look_start(
            steward, keys,
            (struct look_plan){
                .consider = needs_version, .done = advance, .context = recall, .is_forced = true});
    }
}

static void page_read(struct job *job)
{
    struct recall *recall = CONTAINER_OF(job, struct recall, job);

    if (!recall->target) {
        recall_free(recall);
        return;
    }
    if (recall->failure) {
        log_warning("task %s: %s", recall->target->task->name, recall->failure->message);
        recall->error = -STORE_EUNREACHABLE;
    }
    advance(recall);
}

struct recall *recall_start(struct target *target, void (*done)(void *context, int error),
                            void *context)
{
    const struct steward *steward = target->steward;
    struct recall *recall = g_new(struct recall, 1);

    *recall = (struct recall){target,
                              done,
                              context,
                              .membership = steward->host.membership,
                              .replay = {steward->id, .since_ns = target->task->started_ns},
                              .named = g_ptr_array_new_with_free_func(g_free)};
    workers_submit(steward->lookers, &recall->job, read_page, page_read);
    return recall;
}
