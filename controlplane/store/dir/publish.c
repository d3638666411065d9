#include "controlplane/store/dir/publish.h"

#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/walk.h"

#include <string.h>
#include <unistd.h>

enum {
    HOLLOW_DEPTH_MAX = 512 /* as many folders as an object's name can have */
};

enum fate publish_fate(const struct visit *visit, const struct store_op *op,
                       const struct statx *found)
{
    struct item item = node_item(found, &visit->root.state);
    bool is_directory = item.type == ITEM_DIRECTORY;
    bool expected =
        is_directory ? op->expected.type == ITEM_DIRECTORY : item_matches(&op->expected, &item);
    if (op->keep_displaced || !expected)
        return FATE_CONFLICT;
    if (op->kind == STORE_REMOVE)
        return FATE_DELETED;
    if (is_directory || op->kind == STORE_DIRECTORY)
        return op->deletes_displaced ? FATE_DELETED : FATE_CONFLICT;
    return FATE_OVERWRITTEN;
}

void publish_note_kept(struct store_op *op, struct kept kept)
{
    if (!kept.path)
        return;
    struct op_state *state = op_state_of(op);
    state->notes = g_slist_prepend(state->notes, kept.note);
    g_free(op->kept_as);
    op->kept_as = kept.path;
}

void publish_note_touched(const struct visit *visit, struct store_op *op, const struct statx *found)
{
    struct item item = node_item(found, &visit->root.state);
    op->key_touch.has_happened |= item_matches(&op->expected, &item);
}

static int replace(struct visit *visit, struct store_op *op, struct staged *staged, const char *key,
                   const struct statx *found)
{
    struct kept kept = {0};
    enum fate fate = strcmp(key, op->key) == 0 ? publish_fate(visit, op, found) : FATE_CONFLICT;
    publish_note_touched(visit, op, found);
    int result = swap_replace(visit, staged, key, found, fate, &kept);
    publish_note_kept(op, kept);
    return result;
}

static int displace_by_directory(struct visit *visit, struct store_op *op, const char *key,
                                 const struct statx *found)
{
    struct staged directory = staged_nothing;
    struct statx state;
    int result = staged_create(visit, &directory, ITEM_DIRECTORY, PLACEHOLDER_MODE, NULL);
    if (result == 0)
        result = node_look(directory.fd, "", &state);
    if (result == 0) {
        directory.fingerprint = node_fingerprint(&state);
        result = replace(visit, op, &directory, key, found);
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

static int make_directory(const struct visit *visit, const struct store_op *op, const char *key)
{
    bool is_bare = op->has_bare_parents && strcmp(key, op->key) != 0;

    return or_errno(
        mkdirat(visit->parent, visit_name(key), is_bare ? BARE_MODE : PLACEHOLDER_MODE));
}

int publish_directory(struct visit *visit, struct store_op *op, const char *key, bool clear)
{
    for (int attempt = 0; attempt < PUBLISH_ATTEMPTS; attempt++) {
        struct statx found;
        int looked = visit_look(visit, key, &found);
        if (looked == 0 && S_ISDIR(found.stx_mode))
            return 0;
        if (looked == 0 && !clear)
            return S_ISLNK(found.stx_mode) ? -ELOOP : -ENOTDIR;
        if (looked < 0 && (looked != -ENOENT || visit->parent < 0))
            return looked;
        remote_set_durable(visit->store->remote, key, false);
        int result = visit_change_parent(visit);
        if (result == 0)
            result =
                looked == 0 ? clear_for_directory(visit, op, key) : make_directory(visit, op, key);
        if (result != -EEXIST && result != -ENOENT)
            return result;
    }
    return -ESTALE;
}

int publish_reach_parent(struct visit *visit, struct store_op *op)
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
        result = publish_directory(visit, op, path, op->clear_path);
        path[length] = '/';
    }
    if (result >= 0)
        result = visit_enter(visit, op->key);
    return MIN(result, 0);
}

struct hollow {
    int parent;
    unsigned depth;
};

/* The folders of objects that have gone stay behind, one within another. */
static int remove_hollow(void *context, const char *name)
{
    const struct hollow *at = context;
    int result = or_errno(unlinkat(at->parent, name, AT_REMOVEDIR));

    if (result != -ENOTEMPTY || at->depth == HOLLOW_DEPTH_MAX)
        return result == -ENOTDIR ? -ENOTEMPTY : result;

    struct hollow within = {node_open_path(at->parent, name), at->depth + 1};

    result =
        within.parent < 0 ? within.parent : walk_names(NULL, within.parent, remove_hollow, &within);
    node_close(&within.parent);
    return result < 0 ? result : or_errno(unlinkat(at->parent, name, AT_REMOVEDIR));
}

/* Other objects may be landing in it. -ENOENT once it has gone. */
static int give_way_if_empty(const struct visit *visit, const char *key)
{
    int result = remove_hollow(&(struct hollow){visit->parent, 0}, visit_name(key));

    if (result == 0)
        return -ENOENT;
    return result == -ENOTEMPTY ? -STORE_ETAKEN : result;
}

static int take_key(struct visit *visit, struct store_op *op, struct staged *staged)
{
    bool looks_free = op->expected.type == ITEM_ABSENT;
    for (int attempt = 0; attempt < PUBLISH_ATTEMPTS; attempt++) {
        int result = looks_free ? staged_place(visit, staged, visit_name(op->key)) : -EEXIST;
        if (result != -EEXIST)
            return result;
        struct statx found;
        result = visit_look(visit, op->key, &found);
        if (result == 0 && op->has_bare_parents && S_ISDIR(found.stx_mode))
            result = give_way_if_empty(visit, op->key);
        else if (result == 0)
            result = replace(visit, op, staged, op->key, &found);
        if (result != -ENOENT)
            return result;
        looks_free = true;
    }
    return -ESTALE;
}

void publish_note_landed(struct visit *visit, struct store_op *op, const struct staged *staged)
{
    struct statx state;
    int result = staged->fd >= 0 ? node_look(staged->fd, "", &state)
                                 : node_look(visit->parent, visit_name(op->key), &state);
    if (result == 0 && node_digest(&state) == staged->digest) {
        op->landed = node_item(&state, &visit->root.state);
        return;
    }
    op->landed = (struct item){staged->type, staged->fingerprint, .born_ns = staged->born_ns};
    op->landed.fingerprint.changed_ns = store_error_may_pass(result) ? 0 : NEVER_CHANGED_AT;
}

int publish(struct visit *visit, struct store_op *op, struct staged *staged)
{
    int result = staged->complete ? publish_reach_parent(visit, op) : -ENODATA;
    if (result == 0)
        result = visit_change_parent(visit);
    if (result == 0)
        result = take_key(visit, op, staged);
    if (result == 0)
        publish_note_landed(visit, op, staged);
    /* A program cannot be run while it is open for writing. */
    staged_discard(visit, staged);
    return result;
}

struct staged publish_stand_in(const struct statx *state)
{
    return (struct staged){
        .fd = -1,
        .type = node_type(state),
        .complete = true,
        .digest = node_digest(state),
        .fingerprint = node_fingerprint(state),
        .born_ns = node_born(state),
    };
}

int publish_link(struct visit *visit, struct store_op *op, int original, const struct statx *state)
{
    struct staged link = publish_stand_in(state);
    link.fd = original;
    link.is_borrowed = true;
    link.serial = visit->store->serial++;
    return publish(visit, op, &link);
}
