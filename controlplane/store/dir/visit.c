#include "controlplane/store/dir/visit.h"

#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/remote.h"
#include "controlplane/store/dir/sync_watch.h"

#include <string.h>
#include <unistd.h>

enum {
    DEEP_PATH = 256
};

int visit_begin(struct visit *visit, struct store *store)
{
    visit->store = dir_store_of(store);
    visit->staging = -1;
    visit->shard = 0;
    visit->spares_writers = visit->has_left_trace = false;
    visit->has_parent = false;
    visit->parent = -1;
    visit->parent_hold = (struct hold){0};
    visit->history = -1;
    visit->history_path = NULL;
    visit->linked = -1;
    visit->error = root_open(visit->store, &visit->root, NULL);
    return visit->error;
}

void visit_release(struct visit *visit, struct hold *hold)
{
    int result = hold_release(hold);
    /* A refusal would only be repeated. */
    if (store_error_may_pass(result) || result == -ENOSPC || result == -EDQUOT)
        sync_watch_fail(visit->store->sync_watch, result);
}

void visit_leave_parent(struct visit *visit)
{
    visit_release(visit, &visit->parent_hold);
    node_close(&visit->parent);
    visit->has_parent = false;
}

void visit_end(struct visit *visit)
{
    visit_leave_parent(visit);
    node_close(&visit->linked);
    node_close(&visit->history);
    g_clear_pointer(&visit->history_path, g_free);
    node_close(&visit->staging);
    node_close(&visit->root.fd);
}

const char *visit_name(const char *key)
{
    const char *slash = strrchr(key, '/');
    return slash ? slash + 1 : key;
}

/* A file system that ignores case has other spellings of the reserved name. */
static bool spells_reserved(const struct visit *visit, const char *key)
{
    if (key[0] != '.' || !visit->store->accepting)
        return false;
    size_t length = strcspn(key, "/");
    if (!g_utf8_validate(key, length, NULL))
        return false;
    g_autofree char *folded = g_utf8_casefold(key, length);
    g_autofree char *first = g_strndup(key, length);
    struct statx found;
    struct statx reserved;
    return strcmp(folded, KEY_RESERVED) == 0 && node_look(visit->root.fd, first, &found) == 0 &&
           node_look(visit->root.fd, KEY_RESERVED, &reserved) == 0 &&
           found.stx_ino == reserved.stx_ino;
}

static int check_key(const struct visit *visit, const char *key)
{
    if (visit->error < 0)
        return visit->error;
    if (!key_is_valid(key))
        return strlen(key) > KEY_MAX ? -ENAMETOOLONG : -EINVAL;
    return spells_reserved(visit, key) ? -EINVAL : 0;
}

/*
 * A deep one is found from the entered parent if that is above it, or a tree would cost its depth
 * for each key. Others are not, since a user may have moved that parent.
 */
static int open_directory(const struct visit *visit, const char *path)
{
    struct holds *holds = visit->store->holds;
    bool is_near = visit->has_parent && visit->parent >= 0 && visit->parent_length > DEEP_PATH &&
                   key_is_beneath(path, visit->parent_key);
    int fd = is_near ? beneath_open(holds, visit->parent, path + visit->parent_length + 1) : -1;
    /* The parent may have been replaced since, so only the root can tell that there is none. */
    return fd >= 0 ? fd : beneath_open(holds, visit->root.fd, path);
}

static void open_parent(struct visit *visit, const char *key, size_t length)
{
    struct holds *holds = visit->store->holds;
    char path[KEY_MAX + 1];
    memcpy(path, key, length);
    path[length] = '\0';
    int parent = open_directory(visit, path);
    visit_leave_parent(visit);
    memcpy(visit->parent_key, path, length + 1);
    visit->parent_length = length;
    visit->has_parent = true;
    visit->parent = parent;
    if (visit->parent < 0 || !holds_are_needed_for_access(holds))
        return;
    int result = hold_take(holds, &visit->parent_hold, visit->parent, S_IXUSR);
    if (result < 0) {
        node_close(&visit->parent);
        visit->parent = result;
    }
}

int visit_enter(struct visit *visit, const char *key)
{
    int result = check_key(visit, key);
    if (result < 0)
        return result;
    const char *name = visit_name(key);
    size_t length = name == key ? 0 : name - key - 1;
    if (!visit->has_parent || length != visit->parent_length ||
        memcmp(key, visit->parent_key, length) != 0)
        open_parent(visit, key, length);
    return visit->parent;
}

int visit_change_parent(struct visit *visit)
{
    if (visit->parent_hold.changed_entries)
        return 0;
    int result =
        hold_take(visit->store->holds, &visit->parent_hold, visit->parent, S_IWUSR | S_IXUSR);
    visit->parent_hold.changed_entries = result == 0;
    return result;
}

int visit_look_in(const struct visit *visit, int directory, const char *name, struct statx *state)
{
    int result = node_look(directory, name, state);
    if (result == 0 && visit->store->accepting && (state->stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
        state->stx_mnt_id != visit->root.state.stx_mnt_id)
        return -EXDEV;
    return result;
}

int visit_look(struct visit *visit, const char *key, struct statx *state)
{
    int parent = visit_enter(visit, key);
    return parent < 0 ? parent : visit_look_in(visit, parent, visit_name(key), state);
}

int visit_open_path(struct visit *visit, const char *key, struct statx *state)
{
    int parent = visit_enter(visit, key);
    int fd = parent < 0 ? parent : node_open_path(parent, visit_name(key));
    int result = fd < 0 ? fd : visit_look_in(visit, fd, "", state);
    if (result < 0)
        node_close(&fd);
    return result < 0 ? result : fd;
}

int visit_open_directory(struct visit *visit, const char *key)
{
    int result = check_key(visit, key);
    return result < 0 ? result : open_directory(visit, key);
}

int visit_staging(struct visit *visit)
{
    if (visit->error < 0)
        return visit->error;
    if (!visit->store->accepting)
        return -EROFS;
    if (visit->staging < 0)
        visit->staging = visit->shard == 0
                             ? root_open_private(visit->store->holds, &visit->root, ROOT_STAGING)
                             : remote_open_shard(visit->store->holds, &visit->root, visit->shard);
    return visit->staging;
}

static int move_from_staging(const struct visit *visit, const char *from, int directory,
                             const char *to)
{
    /* Renames between directories take turns across the whole file system, and links do not. */
    if (visit->store->store.is_remote) {
        int result = or_errno(linkat(visit->staging, from, directory, to, 0));
        if (!node_link_was_refused(result))
            return result < 0 ? result : or_errno(unlinkat(visit->staging, from, 0));
    }
    return node_move(visit->staging, from, directory, to);
}

int visit_move_from_staging(struct visit *visit, const char *from, int directory, const char *to)
{
    struct statx state;
    int result = move_from_staging(visit, from, directory, to);
    /* A move that is made of a link and an unlink can fail between them. */
    if (store_error_may_pass(result) && node_look(directory, to, &state) == 0)
        visit->has_left_trace = true;
    return result;
}

void visit_use_shard(struct visit *visit, unsigned shard)
{
    if (shard != visit->shard)
        node_close(&visit->staging);
    visit->shard = shard;
}
