/*
 * Making ops durable. A sync of the file system costs the same for any number of files, but waits
 * for other programs' writes too; so a few files are synced one by one.
 */
#include "controlplane/store/dir/sync.h"

#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/staged.h"
#include "controlplane/store/dir/sync_watch.h"

#include <string.h>
#include <unistd.h>

enum {
    FEW_OPS = 8,
    FEW_ANCESTORS = 32,
    NEEDS_EVERYTHING = 1,
};

struct syncing {
    struct visit visit;
    GHashTable *synced_directories;
};

typedef bool wanted_by(const struct store_op *op);
/* 0, a failure, or NEEDS_EVERYTHING. */
typedef int sync_one(struct syncing *syncing, struct store_op *op);

int sync_join_watch(struct visit *visit, uint64_t *failures)
{
    struct sync_watch *watch = visit->store->sync_watch;
    if (visit->error < 0 || !visit->store->accepting)
        return visit_staging(visit);
    if (sync_watch_join(watch, -1, failures) == 0)
        return 0;
    int staging = visit_staging(visit);
    /* A shard is open with O_PATH. */
    int fd = staging < 0 ? staging : node_open_to_read(staging, ".", O_DIRECTORY, false);
    int result = fd < 0 ? fd : sync_watch_join(watch, fd, failures);
    node_close(&fd);
    return result;
}

int sync_everything(struct visit *visit)
{
    if (visit->error == 0 && root_is_in_memory(&visit->root))
        return 0;
    struct sync_watch *watch = visit->store->sync_watch;
    uint64_t failures = 0;
    int result = sync_join_watch(visit, &failures);
    if (result < 0)
        return result;
    sync_watch_sync(watch);
    result = sync_watch_failure_since(watch, failures);
    sync_watch_leave(watch);
    return result;
}

/* Of what cannot be reached. A server may never hear of a sync of everything. */
static int fall_back(const struct visit *visit, int error)
{
    return visit->store->store.is_remote && store_error_may_pass(error) ? error : NEEDS_EVERYTHING;
}

static int sync_and_close(const struct visit *visit, int fd)
{
    if (fd < 0)
        return fall_back(visit, fd);
    int result = or_errno(fsync(fd));
    close(fd);
    return result == -EINVAL ? NEEDS_EVERYTHING : result;
}

int sync_directory(struct visit *visit, const char *path)
{
    int fd = beneath_open(visit->store->holds, visit->root.fd, path);
    /* The sync of its parent shows that it has gone. */
    if (visit_found_nothing(fd))
        return 0;
    int result =
        sync_and_close(visit, fd < 0 ? fd : node_open_to_read(fd, ".", O_DIRECTORY, false));
    node_close(&fd);
    return result;
}

static int sync_parent(struct syncing *syncing, const char *key)
{
    const char *slash = strrchr(key, '/');
    g_autofree char *parent = g_strndup(key, slash ? slash - key : 0);
    if (g_hash_table_contains(syncing->synced_directories, parent))
        return 0;
    int result = sync_directory(&syncing->visit, parent);
    if (result == 0)
        g_hash_table_add(syncing->synced_directories, g_steal_pointer(&parent));
    return result;
}

/* All of them: one that another batch made may not have been synced yet. */
static int sync_ancestors(struct syncing *syncing, const char *key)
{
    struct dir_store *store = syncing->visit.store;
    g_autofree char *path = g_strdup(key);
    int result = key[0] == '\0' ? 0 : sync_parent(syncing, key);
    for (char *slash; result == 0 && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        if (store->store.is_remote && remote_is_durable(store->remote, path))
            continue;
        result = sync_parent(syncing, path);
        if (result == 0 && store->store.is_remote)
            remote_set_durable(store->remote, path, true);
    }
    return result;
}

static int sync_key(struct visit *visit, const char *key)
{
    struct statx state;
    int result = visit_look(visit, key, &state);
    if (result < 0)
        return fall_back(visit, result);
    if (S_ISDIR(state.stx_mode))
        return sync_directory(visit, key);
    if (!S_ISREG(state.stx_mode))
        return NEEDS_EVERYTHING;
    return sync_and_close(visit, node_open_to_read(visit->parent, visit_name(key), 0, false));
}

static bool is_alive(const struct store_op *op)
{
    return op->error == 0;
}

static int worse(int earlier, int later)
{
    return later == 0 ? earlier : later;
}

static bool is_deep(const char *key)
{
    size_t ancestors = 0;
    for (const char *slash = key; (slash = strchr(slash, '/')); slash++)
        ancestors++;
    return ancestors > FEW_ANCESTORS;
}

static int flush_one(struct syncing *syncing, struct store_op *op)
{
    /* The sync of each ancestor has the disk flush its cache. */
    if (!syncing->visit.store->store.is_remote && is_deep(op->key))
        return NEEDS_EVERYTHING;
    int result = op->kind == STORE_REMOVE ? 0 : sync_key(&syncing->visit, op->key);
    if (result >= 0 && op->kind == STORE_MOVE)
        result = worse(result, sync_ancestors(syncing, op->link_key));
    if (result >= 0)
        result = worse(result, sync_ancestors(syncing, op->key));
    if (result == 0 && op->kept_as)
        result = sync_ancestors(syncing, op->kept_as);
    /* What was kept aside may be a whole tree that its writer never synced. */
    return result == 0 && op->kept_as ? NEEDS_EVERYTHING : result;
}

static bool has_content(const struct store_op *op)
{
    return op->error == 0 && op->kind == STORE_PUT;
}

static int prepare_one(struct syncing *syncing, struct store_op *op)
{
    struct staged *staged = &op_state_of(op)->content;
    visit_use_shard(&syncing->visit, op_state_of(op)->shard);
    if (staged->type != ITEM_FILE)
        return NEEDS_EVERYTHING;
    int result = staged_open(&syncing->visit, staged, O_RDONLY);
    if (result < 0)
        return fall_back(&syncing->visit, result);
    result = or_errno(fsync(staged->fd));
    staged_rest(staged);
    return result;
}

/* An op fails with any write-back that has failed since it was staged: it may have been its own. */
static void fail_ops(struct visit *visit, struct store_op *const *ops, size_t count,
                     wanted_by *wanted, int result)
{
    for (size_t i = 0; i < count; i++) {
        const struct op_state *state = ops[i]->staged;
        if (!wanted(ops[i]))
            continue;
        ops[i]->error = result;
        if (result == 0 && state && state->watching)
            ops[i]->error =
                sync_watch_failure_since(visit->store->sync_watch, state->sync_failures);
    }
}

/* Returns what is true of every op: a failure, or that it needs a sync of everything. */
static int sync_each(struct syncing *syncing, struct store_op *const *ops, size_t count,
                     wanted_by *wanted, sync_one *sync)
{
    struct visit *visit = &syncing->visit;
    if (!visit->store->accepting)
        return -EROFS;
    if (root_is_in_memory(&visit->root))
        return 0;
    size_t wanting = 0;
    for (size_t i = 0; i < count; i++)
        wanting += wanted(ops[i]);
    /* Syncs of everything take turns, and a FUSE server never hears of them. */
    bool singly = visit->store->store.is_remote;
    int outcome = wanting > FEW_OPS && !singly ? NEEDS_EVERYTHING : 0;
    for (size_t i = 0; i < count && (outcome == 0 || singly); i++) {
        int result = wanted(ops[i]) ? sync(syncing, ops[i]) : 0;
        if (result < 0)
            ops[i]->error = result;
        if (result == NEEDS_EVERYTHING)
            outcome = result;
    }
    return outcome;
}

static void sync_ops(struct store *store, struct store_op *const *ops, size_t count,
                     wanted_by *wanted, sync_one *sync)
{
    struct syncing syncing;
    syncing.synced_directories = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int result = visit_begin(&syncing.visit, store);
    if (result == 0)
        result = sync_each(&syncing, ops, count, wanted, sync);
    if (result == NEEDS_EVERYTHING)
        result = sync_everything(&syncing.visit);
    fail_ops(&syncing.visit, ops, count, wanted, result);
    visit_end(&syncing.visit);
    g_hash_table_unref(syncing.synced_directories);
}

void dir_prepare(struct store *store, struct store_op *const *ops, size_t count)
{
    sync_ops(store, ops, count, has_content, prepare_one);
}

void dir_flush(struct store *store, struct store_op *const *ops, size_t count)
{
    sync_ops(store, ops, count, is_alive, flush_one);
}
