/* An op's beginning and its end. */
#include "controlplane/store/dir/stage.h"

#include "controlplane/base/file_io.h"
#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/resume.h"
#include "controlplane/store/dir/sync.h"
#include "controlplane/store/dir/sync_watch.h"
#include "controlplane/store/dir/writers.h"
#include "controlplane/store/xattrs.h"

#include <string.h>
#include <unistd.h>

static bool is_puttable(enum item_type type)
{
    return type == ITEM_FILE || type == ITEM_SYMLINK || type == ITEM_FIFO;
}

int stage_check_op(const struct store_op *op)
{
    const struct attributes *attributes = &op->attributes;
    if (!key_is_valid(op->key))
        return -EINVAL;
    if (op->key[0] == '\0' && op->kind != STORE_DIRECTORY && op->kind != STORE_ADOPT)
        return -EINVAL;
    if ((op->kind == STORE_LINK || store_op_takes_other_key(op)) &&
        !(op->link_key && key_is_valid(op->link_key)))
        return -EINVAL;
    if (op->kind == STORE_LINK || op->kind == STORE_REMOVE)
        return 0;
    if (op->kind == STORE_MOVE && strcmp(op->key, op->link_key) == 0)
        return -EINVAL;
    if (attributes->modified.tv_nsec < 0 || attributes->modified.tv_nsec >= NANOSECONDS_A_SECOND ||
        !xattrs_are_valid(op->xattrs) ||
        ((op->kind == STORE_PUT || op->kind == STORE_MOVE) && !is_puttable(attributes->type)))
        return -EBADMSG;
    return attributes->size > INT64_MAX ? -EFBIG : 0;
}

static int create_symlink(struct visit *visit, struct staged *staged, struct bytes target)
{
    if (target.length >= PATH_MAX)
        return -ENAMETOOLONG;
    if (target.length == 0 || memchr(target.data, '\0', target.length))
        return -EBADMSG;
    g_autofree char *text = g_strndup((const char *)target.data, target.length);
    return staged_create(visit, staged, ITEM_SYMLINK, 0, text);
}

static int create_given(struct visit *visit, struct staged *staged, const struct store_op *op)
{
    const struct attributes *attributes = &op->attributes;
    if (attributes->type == ITEM_SYMLINK)
        return create_symlink(visit, staged, op->content);
    if (op->content.length != (attributes->type == ITEM_FILE ? attributes->size : 0))
        return -EBADMSG;
    int result = staged_create(visit, staged, attributes->type, attributes->mode, NULL);
    return result < 0 ? result : file_write(staged->fd, op->content.data, op->content.length, 0);
}

static int find_room(struct visit *visit, struct op_state *state, uint64_t bytes)
{
    struct statfs *disk = &visit->root.disk;
    /* A remote root's figures are those of its last check. */
    if (visit->store->store.is_remote && fstatfs(visit->root.fd, disk) < 0)
        return -errno;
    uint64_t free_bytes = disk->f_bavail * disk->f_frsize;
    if (disk->f_blocks == 0 || bytes <= free_bytes)
        return 0;
    uint64_t freed = partials_make_room(visit, bytes - free_bytes);
    disk->f_bavail += freed / MAX(disk->f_frsize, 1);
    state->cannot_fit = bytes > free_bytes + freed;
    return state->cannot_fit ? -ENOSPC : 0;
}

static int create_copy(struct visit *visit, struct op_state *state, const struct store_op *op)
{
    const struct attributes *wanted = &op->attributes;
    const char *key = op->key;
    struct item original = op->expected;
    if (op->content_from == CONTENT_ELSEWHERE) {
        key = op->link_key;
        original = (struct item){wanted->type, .fingerprint = op->link_fingerprint};
    }
    if (original.type != wanted->type ||
        (original.type == ITEM_FILE && original.fingerprint.size != wanted->size))
        return -ESTALE;
    int result = wanted->sparse ? 0 : find_room(visit, state, wanted->size);
    if (result == 0)
        result = staged_copy(visit, &state->content, key, &original, &op->is_recalled);
    return result == -ECANCELED ? -ESTALE : result;
}

/* It is made even where there is a partial, which may prove to be damaged. */
static int create_empty(struct visit *visit, struct op_state *state, struct store_op *op)
{
    uint64_t size = op->attributes.size;
    if (op->attributes.type != ITEM_FILE)
        return -EBADMSG;
    uint64_t held = resume_find(visit, op);
    int result = op->attributes.sparse ? 0 : find_room(visit, state, size - MIN(held, size));
    if (result == 0)
        result = staged_create(visit, &state->content, ITEM_FILE, S_IRUSR | S_IWUSR, NULL);
    if (result < 0)
        return result;
    state->written.in_memory = root_is_in_memory(&visit->root);
    return or_errno(ftruncate(state->content.fd, size));
}

static int stage_content(struct visit *visit, struct op_state *state, struct store_op *op)
{
    if (op->content_from == CONTENT_WRITTEN)
        return create_empty(visit, state, op);
    int result = op->content_from == CONTENT_GIVEN ? create_given(visit, &state->content, op)
                                                   : create_copy(visit, state, op);
    if (result < 0)
        return result;
    return staged_complete(visit->store, &state->content, op, &op->attributes, op->xattrs);
}

static bool would_cut_off_writer(struct visit *visit, const struct store_op *op)
{
    return op->spares_writers && op->expected.type == ITEM_FILE && op->kind != STORE_ADOPT &&
           visit_enter(visit, op->key) >= 0 &&
           writers_have_open(visit, visit->parent, visit_name(op->key));
}

static int stage(struct visit *visit, struct store_op *op)
{
    int result = stage_check_op(op);
    if (result < 0 || visit->error < 0)
        return result < 0 ? result : visit->error;
    if (would_cut_off_writer(visit, op))
        return -EAGAIN;
    struct op_state *state = op_state_of(op);
    state->shard = visit->shard;
    if (!state->watching) {
        result = sync_join_watch(visit, &state->sync_failures);
        state->watching = result == 0;
    }
    if (result < 0 || op->kind != STORE_PUT)
        return result;
    result = stage_content(visit, state, op);
    if (result == 0)
        result = staged_rest(&state->content);
    if (result < 0)
        staged_discard(visit, &state->content);
    return result;
}

void dir_stage(struct store *store, struct store_op *const *ops, size_t count)
{
    struct visit visit;
    visit_begin(&visit, store);
    if (store->is_remote)
        visit_use_shard(&visit, remote_next_shard(visit.store->remote));
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->error == 0)
            ops[i]->error = stage(&visit, ops[i]);
    }
    visit_end(&visit);
}

static bool any_has_names(struct store_op *const *ops, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const struct op_state *state = ops[i]->staged;
        if (state && (state->content.named || state->notes || state->partial))
            return true;
    }
    return false;
}

static void release(struct dir_store *store, struct visit *visit, const struct store_op *op)
{
    struct op_state *state = op->staged;
    if (visit)
        visit_use_shard(visit, state->shard);
    if (visit && state->partial)
        resume_release(visit, op);
    if ((op->error == -ENOSPC || op->error == -EDQUOT) && !state->cannot_fit)
        partials_give_way(&store->store);
    staged_discard(visit, &state->content);
    for (GSList *note = state->notes; note && visit_staging(visit) >= 0; note = note->next)
        unlinkat(visit->staging, note->data, 0);
    g_slist_free_full(state->notes, g_free);
    if (state->watching)
        sync_watch_leave(store->sync_watch);
    g_free(state);
}

void dir_release(struct store *store, struct store_op *const *ops, size_t count)
{
    struct visit visit;
    bool visiting = any_has_names(ops, count);
    if (visiting)
        visit_begin(&visit, store);
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->staged)
            release(dir_store_of(store), visiting ? &visit : NULL, ops[i]);
        ops[i]->staged = NULL;
    }
    if (visiting)
        visit_end(&visit);
}
