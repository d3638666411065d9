#include "controlplane/feed/watcher.h"

#include "controlplane/store/dir/beneath.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

struct glimpse {
    uint64_t device;
    uint64_t inode;
    uint64_t mount;
    struct statx_timestamp changed;
};

struct unwatching {
    const struct watcher *watcher;
    int root;
};

static int glance(int directory, struct glimpse *seen)
{
    struct statx state;

    if (statx(directory, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC,
              STATX_INO | STATX_CTIME | STATX_MNT_ID, &state) < 0)
        return -errno;
    seen->device = makedev(state.stx_dev_major, state.stx_dev_minor);
    seen->inode = state.stx_ino;
    seen->mount = state.stx_mask & STATX_MNT_ID ? state.stx_mnt_id : seen->device;
    seen->changed = state.stx_ctime;
    return 0;
}

static bool is_same(const struct watch *watch, const struct glimpse *seen)
{
    return watch && watch->device == seen->device && watch->inode == seen->inode;
}

static int open_root(const char *location, struct glimpse *seen)
{
    int root = open(location, O_PATH | O_DIRECTORY | O_CLOEXEC);
    int result = root < 0 ? -errno : glance(root, seen);

    if (result < 0 && root >= 0)
        close(root);
    return result < 0 ? result : root;
}

int watcher_open(struct watcher *watcher, const char *key)
{
    struct glimpse seen = {0};
    int root = open_root(watcher->location, &seen);
    int directory = -ENOMEDIUM;

    if (root < 0 || !is_same(watcher->tree.root, &seen))
        watcher->broken = true;
    else if (key[0] == '\0')
        return root;
    else
        directory = beneath_open(NULL, root, key);
    if (root >= 0)
        close(root);
    return directory;
}

static void note_departure(struct watcher *watcher, const struct watch *watch)
{
    g_autoptr(GString) key = g_string_new(NULL);

    watch_tree_key(watch, "", key);
    departures_note(&watcher->departures, key->str, watch, false);
}

static void vacate(struct watcher *watcher, struct watch *watch)
{
    if (watch == watcher->tree.root) {
        watcher->broken = true;
    } else if (watch) {
        note_departure(watcher, watch);
        watch_tree_retire(&watcher->tree, watch);
    }
}

static bool changed_since_start(const struct watcher *watcher, struct statx_timestamp changed)
{
    /* Some file systems round times down to one second or two. */
    if (changed.tv_nsec == 0)
        return changed.tv_sec + 2 >= watcher->started.tv_sec;
    return changed.tv_sec != watcher->started.tv_sec ? changed.tv_sec > watcher->started.tv_sec
                                                     : changed.tv_nsec >= watcher->started.tv_nsec;
}

static struct watch *add(struct watcher *watcher, const char *key, const struct watch_id *id,
                         const struct glimpse *seen)
{
    struct watch *watch = watch_tree_make(&watcher->tree, key);

    /* Its children came and went unseen while it had no watch. */
    watch->checked = watcher->overflows - (watch->children != NULL);
    watch->device = seen->device;
    watch->inode = seen->inode;
    watch_tree_set_id(&watcher->tree, watch, id);
    /* The listener may have read its attributes already, and they may have changed since. */
    if (key[0] && changed_since_start(watcher, seen->changed))
        debouncer_hint(watcher->debouncer, key);
    return watch;
}

static struct watch *place(struct watcher *watcher, const char *key, const struct watch_id *id,
                           const struct glimpse *seen)
{
    struct watch *watch = watch_tree_find_id(&watcher->tree, id);
    struct watch *holder = watch_tree_find(&watcher->tree, key);

    if (!g_hash_table_contains(watcher->mounts, GSIZE_TO_POINTER(seen->mount))) {
        g_hash_table_insert(watcher->mounts, GSIZE_TO_POINTER(seen->mount), g_strdup(key));
        watcher->met_mount = true;
    }
    /* Copies of one disk image give the same handles. */
    if (watch && watch->device != seen->device) {
        watcher->unfit = EXDEV;
        watcher->broken = true;
        return NULL;
    }
    if (watch && watch == holder)
        return watch;
    if (holder && (holder->id || watch))
        vacate(watcher, holder);
    if (watcher->broken || watch == watcher->tree.root)
        return NULL;
    if (!watch)
        return add(watcher, key, id, seen);
    note_departure(watcher, watch);
    watch_tree_move(&watcher->tree, watch, key);
    return watch;
}

static bool is_absence(int error)
{
    return error == ENOENT || error == ENOTDIR || error == ELOOP || error == ESTALE;
}

static bool is_unfitness(const struct watcher *watcher, int error)
{
    return watcher->notifier == &fanotify_notifier &&
           (error == EXDEV || error == ENODEV || error == EOPNOTSUPP || error == EOVERFLOW ||
            error == EINVAL || error == EPERM);
}

static void note_failure(struct watcher *watcher, const char *key, int error,
                         const struct glimpse *seen)
{
    struct watch *holder = watch_tree_find(&watcher->tree, key);

    if (is_absence(error)) {
        vacate(watcher, holder);
    } else if (error == EACCES) {
        if (g_hash_table_size(watcher->denied) < WATCHER_DENIED_MAX)
            g_hash_table_add(watcher->denied, g_strdup(key));
        if (!is_same(holder, seen))
            vacate(watcher, holder);
    } else if (is_unfitness(watcher, error)) {
        watcher->unfit = error;
        watcher->broken = true;
    } else if (!watcher->broken) {
        if (holder && holder->id)
            vacate(watcher, holder);
        watch_tree_set_refused(&watcher->tree, watch_tree_make(&watcher->tree, key), true);
        watcher->refusal = error;
    }
}

static bool is_watching(const struct watcher *watcher, int directory)
{
    return !watcher->notifier->is_watching ||
           watcher->notifier->is_watching(watcher->queue, directory);
}

struct watch *watcher_look(struct watcher *watcher, const char *key)
{
    struct glimpse seen = {0};
    struct watch_id id;

    if (watcher->tree.count >= WATCHER_DIRECTORIES_MAX && !watch_tree_find(&watcher->tree, key)) {
        watcher->too_many = true;
        return NULL;
    }

    int directory = watcher_open(watcher, key);
    int result = directory;
    bool was_watched = false;
    if (directory >= 0) {
        was_watched = is_watching(watcher, directory);
        /* In this order, every change shows either in a notice or in what is seen. */
        result = watcher->notifier->watch(watcher->queue, directory, &id);
        int glanced = glance(directory, &seen);
        result = result < 0 ? result : glanced;
        close(directory);
    }
    if (result < 0) {
        note_failure(watcher, key, -result, &seen);
        return NULL;
    }
    /* Its file system was unmounted and mounted again, and the other watches are gone too. */
    watcher->broken |= !was_watched && watch_tree_find_id(&watcher->tree, &id);
    g_hash_table_remove(watcher->denied, key);
    return place(watcher, key, &id, &seen);
}

/* The listing that follows brings only the children that are still there. */
static void drop_lost_children(struct watcher *watcher, struct watch *watch, const char *key)
{
    g_autoptr(GList) children = g_hash_table_get_values(watch->children);
    int directory = watcher_open(watcher, key);

    if (directory < 0)
        return;
    for (const GList *each = children; each; each = each->next) {
        struct watch *child = each->data;
        struct stat state;

        if (fstatat(directory, child->name, &state, AT_SYMLINK_NOFOLLOW) < 0
                ? errno == ENOENT
                : !S_ISDIR(state.st_mode))
            vacate(watcher, child);
    }
    close(directory);
}

void watcher_prepare(struct watcher *watcher, const char *key)
{
    struct watch *watch = watcher_look(watcher, key);

    if (!watch || watch->checked == watcher->overflows)
        return;
    watch->checked = watcher->overflows;
    if (watch->children)
        drop_lost_children(watcher, watch, key);
}

static void unwatch(void *context, const struct watch_id *id)
{
    struct unwatching *unwatching = context;
    const struct watcher *watcher = unwatching->watcher;

    if (unwatching->root < 0)
        unwatching->root = open(watcher->location, O_PATH | O_DIRECTORY | O_CLOEXEC);
    watcher->notifier->unwatch(watcher->queue, unwatching->root, id);
}

void watcher_reap(struct watcher *watcher)
{
    struct unwatching unwatching = {watcher, -1};

    watch_tree_reap(&watcher->tree, unwatch, &unwatching);
    if (unwatching.root >= 0)
        close(unwatching.root);
}

void watcher_check_root(struct watcher *watcher)
{
    int root = watcher_open(watcher, "");

    if (root >= 0)
        close(root);
}

static bool mount_is_watched(struct watcher *watcher, uint64_t mount, const char *key)
{
    struct glimpse seen = {0};
    int directory = watcher_open(watcher, key);

    if (directory < 0)
        return false;
    bool watched =
        glance(directory, &seen) == 0 && seen.mount == mount && is_watching(watcher, directory);
    close(directory);
    return watched;
}

void watcher_check_mounts(struct watcher *watcher)
{
    GHashTableIter each;
    void *mount;
    void *key;

    g_hash_table_iter_init(&each, watcher->mounts);
    while (g_hash_table_iter_next(&each, &mount, &key))
        watcher->broken |= !mount_is_watched(watcher, GPOINTER_TO_SIZE(mount), key);
}

static int watch_root(struct watcher *watcher)
{
    struct glimpse seen = {0};
    struct watch_id id;
    int root = open_root(watcher->location, &seen);

    if (root < 0)
        return root;
    int result = watcher->notifier->watch(watcher->queue, root, &id);
    close(root);
    if (result == 0)
        place(watcher, "", &id, &seen);
    return result;
}

int watcher_new(const struct notifier *notifier, const char *location, struct debouncer *debouncer,
                struct watcher **made)
{
    int queue = notifier->open();
    if (queue < 0)
        return queue;

    struct watcher *watcher = g_new0(struct watcher, 1);
    watcher->notifier = notifier;
    watcher->queue = queue;
    watcher->location = g_strdup(location);
    watcher->debouncer = debouncer;
    watcher->denied = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    watcher->mounts = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    clock_gettime(CLOCK_REALTIME_COARSE, &watcher->started);
    watch_tree_init(&watcher->tree);
    departures_init(&watcher->departures);
    fresh_names_init(&watcher->fresh_names);

    int result = watch_root(watcher);
    if (result < 0)
        watcher_free(watcher);
    else
        *made = watcher;
    return result;
}

void watcher_free(struct watcher *watcher)
{
    departures_clear(&watcher->departures);
    fresh_names_clear(&watcher->fresh_names);
    watch_tree_clear(&watcher->tree);
    g_hash_table_unref(watcher->mounts);
    g_hash_table_unref(watcher->denied);
    g_free(watcher->location);
    close(watcher->queue);
    g_free(watcher);
}

char *watcher_reason(const struct watcher *watcher)
{
    if (watcher->too_many)
        return g_strdup_printf("only %d directories can be watched; split the store, or set --scan",
                               WATCHER_DIRECTORIES_MAX);
    if (watcher->tree.refused == 0)
        return NULL;
    if (watcher->refusal == ENOSPC)
        return g_strdup("there are too few watches for every directory; raise the sysctl "
                        "fs.inotify.max_user_watches, then run `spate store rescan`");
    return g_strdup_printf("cannot watch every directory: %s; mend that, then run `spate store "
                           "rescan`",
                           g_strerror(watcher->refusal));
}
