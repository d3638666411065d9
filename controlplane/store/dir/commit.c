/* Applying ops to the tree. */
#include "controlplane/store/dir/adopt.h"
#include "controlplane/store/dir/history.h"
#include "controlplane/store/dir/move.h"
#include "controlplane/store/dir/publish.h"
#include "controlplane/store/dir/resume.h"
#include "controlplane/store/dir/stage.h"
#include "controlplane/store/dir/steady.h"
#include "controlplane/store/dir/sync.h"
#include "controlplane/store/dir/walk.h"

#include <unistd.h>

static int publish_copy(struct visit *visit, struct store_op *op, int original,
                        const struct statx *state)
{
    struct item item = {.type = node_type(state), .fingerprint = op->link_fingerprint};
    struct attributes attributes = node_attributes(state);
    struct staged copy = staged_nothing;
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    int result = node_read_xattrs((struct node){original, true}, xattrs);
    if (result == 0)
        result = staged_copy(visit, &copy, op->link_key, &item, NULL);
    if (result == 0)
        result = staged_complete(visit->store, &copy, op, &attributes, bytes_of_array(xattrs));
    if (result == 0)
        result = item.type == ITEM_FILE ? or_errno(fsync(copy.fd)) : sync_everything(visit);
    if (result == 0)
        result = publish(visit, op, &copy);
    staged_discard(visit, &copy);
    op->dropped |= 1U << DROPPED_HARD_LINK;
    return result;
}

static int link_to(struct visit *visit, struct store_op *op, int original,
                   const struct statx *state)
{
    struct statx found;
    if (op->expected.type != ITEM_ABSENT && visit_look(visit, op->key, &found) == 0 &&
        node_is_same(&found, state)) {
        op->landed = node_item(state, &visit->root.state);
        return 0;
    }
    int result = publish_link(visit, op, original, state);
    if (node_link_was_refused(result))
        return publish_copy(visit, op, original, state);
    return result == -ENOENT ? -ESTALE : result;
}

/* `originals` is a second visit, so that a run of links leaves neither directory. */
static int commit_link(struct visit *visit, struct visit *originals, struct store_op *op)
{
    struct statx state;
    if (!originals->store)
        visit_begin(originals, &visit->store->store);
    int original = steady_open_path(originals, op->link_key, &op->link_fingerprint, &state);
    if (original < 0)
        return original;
    enum item_type type = node_type(&state);
    bool linkable = type == ITEM_FILE || type == ITEM_SYMLINK || type == ITEM_FIFO;
    int result = linkable ? link_to(visit, op, original, &state) : -ESTALE;
    close(original);
    return result;
}

static int commit_directory(struct visit *visit, struct store_op *op)
{
    int result = 0;
    if (op->key[0] != '\0') {
        result = publish_reach_parent(visit, op);
        if (result == 0)
            result = publish_directory(visit, op, op->key, true);
    }
    /* A placeholder has taken the place of something else. */
    visit->has_left_trace |= result == 0 && op->key_touch.has_happened;
    int fd = result < 0 ? result : visit_open_directory(visit, op->key);
    if (fd < 0)
        return fd;
    result = adopt_directory(visit, op, fd);
    close(fd);
    return result;
}

static int remove_found(struct visit *visit, struct store_op *op, const struct statx *found)
{
    enum fate fate = publish_fate(visit, op, found);
    int result = visit_change_parent(visit);
    if (result == 0 && S_ISDIR(found->stx_mode)) {
        if (fate == FATE_DELETED) {
            result = or_errno(unlinkat(visit->parent, visit_name(op->key), AT_REMOVEDIR));
            return result == -EEXIST ? -ENOTEMPTY : result;
        }
        result = walk_expect_empty(visit->store->holds, visit->parent, visit_name(op->key));
    }
    struct kept kept = {0};
    publish_note_touched(visit, op, found);
    if (result == 0)
        result = swap_remove(visit, op->key, found, fate, &kept);
    publish_note_kept(op, kept);
    return result;
}

static int commit_removal(struct visit *visit, struct store_op *op)
{
    op->landed = (struct item){.type = ITEM_ABSENT};
    for (int attempt = 0; attempt < PUBLISH_ATTEMPTS; attempt++) {
        struct statx found;
        int result = visit_look(visit, op->key, &found);
        if (result < 0)
            return visit_found_nothing(result) ? 0 : result;
        result = remove_found(visit, op, &found);
        if (!visit_found_nothing(result))
            return result;
    }
    return -ESTALE;
}

static int commit_put(struct visit *visit, struct store_op *op)
{
    struct op_state *state = op_state_of(op);
    int result = resume_hand_over(visit, state);
    return result < 0 ? result : publish(visit, op, &state->content);
}

static int commit(struct visit *visit, struct visit *originals, struct store_op *op)
{
    /* Anything else may take that directory away. */
    if (originals->store && (op->kind != STORE_LINK || op->expected.type == ITEM_DIRECTORY))
        visit_leave_parent(originals);
    visit_use_shard(visit, op->staged ? op_state_of(op)->shard : 0);
    visit->spares_writers = op->spares_writers;
    if (op->kind == STORE_PUT)
        return commit_put(visit, op);
    int result = stage_check_op(op);
    if (result < 0)
        return result;
    switch (op->kind) {
    case STORE_DIRECTORY:
        return commit_directory(visit, op);
    case STORE_LINK:
        return commit_link(visit, originals, op);
    case STORE_ADOPT:
        return adopt(visit, op);
    case STORE_MOVE:
        return move_commit(visit, op);
    case STORE_REMOVE:
        return commit_removal(visit, op);
    default:
        return -EBADMSG;
    }
}

static void look_after_touch(struct visit *visit, const char *key, struct fingerprint was,
                             struct touch *touch)
{
    struct statx state;
    was.changed_ns = 0;
    if (!touch->has_happened || visit_look(visit, key, &state) < 0)
        return;
    touch->has_happened = node_matches(&state, &was);
    /* Recovery will move it again. */
    touch->changed_ns = visit->has_left_trace ? 0 : node_fingerprint(&state).changed_ns;
}

static void note_traces(struct visit *visit, struct store_op *op)
{
    op->is_half_done = visit->has_left_trace;
    look_after_touch(visit, op->key, op->expected.fingerprint, &op->key_touch);
    look_after_touch(visit, op->link_key, op->link_fingerprint, &op->link_key_touch);
}

void dir_commit(struct store *store, struct store_op *const *ops, size_t count)
{
    struct visit visit;
    struct visit originals = {0};
    visit_begin(&visit, store);
    int result = visit.store->accepting ? history_begin(&visit, ops, count) : -EROFS;
    for (size_t i = 0; i < count; i++) {
        struct store_op *op = ops[i];
        visit.has_left_trace = false;
        if (op->error == 0)
            op->error = result < 0 ? result : commit(&visit, &originals, op);
        if (op->error && !store_error_is_change(op->error))
            note_traces(&visit, op);
    }
    if (originals.store)
        visit_end(&originals);
    if (result == 0)
        history_end(&visit);
    visit_end(&visit);
}
