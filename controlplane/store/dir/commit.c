/* Applying ops to the tree. */
#include "controlplane/store/dir/adopt.h"
#include "controlplane/store/dir/stage.h"
#include "controlplane/store/dir/steady.h"
#include "controlplane/store/dir/swap.h"

#include <string.h>
#include <unistd.h>

enum {
    ATTEMPTS = 8,         /* against a user who keeps making and removing the key */
    NEVER_CHANGED_AT = 1, /* a change time that no file has */
};

static int replace(struct visit *visit, struct store_op *op, struct staged *staged, const char *key,
                   const struct statx *found, bool keep)
{
    struct kept kept = {0};
    int result = swap_replace(visit, staged, key, found, keep, &kept);
    if (kept.path) {
        struct op_state *state = op_state_of(op);
        state->notes = g_slist_prepend(state->notes, kept.note);
        g_free(op->kept_as);
        op->kept_as = kept.path;
    }
    return result;
}

static int displace_by_directory(struct visit *visit, struct store_op *op, const char *key,
                                 const struct statx *found)
{
    struct staged directory = staged_nothing;
    struct statx state;
    int result = staged_create(visit, &directory, ITEM_DIRECTORY, S_IRWXU, NULL);
    if (result == 0)
        result = node_look(directory.fd, "", &state);
    if (result == 0) {
        directory.fingerprint = node_fingerprint(&state);
        result = replace(visit, op, &directory, key, found, true);
    }
    staged_discard(visit, &directory);
    return result;
}

/* Workers take turns, lest one displace the directory that another has just put there. */
static int clear_for_directory(struct visit *visit, struct store_op *op, const char *key)
{
    struct statx found;
    g_mutex_lock(&visit->store->clearing);
    int result = visit_look(visit, key, &found);
    if (result == 0 && !S_ISDIR(found.stx_mode))
        result = displace_by_directory(visit, op, key, &found);
    g_mutex_unlock(&visit->store->clearing);
    return result;
}

/* Sees that there is a directory at a key whose parent exists. */
static int make_directory(struct visit *visit, struct store_op *op, const char *key, bool clear)
{
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        struct statx found;
        int looked = visit_look(visit, key, &found);
        if (looked == 0 && S_ISDIR(found.stx_mode))
            return 0;
        if (looked == 0 && !clear)
            return S_ISLNK(found.stx_mode) ? -ELOOP : -ENOTDIR;
        if (looked < 0 && (looked != -ENOENT || visit->parent < 0))
            return looked;
        int result = visit_change_parent(visit);
        if (result == 0)
            result = looked == 0 ? clear_for_directory(visit, op, key)
                                 : or_errno(mkdirat(visit->parent, visit_name(key), S_IRWXU));
        if (result != -EEXIST && result != -ENOENT)
            return result;
    }
    return -ESTALE;
}

/* Enters the op's parent, making what is missing of the way there. */
static int reach_parent(struct visit *visit, struct store_op *op)
{
    int result = visit_enter(visit, op->key);
    if (!visit_found_nothing(result))
        return MIN(result, 0);
    g_autofree char *path = g_strdup(op->key);
    size_t whole = strlen(path);
    for (char *slash; visit_found_nothing(result) && (slash = strrchr(path, '/'));) {
        *slash = '\0';
        result = visit_enter(visit, path);
    }
    for (size_t length = strlen(path); result >= 0 && length < whole; length = strlen(path)) {
        result = make_directory(visit, op, path, op->clear_path);
        path[length] = '/';
    }
    if (result >= 0)
        result = visit_enter(visit, op->key);
    return MIN(result, 0);
}

static int take_key(struct visit *visit, struct store_op *op, struct staged *staged)
{
    bool looks_free = op->expected.type == ITEM_ABSENT;
    for (int attempt = 0; attempt < ATTEMPTS; attempt++) {
        int result = looks_free ? staged_place(visit, staged, visit_name(op->key)) : -EEXIST;
        if (result != -EEXIST)
            return result;
        struct statx found;
        result = visit_look(visit, op->key, &found);
        if (result == 0) {
            struct item item = node_item(&found, &visit->root.state);
            bool keep = op->keep_displaced || !item_matches(&op->expected, &item);
            result = replace(visit, op, staged, op->key, &found, keep);
        }
        if (result != -ENOENT)
            return result;
        looks_free = true;
    }
    return -ESTALE;
}

/* What a user has done to it since it became visible must not pass for ours. */
static void note_landed(struct visit *visit, struct store_op *op, const struct staged *staged)
{
    struct statx state;
    int result = staged->fd >= 0 ? node_look(staged->fd, "", &state)
                                 : node_look(visit->parent, visit_name(op->key), &state);
    if (result == 0 && node_digest(&state) == staged->digest) {
        op->landed = node_item(&state, &visit->root.state);
        return;
    }
    op->landed = (struct item){.type = staged->type, .fingerprint = staged->fingerprint};
    op->landed.fingerprint.changed_ns = NEVER_CHANGED_AT;
}

static int publish(struct visit *visit, struct store_op *op, struct staged *staged)
{
    int result = staged->complete ? reach_parent(visit, op) : -ENODATA;
    if (result == 0)
        result = visit_change_parent(visit);
    if (result == 0)
        result = take_key(visit, op, staged);
    if (result == 0)
        note_landed(visit, op, staged);
    /* A program cannot be run while it is open for writing. */
    staged_discard(visit, staged);
    return result;
}

static int publish_copy(struct visit *visit, struct store_op *op, int original,
                        const struct statx *state)
{
    struct item item = {.type = node_type(state), .fingerprint = op->link_fingerprint};
    struct attributes attributes = node_attributes(state);
    struct staged copy = staged_nothing;
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    int result = node_read_xattrs((struct node){original, true}, xattrs);
    if (result == 0)
        result = staged_copy(visit, &copy, op->link_key, &item);
    if (result == 0)
        result = staged_complete(visit->store, &copy, op, &attributes, bytes_of_array(xattrs));
    if (result == 0)
        result = or_errno(item.type == ITEM_FILE ? fsync(copy.fd) : syncfs(visit->staging));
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
    if (visit_look(visit, op->key, &found) == 0 && found.stx_ino == state->stx_ino &&
        found.stx_dev_major == state->stx_dev_major &&
        found.stx_dev_minor == state->stx_dev_minor) {
        op->landed = node_item(state, &visit->root.state);
        return 0;
    }
    struct staged link = {
        .fd = node_open_path(original, ""),
        .serial = visit->store->serial++,
        .type = node_type(state),
        .complete = true,
        .digest = node_digest(state),
        .fingerprint = node_fingerprint(state),
    };
    int result = link.fd < 0 ? link.fd : publish(visit, op, &link);
    if (result == -EMLINK || result == -EPERM || result == -EOPNOTSUPP || result == -ENOSYS)
        return publish_copy(visit, op, original, state);
    return result == -ENOENT ? -ESTALE : result;
}

static int commit_link(struct visit *visit, struct store_op *op)
{
    struct statx state;
    int original = steady_open_path(visit, op->link_key, &op->link_fingerprint, &state);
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
        result = reach_parent(visit, op);
        if (result == 0)
            result = make_directory(visit, op, op->key, true);
    }
    int fd = result < 0 ? result : visit_open_directory(visit, op->key);
    if (fd < 0)
        return fd;
    result = adopt_directory(visit, op, fd);
    close(fd);
    return result;
}

static int commit(struct visit *visit, struct store_op *op)
{
    if (!visit->store->accepting)
        return -EROFS;
    if (op->kind == STORE_PUT)
        return publish(visit, op, &op_state_of(op)->content);
    int result = stage_check_op(op);
    if (result < 0)
        return result;
    switch (op->kind) {
    case STORE_DIRECTORY:
        return commit_directory(visit, op);
    case STORE_LINK:
        return commit_link(visit, op);
    case STORE_ADOPT:
        return adopt(visit, op);
    default:
        return -EBADMSG;
    }
}

void dir_commit(struct store *store, struct store_op *const *ops, size_t count)
{
    struct visit visit;
    visit_begin(&visit, store);
    for (size_t i = 0; i < count; i++) {
        if (ops[i]->error == 0)
            ops[i]->error = commit(&visit, ops[i]);
    }
    visit_end(&visit);
}
