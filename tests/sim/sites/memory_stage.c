/* An op before and after its commit, and after a crash. */
#include "tests/sim/sites/ledger.h"
#include "tests/sim/sites/memory_store.h"
#include "tests/sim/sites/moments.h"

#include <errno.h>

static void complete(struct disk *disk, struct store_op *op, struct bytes bytes)
{
    struct node *node = &((struct staged_put *)op->staged)->node;

    node->content = ledger_identify(bytes);
    if (!node->content) {
        world_fail("torn content: %s stages bytes for /%s that nobody wrote", disk->site->name,
                   op->key);
        op->error = -EIO;
    }
    node->modified_ns = wrapped_ns(op->attributes.modified);
    op->landed = (struct item){
        node->type, {node->inode, bytes.length, node->modified_ns, 0, 0}, node->born_ns, 0};
}

static void stage_put(struct disk *disk, struct store_op *op)
{
    struct staged_put *put = op->staged = g_new0(struct staged_put, 1);
    bool is_elsewhere = op->content_from == CONTENT_ELSEWHERE;
    int slot = slot_of(is_elsewhere ? op->link_key : op->key);
    const struct fingerprint *original =
        is_elsewhere ? &op->link_fingerprint : &op->expected.fingerprint;

    put->node = disk_make_node(disk, op->attributes.type, op->attributes.mode, NULL);
    if (op->content_from == CONTENT_WRITTEN)
        put->written = g_malloc0(op->attributes.size);
    else if (op->content_from == CONTENT_GIVEN)
        complete(disk, op, op->content);
    else if (disk->tree.at[slot].content && memory_holds(disk, slot, original))
        complete(disk, op, disk->tree.at[slot].content->bytes);
    else
        op->error = -ESTALE;
}

void memory_stage(struct store *store, struct store_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!ops[i]->error && ops[i]->kind == STORE_PUT)
            stage_put(disk_of(store), ops[i]);
        if (!ops[i]->error && ops[i]->kind == STORE_PUT && ops[i]->content_from == CONTENT_WRITTEN)
            memory_find_partial(store, ops[i]);
        moment(MOMENT_STAGING, slot_of(ops[i]->key));
    }
}

void memory_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
                  size_t count)
{
    struct staged_put *put = op->staged;

    (void)store;
    put->has_pieces = true;
    for (size_t i = 0; i < count && !op->error; i++) {
        g_assert(pieces[i].offset + pieces[i].length <= op->attributes.size);
        memcpy(put->written + pieces[i].offset, pieces[i].data, pieces[i].length);
    }
    moment(MOMENT_STAGING, slot_of(op->key));
}

void memory_finish(struct store *store, struct store_op *op)
{
    const struct staged_put *put = op->staged;

    if (!op->error)
        complete(disk_of(store), op, (struct bytes){put->written, op->attributes.size});
}

void memory_prepare(struct store *store, struct store_op *const *ops, size_t count)
{
    (void)store;
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->staged)
            ((struct staged_put *)ops[i]->staged)->is_durable = true;
        moment(MOMENT_PREPARING, slot_of(ops[i]->key));
    }
}

void memory_flush(struct store *store, struct store_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->error)
            continue;
        moment(MOMENT_FLUSHING, slot_of(ops[i]->key));
        disk_sync_tree(disk_of(store));
    }
    moment(MOMENT_FLUSHING, NO_SLOT);
}

void memory_release(struct store *store, struct store_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->staged && ops[i]->is_resumable)
            memory_release_partial(store, ops[i]);

        struct staged_put *put = g_steal_pointer(&ops[i]->staged);

        if (put)
            g_free(put->written);
        g_free(put);
        moment(MOMENT_RELEASING, slot_of(ops[i]->key));
    }
}

/* Its ctime may have moved, and with `op` its mtime may be that which the op gives. */
static bool is_unwritten(struct fingerprint known, const struct item *found,
                         const struct store_op *op)
{
    known.changed_ns = 0;
    if (op && found->fingerprint.modified_ns == wrapped_ns(op->attributes.modified))
        known.modified_ns = found->fingerprint.modified_ns;
    return found->type != ITEM_ABSENT && fingerprint_matches(&known, &found->fingerprint);
}

/* The old name goes if the file had come to have both. */
static bool finish_move(struct disk *disk, const struct store_op *op, const struct item *found)
{
    int from = slot_of(op->link_key);
    bool has_both = disk->tree.at[from].inode == found->fingerprint.id;

    if (found->type == ITEM_ABSENT || found->fingerprint.id != op->link_fingerprint.id)
        return false;
    if (op->expected.type != ITEM_ABSENT && op->expected.fingerprint.id == found->fingerprint.id)
        return !has_both;
    if (has_both) {
        ledger_spate_changes(disk, from, &(struct node){0});
        disk_remove(disk, from);
    }
    return true;
}

static bool took_effect(struct disk *disk, const struct store_op *op)
{
    struct item found = tree_item(&disk->tree, slot_of(op->key));

    switch (op->kind) {
    case STORE_PUT:
        return found.type == op->landed.type && is_unwritten(op->landed.fingerprint, &found, NULL);
    case STORE_LINK:
        return is_unwritten(op->link_fingerprint, &found, NULL);
    case STORE_ADOPT:
        return found.type == op->expected.type &&
               is_unwritten(op->expected.fingerprint, &found, op);
    case STORE_MOVE:
        return finish_move(disk, op, &found) && is_unwritten(op->link_fingerprint, &found, op);
    case STORE_REMOVE:
        return found.type == ITEM_ABSENT;
    default:
        return false;
    }
}

int memory_recover(struct store *store, struct store_op *const *ops, size_t count)
{
    struct disk *disk = disk_of(store);

    for (size_t i = 0; i < count; i++) {
        struct store_op *op = ops[i];

        if (!op->error && !took_effect(disk, op))
            op->error = -ECANCELED;
        if (!op->error) {
            op->landed = tree_item(&disk->tree, slot_of(op->key));
            if ((op->kind == STORE_PUT || op->kind == STORE_MOVE) &&
                disk->tree.at[slot_of(op->key)].mode != op->attributes.mode)
                op->landed.fingerprint.changed_ns = NEVER_CHANGED_AT;
            world.tallies[TALLY_RECOVERED]++;
        }
        trace(disk->site->name, "recovers /%s: %s", op->key, op->error ? "not done" : "done");
        moment(MOMENT_RECOVERING, slot_of(op->key));
    }
    return 0;
}

int memory_restore_directory(struct store *store, const char *key, uint32_t mode,
                             struct timespec modified)
{
    struct disk *disk = disk_of(store);
    int slot = slot_of(key);
    struct node node = disk->tree.at[slot];

    if (node.type != ITEM_DIRECTORY)
        return -ENOTDIR;
    node.mode = (node.mode & ~0700U) | (mode & 0700);
    node.modified_ns = wrapped_ns(modified);
    if (node.mode == disk->tree.at[slot].mode &&
        node.modified_ns == disk->tree.at[slot].modified_ns)
        return 0;
    disk_update(disk, slot, node);
    disk_sync_tree(disk);
    return 0;
}
