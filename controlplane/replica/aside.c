#include "controlplane/replica/aside.h"

#include "controlplane/replica/inflow.h"
#include "controlplane/replica/landed.h"
#include "controlplane/steward/health.h"

#include <errno.h>

enum {
    OBJECTS_AT_ONCE = 32
};

struct aside {
    struct job job;
    struct steward *steward;
    uint64_t landing;
    size_t count;
    struct aside_key *keys;
    struct change *changes; /* in the order of `keys` */
    struct store_op **ops;  /* children first */
    bool doubtful;          /* something was moved, and may not be durable */
    aside_done_fn *done;
    void *context;
};

static struct aside *aside_of(struct job *job)
{
    return CONTAINER_OF(job, struct aside, job);
}

static void finish(struct job *job)
{
    g_autofree struct aside *aside = aside_of(job);
    bool is_listed = !database_failure(aside->steward->host.database);

    for (size_t i = 0; i < aside->count; i++) {
        aside->keys[i].error = is_listed ? aside->changes[i].op.error : -EIO;
        health_note_error(aside->steward, aside->keys[i].error);
    }
    if (aside->doubtful)
        health_demand_recovery(aside->steward);
    inflow_report(aside->steward->inflow);
    if (aside->done)
        aside->done(aside->context, aside->keys, aside->count);
    for (size_t i = 0; i < aside->count; i++) {
        g_free(aside->changes[i].op.kept_as);
        g_free((char *)aside->keys[i].key);
    }
    g_free(aside->ops);
    g_free(aside->changes);
    g_free(aside->keys);
}

/* Last, since the store's notes of what it kept aside are needed until the catalog has them. */
static void release(struct job *job)
{
    struct aside *aside = aside_of(job);
    struct store *store = aside->steward->store;

    database_sync(aside->steward->host.database);
    store->calls->release(store, aside->ops, aside->count);
}

static void list_conflicts(struct job *job)
{
    struct aside *aside = aside_of(job);
    struct steward *steward = aside->steward;

    for (size_t i = 0; i < aside->count; i++)
        landed_log_conflict(steward, &aside->changes[i]);
    if (!aside->doubtful)
        intent_drop(steward->catalog, aside->landing);
    catalog_commit(steward->catalog);
    workers_submit(steward->upkeep, job, release, finish);
}

/* The store would keep aside whatever it found, so the look comes at the last moment. */
static void move_if_unchanged(struct store *store, struct store_op *const *ops, size_t count)
{
    struct store_lookup found[OBJECTS_AT_ONCE];
    struct store_op *present[OBJECTS_AT_ONCE];
    size_t present_count = 0;

    for (size_t i = 0; i < count; i++)
        found[i] = (struct store_lookup){.key = ops[i]->key};
    store->calls->stat(store, found, count);
    for (size_t i = 0; i < count; i++) {
        struct store_op *op = ops[i];
        const struct item *item = &found[i].item;

        op->error = op->error ? op->error : found[i].error;
        if (op->error || item->type == ITEM_ABSENT)
            continue;
        if (item->type == ITEM_DIRECTORY ? op->expected.type == ITEM_DIRECTORY
                                         : item_matches(&op->expected, item))
            present[present_count++] = op;
        else
            op->error = -ESTALE;
    }
    if (present_count > 0)
        store->calls->commit(store, present, present_count);
}

static size_t count_failed(const struct aside *aside)
{
    size_t failed = 0;

    for (size_t i = 0; i < aside->count; i++)
        failed += aside->ops[i]->error != 0;
    return failed;
}

static void move(struct job *job)
{
    struct aside *aside = aside_of(job);
    struct store *store = aside->steward->store;
    bool has_intents = database_sync(aside->steward->host.database);
    size_t step = store->is_flat ? OBJECTS_AT_ONCE : 1;

    store->calls->stage(store, aside->ops, aside->count);
    store->calls->prepare(store, aside->ops, aside->count);
    for (size_t i = 0; i < aside->count && !has_intents; i++)
        aside->ops[i]->error = -EIO;
    for (size_t i = 0; i < aside->count && has_intents; i += step)
        move_if_unchanged(store, aside->ops + i, MIN(step, aside->count - i));

    size_t failed = count_failed(aside);

    store->calls->flush(store, aside->ops, aside->count);
    aside->doubtful = count_failed(aside) > failed;
}

/* After a crash they have what was moved listed. Without a version, none becomes a delete. */
static void save_intents(struct aside *aside)
{
    struct catalog *catalog = aside->steward->catalog;
    g_autoptr(GPtrArray) changes = g_ptr_array_sized_new(aside->count);

    for (size_t i = 0; i < aside->count; i++)
        g_ptr_array_add(changes, &aside->changes[i]);
    aside->landing = ++aside->steward->inflow->landings;
    intent_save(catalog, aside->landing, (struct change **)changes->pdata, changes->len);
    catalog_commit(catalog);
}

static int children_first(const void *a, const void *b)
{
    return strcmp((*(struct store_op *const *)b)->key, (*(struct store_op *const *)a)->key);
}

static struct change change_for(const struct aside_key *key, enum conflict_cause cause)
{
    struct store_op op = {STORE_REMOVE, .key = key->key, .expected = key->expected};

    op.keep_displaced = op.expected.type != ITEM_DIRECTORY;
    /* Moving another of a file's names moves its ctime. */
    if (op.expected.link_group != 0)
        op.expected.fingerprint.changed_ns = 0;
    return (struct change){.op = op, .conflict = cause};
}

struct aside *aside_start(struct steward *steward, const struct aside_key *keys, size_t count,
                          enum conflict_cause cause, aside_done_fn *done, void *context)
{
    struct aside *aside = g_new(struct aside, 1);

    *aside = (struct aside){.steward = steward, .count = count, .done = done, .context = context};
    aside->keys = g_new(struct aside_key, count);
    aside->changes = g_new(struct change, count);
    aside->ops = g_new(struct store_op *, count);
    for (size_t i = 0; i < count; i++) {
        aside->keys[i] = (struct aside_key){g_strdup(keys[i].key), keys[i].expected, 0};
        aside->changes[i] = change_for(&aside->keys[i], cause);
        aside->ops[i] = &aside->changes[i].op;
    }
    if (count > 0)
        qsort(aside->ops, count, sizeof(struct store_op *), children_first);
    save_intents(aside);
    workers_submit(steward->upkeep, &aside->job, move, list_conflicts);
    return aside;
}

void aside_cancel(struct aside *aside)
{
    aside->done = NULL;
}
