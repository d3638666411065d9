#include "controlplane/replica/recovery.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/replica/doubts.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/landed.h"
#include "controlplane/replica/strangers.h"

#include <errno.h>

/* A key that can never be read must not stop its store for good. */
enum {
    TRIES_FOR_EIO = 3
};

struct recovery {
    struct job job;
    struct steward *steward;
    void (*done)(struct steward *steward, int error);
    GPtrArray *changes;
    GPtrArray *half_done; /* those of directories, each with the appearance that it has left */
    int error;
    bool is_last_try;
    bool is_whole;
    uint64_t head;
};

/* What could not be looked at may have landed, so all is done again. Returns `result`. */
static int heed(struct recovery *recovery, int result)
{
    if (store_error_may_pass(result) && !(result == -EIO && recovery->is_last_try))
        recovery->error = result;
    return result;
}

static int restore_directory(struct recovery *recovery, const char *key,
                             const struct appearance *appearance)
{
    struct store *store = recovery->steward->store;

    return heed(recovery, store->calls->restore_directory(store, key, appearance->mode,
                                                          appearance->modified));
}

static void restore_ancestors(struct recovery *recovery, const char *key, GHashTable *restored)
{
    g_autofree char *ancestor = g_strdup(key);

    while (key_to_parent(ancestor)) {
        if (!g_hash_table_add(restored, g_strdup(ancestor)))
            continue;
        struct appearance was = catalog_peek(recovery->steward->catalog, ancestor).appearance;
        /* One that is gone or cannot be set is no reason to stop the store. */
        if (was.sum != 0 && !appearance_is_placeholder(&was))
            restore_directory(recovery, ancestor, &was);
    }
}

/* Attributes are set one by one: access is taken away first, and the mode is given last. */
static bool is_on_the_way(const struct appearance *was, const struct appearance *seen,
                          const struct appearance *meant)
{
    if (was->sum == 0 || was->sum == meant->sum || seen->sum == 0 || seen->sum == was->sum)
        return false;
    return seen->mode == mode_on_the_way(was->mode, meant->mode) ||
           (seen->mode & ACCESSPERMS) == (meant->mode & ACCESSPERMS);
}

/* What a change has left half done is no user's change. The offer will come again. */
static void recover_half_done(struct recovery *recovery, struct change *change,
                              const struct item *found, struct appearance seen,
                              GHashTable *restored)
{
    const char *key = change->op.key;
    struct record held = catalog_peek(recovery->steward->catalog, key);

    seen.modified = held.appearance.modified;
    if (!nodes_same(&held.item, found) || appearance_is_placeholder(&seen) ||
        !is_on_the_way(&held.appearance, &seen, &change->appearance) ||
        restore_directory(recovery, key, &seen) < 0)
        return;
    g_hash_table_add(restored, g_strdup(key));
    change->appearance = seen;
    g_ptr_array_add(recovery->half_done, change);
}

/* A directory that has the attributes that were meant for it has landed, but for its time. */
static void recover_directory(struct recovery *recovery, struct change *change,
                              GHashTable *restored)
{
    struct steward *steward = recovery->steward;
    struct store *store = steward->store;
    const struct appearance *meant = &change->appearance;
    struct store_lookup found = {.key = change->op.key};

    change->op.error = -ECANCELED;
    store->calls->stat(store, &found, 1);
    if (heed(recovery, found.error) || found.item.type != ITEM_DIRECTORY)
        return;

    struct appearance seen = appearance_read(store, found.key, &found.item, steward->privileged);

    heed(recovery, seen.error);
    if (appearance_is_placeholder(&seen))
        change->op.landed = found.item;
    if (seen.sum != meant->sum) {
        recover_half_done(recovery, change, &found.item, seen, restored);
        return;
    }
    if (restore_directory(recovery, found.key, meant) < 0)
        return;
    g_hash_table_add(restored, g_strdup(found.key));
    change->op.landed = found.item;
    change->op.error = 0;
}

/* A file takes its attributes before it is moved. If only that was done, it was an adoption. */
static void recover_old_name(struct recovery *recovery, struct store_op *op)
{
    struct store *store = recovery->steward->store;
    struct store_lookup found = {.key = op->link_key};
    struct fingerprint known = op->link_fingerprint;

    store->calls->stat(store, &found, 1);
    known.changed_ns = 0;
    if (found.item.fingerprint.modified_ns == wrapped_ns(op->attributes.modified))
        known.modified_ns = found.item.fingerprint.modified_ns;
    if (heed(recovery, found.error) || found.item.type != op->attributes.type ||
        !fingerprint_matches(&known, &found.item.fingerprint))
        return;
    op->expected = (struct item){found.item.type, .fingerprint = op->link_fingerprint};
    op->landed = found.item;
}

static void recover_store(struct job *job)
{
    struct recovery *recovery = CONTAINER_OF(job, struct recovery, job);
    struct store *store = recovery->steward->store;
    size_t count = recovery->changes->len;
    g_autofree struct store_op **ops = g_new(struct store_op *, count);
    g_autoptr(GHashTable) restored = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

    for (size_t i = 0; i < count; i++)
        ops[i] = &((struct change *)recovery->changes->pdata[i])->op;
    recovery->error = store->calls->recover(store, ops, count);
    strangers_look_first(recovery->steward, recovery->is_whole);
    if (recovery->error < 0 || count == 0)
        return;
    for (size_t i = 0; i < count; i++) {
        if (heed(recovery, ops[i]->error) == -EIO)
            ops[i]->error = -ECANCELED;
        if (ops[i]->kind == STORE_DIRECTORY)
            recover_directory(recovery, recovery->changes->pdata[i], restored);
        else if (ops[i]->kind == STORE_MOVE && ops[i]->error)
            recover_old_name(recovery, ops[i]);
    }
    for (size_t i = 0; i < count; i++) {
        restore_ancestors(recovery, ops[i]->key, restored);
        if (ops[i]->kind == STORE_MOVE)
            restore_ancestors(recovery, ops[i]->link_key, restored);
    }
    store->calls->flush(store, ops, count);
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->error && ops[i]->error != -ECANCELED)
            recovery->error = ops[i]->error;
    }
}

/* An adoption may be half done, so the old version stays and the offer will come again. */
static void refresh_fingerprint(struct catalog *catalog, const char *key, const struct store_op *op)
{
    struct record held = catalog_get(catalog, key);
    struct record refreshed = held;

    if (!item_matches(&held.item, &op->expected))
        return;
    refreshed.item = op->landed;
    if (held.item.fingerprint.changed_ns == 0)
        refreshed.item.fingerprint.changed_ns = 0;
    catalog_amend(catalog, key, &held, &refreshed);
}

static void refresh_appearance(struct catalog *catalog, const struct change *change)
{
    struct record held = catalog_get(catalog, change->op.key);
    struct record refreshed = held;

    refreshed.appearance = change->appearance;
    catalog_amend(catalog, change->op.key, &held, &refreshed);
}

/* A directory has displaced a file and not been dressed. No user has deleted that file. */
static bool left_placeholder(const struct store_op *op, const struct record *held)
{
    return op->error && op->landed.type == ITEM_DIRECTORY && held->item.type != ITEM_ABSENT &&
           held->item.type != ITEM_DIRECTORY;
}

static void take_in(struct steward *steward, const struct change *change)
{
    struct record held = catalog_get(steward->catalog, change->op.key);

    if (steward->inflow)
        doubts_recover(steward->inflow->doubts, change);
    landed_log_conflict(steward, change);
    if (left_placeholder(&change->op, &held))
        catalog_forget(steward->catalog, change->op.key, &held);
    if (change->op.error && change->op.kind == STORE_MOVE && change->op.landed.type != ITEM_ABSENT)
        refresh_fingerprint(steward->catalog, change->op.link_key, &change->op);
    if (change->op.error || version_compare(&change->pedigree.version, &held.pedigree.version) < 0)
        return;
    if (change->op.kind == STORE_ADOPT)
        refresh_fingerprint(steward->catalog, change->op.key, &change->op);
    else
        landed_log(steward, change, &(struct peek){0});
}

static void finish(struct job *job)
{
    g_autofree struct recovery *recovery = CONTAINER_OF(job, struct recovery, job);

    steward_oplog_synced(recovery->steward, recovery->head);
    g_ptr_array_unref(recovery->half_done);
    g_ptr_array_unref(recovery->changes);
    recovery->done(recovery->steward, MIN(recovery->error, 0));
}

static void sync_catalog(struct job *job)
{
    struct recovery *recovery = CONTAINER_OF(job, struct recovery, job);

    if (!database_sync(recovery->steward->host.database))
        recovery->error = -EIO;
}

static void store_recovered(struct job *job)
{
    struct recovery *recovery = CONTAINER_OF(job, struct recovery, job);
    struct steward *steward = recovery->steward;

    if (recovery->error < 0) {
        finish(job);
        return;
    }
    for (guint i = 0; i < recovery->changes->len; i++)
        take_in(steward, recovery->changes->pdata[i]);
    for (guint i = 0; i < recovery->half_done->len; i++)
        refresh_appearance(steward->catalog, recovery->half_done->pdata[i]);
    if (recovery->changes->len > 0)
        intents_drop(steward->catalog);
    catalog_commit(steward->catalog);
    recovery->head = steward->catalog->totals.head;
    workers_submit(steward->upkeep, job, sync_catalog, finish);
}

void recovery_start(struct steward *steward, void (*done)(struct steward *steward, int error))
{
    struct recovery *recovery = g_new0(struct recovery, 1);

    recovery->steward = steward;
    recovery->done = done;
    recovery->is_last_try = steward->health.failed_recoveries + 1 >= TRIES_FOR_EIO;
    recovery->is_whole = steward->catalog->totals.whole;
    recovery->changes = intents_load(steward->catalog);
    recovery->half_done = g_ptr_array_new();
    workers_submit(steward->upkeep, &recovery->job, recover_store, store_recovered);
}
