#include "controlplane/feed/look.h"

#include "controlplane/steward/health.h"
#include "dataplane/checksum.h"

struct look {
    struct job job;
    struct steward *steward;
    GPtrArray *keys;
    void (*done)(void *context);
    void *context;
    uint64_t head;
    size_t count;
    struct store_lookup lookups[];
};

bool look_differs(const struct record *known, const struct item *found)
{
    return !item_matches(&known->item, found);
}

static struct link_mark mark_link(const struct steward *steward, const struct item *item)
{
    if (item->link_group == 0 || item->type == ITEM_DIRECTORY)
        return (struct link_mark){0};

    /* Salted, since a replica may hear from several stores. */
    uint64_t group = checksum(steward->id, &item->link_group, sizeof(item->link_group));

    return (struct link_mark){MAX(group, 1),
                              checksum(0, &item->fingerprint, sizeof(item->fingerprint))};
}

static void mint(struct steward *steward, const char *key, const struct record *known,
                 const struct item *found)
{
    uint64_t now = loop_wall_clock_ns();
    uint64_t changed = found->type == ITEM_ABSENT ? now : found->fingerprint.changed_ns;
    struct record minted = {
        .logged_at = now / 1000000000,
        .pedigree = version_mint(&known->pedigree, &steward->catalog->origin, changed, now),
        .item = *found,
        .link = mark_link(steward, found),
    };

    catalog_log(steward->catalog, key, known, &minted, NULL);
}

static void mint_tombstone(void *context, const char *key)
{
    struct steward *steward = context;
    struct record known = catalog_get(steward->catalog, key);

    mint(steward, key, &known, &(struct item){.type = ITEM_ABSENT});
}

/* What is absent leaves its keys to the scan's sweep, which may not have come yet. */
static bool item_may_have_children(const struct item *item)
{
    return item->type == ITEM_DIRECTORY || item->type == ITEM_ABSENT;
}

bool look_record(struct steward *steward, const char *key, const struct item *found, uint64_t head)
{
    struct record known = catalog_get(steward->catalog, key);

    if (!look_differs(&known, found))
        return true;
    if (known.number > head)
        return false;
    /* A target will move the directory aside, so its keys must be news if it ever comes back. */
    if (known.number != 0 && item_may_have_children(&known.item) && !item_may_have_children(found))
        catalog_change_beneath(steward->catalog, key, mint_tombstone, steward);
    mint(steward, key, &known, found);
    return true;
}

static void stat_keys(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    struct store *store = look->steward->store;

    store->calls->stat(store, look->lookups, look->count);
}

static void looked(struct job *job);

static void submit(struct look *look)
{
    look->head = look->steward->catalog->totals.head;
    workers_submit(look->steward->lookers, &look->job, stat_keys, looked);
}

static void looked(struct job *job)
{
    struct look *look = CONTAINER_OF(job, struct look, job);
    size_t again = 0;

    for (size_t i = 0; i < look->count; i++) {
        const struct store_lookup *lookup = &look->lookups[i];

        /* What cannot be looked at is never taken for gone. */
        if (lookup->error)
            health_note_error(look->steward, lookup->error);
        else if (!look_record(look->steward, lookup->key, &lookup->item, look->head))
            look->lookups[again++] = (struct store_lookup){.key = lookup->key};
    }
    steward_sync_oplog(look->steward);
    look->count = again;
    if (again > 0 && look->done) {
        submit(look);
        return;
    }
    if (look->done)
        look->done(look->context);
    g_ptr_array_unref(look->keys);
    g_free(look);
}

struct look *look_start(struct steward *steward, GPtrArray *keys, void (*done)(void *context),
                        void *context)
{
    struct look *look = g_malloc0(sizeof(*look) + keys->len * sizeof(look->lookups[0]));

    look->steward = steward;
    look->keys = g_ptr_array_ref(keys);
    look->done = done;
    look->context = context;
    look->count = keys->len;
    for (guint i = 0; i < keys->len; i++)
        look->lookups[i].key = keys->pdata[i];
    submit(look);
    return look;
}

void look_cancel(struct look *look)
{
    look->done = NULL;
}
