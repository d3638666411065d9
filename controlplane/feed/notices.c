#include "controlplane/feed/notices.h"

#include "controlplane/base/path.h"
#include "controlplane/store/item.h"
#include "controlplane/store/key.h"

#include <dirent.h>
#include <errno.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    LISTED_MAX = 16384,       /* keys that one drain lists by itself; more are left to a scan */
    STRAYS_MAX = 1000 * 1000, /* then only a new queue is rid of watches that could not be ended */
};

struct drain {
    struct watcher *watcher;
    int64_t now;
    unsigned listed;
    GString *key;
    GString *old_key;
};

static bool is_reserved(const char *key)
{
    return path_beneath(key, KEY_RESERVED) != NULL;
}

static bool can_be_hinted(struct drain *drain, const GString *key)
{
    drain->watcher->gap |= key->len > KEY_MAX;
    return key->len <= KEY_MAX && !is_reserved(key->str);
}

/* Hints the entries of a directory, and queues those that may be directories. */
static void hint_entries(struct drain *drain, const char *key, GQueue *directories)
{
    struct watcher *watcher = drain->watcher;
    g_autoptr(GString) child = g_string_new(NULL);
    int place = watcher_open(watcher, key);
    int directory = place < 0 ? -1 : openat(place, ".", O_RDONLY | O_CLOEXEC);
    DIR *listing = directory < 0 ? NULL : fdopendir(directory);

    if (place >= 0)
        close(place);
    if (!listing) {
        watcher->gap |= place != -ENOENT;
        if (directory >= 0)
            close(directory);
        return;
    }
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (++drain->listed > LISTED_MAX)
            break;
        g_string_printf(child, "%s%s%s", key, key[0] ? "/" : "", entry->d_name);
        if (!can_be_hinted(drain, child))
            continue;
        debouncer_hint(watcher->debouncer, child->str);
        if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
            g_queue_push_tail(directories, g_strdup(child->str));
    }
    watcher->gap |= (errno != 0 && errno != ENOENT) || drain->listed > LISTED_MAX;
    closedir(listing);
}

/* Watches and hints all that is in `directories`, which the listener may not list. Empties it. */
static void explore(struct drain *drain, GQueue *directories)
{
    struct watcher *watcher = drain->watcher;

    while (directories->length > 0) {
        g_autofree char *key = g_queue_pop_head(directories);
        const struct watch *watch = watcher->gap ? NULL : watcher_look(watcher, key);

        if (watch && departures_judge(&watcher->departures, key, watch, true) == DOUBT_ALL)
            watcher->gap = true;
        else if (watch)
            hint_entries(drain, key, directories);
    }
}

static void directory_came(struct drain *drain, const char *key, bool moved)
{
    struct watcher *watcher = drain->watcher;
    const struct watch *watch = watcher_look(watcher, key);
    enum arrival_doubt doubt =
        watch ? departures_judge(&watcher->departures, key, watch, moved) : DOUBT_NONE;
    GQueue directories = G_QUEUE_INIT;

    if (doubt == DOUBT_ALL)
        watcher->gap = true;
    else if (doubt == DOUBT_ENTRIES)
        hint_entries(drain, key, &directories);
    explore(drain, &directories);
}

static void directory_went(struct watcher *watcher, const char *key, bool moved)
{
    departures_note(&watcher->departures, key, watch_tree_find(&watcher->tree, key), moved);
}

/* A directory may have been opened up between the refusal of its watch and its listing. */
static void retry_denied(struct drain *drain, const char *changed)
{
    struct watcher *watcher = drain->watcher;
    GQueue keys = G_QUEUE_INIT;
    GHashTableIter each;
    void *denied;

    g_hash_table_iter_init(&each, watcher->denied);
    while (g_hash_table_iter_next(&each, &denied, NULL)) {
        if (path_beneath(denied, changed)) {
            g_queue_push_tail(&keys, denied);
            g_hash_table_iter_steal(&each);
        }
    }
    explore(drain, &keys);
}

static void hint_parent(const struct drain *drain, GString *key)
{
    const char *slash = memrchr(key->str, '/', key->len);

    g_string_truncate(key, slash ? (size_t)(slash - key->str) : 0);
    debouncer_entries_changed(drain->watcher->debouncer, key->str, drain->now);
}

/* False if the entry has no key to hint. */
static bool resolve(struct drain *drain, const struct notice_entry *entry, GString *key)
{
    if (entry->directory.length == 0)
        return false;

    const struct watch *directory = watch_tree_find_id(&drain->watcher->tree, &entry->directory);
    if (!directory) {
        drain->watcher->strays += entry->name[0] != '\0';
        return false;
    }
    watch_tree_key(directory, entry->name, key);
    return can_be_hinted(drain, key);
}

static void take_rename(struct drain *drain, const struct notice *notice)
{
    struct watcher *watcher = drain->watcher;
    const char *from = resolve(drain, &notice->from, drain->old_key) ? drain->old_key->str : NULL;
    const char *to = resolve(drain, &notice->at, drain->key) ? drain->key->str : NULL;

    if (from && to)
        debouncer_rename(watcher->debouncer, from, to);
    else if (from || to)
        debouncer_hint(watcher->debouncer, from ? from : to);
    if (!(notice->what & NOTICE_OF_DIRECTORY))
        fresh_names_moved(&watcher->fresh_names, from, to);
    else if (from && !to)
        fresh_names_directory_left(&watcher->fresh_names);
    if (notice->what & NOTICE_OF_DIRECTORY) {
        if (from)
            directory_went(watcher, from, true);
        if (to)
            directory_came(drain, to, true);
        if (from)
            watcher_look(watcher, from);
        if (from && to)
            debouncer_move_beneath(watcher->debouncer, from, to);
    }
    if (to)
        hint_parent(drain, drain->key);
    if (from)
        hint_parent(drain, drain->old_key);
}

static void take_directory(struct drain *drain, const char *key, unsigned what)
{
    debouncer_hint(drain->watcher->debouncer, key);
    if (what & NOTICE_DELETED)
        directory_went(drain->watcher, key, false);
    if (what & NOTICE_CREATED)
        directory_came(drain, key, false);
    else if (what & NOTICE_DELETED)
        watcher_look(drain->watcher, key);
    if (what & NOTICE_ATTRIBUTES)
        retry_denied(drain, key);
}

static void take_file(struct drain *drain, const char *key, unsigned what)
{
    struct debouncer *debouncer = drain->watcher->debouncer;
    bool is_done = what & (NOTICE_CLOSED | NOTICE_DELETED);

    if (what & NOTICE_CREATED)
        fresh_names_made(&drain->watcher->fresh_names, key);
    if (what & (NOTICE_WRITTEN | NOTICE_CLOSED | NOTICE_ATTRIBUTES))
        fresh_names_written(&drain->watcher->fresh_names, key);
    if (what & NOTICE_DELETED)
        fresh_names_moved(&drain->watcher->fresh_names, key, NULL);
    if (!is_done && what & NOTICE_CREATED)
        debouncer_created(debouncer, key, drain->now);
    else if (!is_done && what & NOTICE_WRITTEN)
        debouncer_written(debouncer, key, drain->now);
    else if (is_done || !debouncer_is_waiting(debouncer, key))
        debouncer_hint(debouncer, key);
}

static void take_change(struct drain *drain, const struct notice *notice)
{
    if (!resolve(drain, &notice->at, drain->key))
        return;
    if (notice->what & NOTICE_OF_DIRECTORY || notice->at.name[0] == '\0')
        take_directory(drain, drain->key->str, notice->what);
    else
        take_file(drain, drain->key->str, notice->what);
    if (notice->what & (NOTICE_CREATED | NOTICE_DELETED))
        hint_parent(drain, drain->key);
}

static void take(void *context, const struct notice *notice)
{
    struct drain *drain = context;
    struct watcher *watcher = drain->watcher;

    if (notice->what & NOTICE_OVERFLOW) {
        watcher->gap = watcher->overflow = true;
        watcher->overflows++;
        watcher_check_mounts(watcher);
    }
    if (notice->what & NOTICE_UNMOUNTED ||
        (notice->what & NOTICE_SELF_GONE &&
         watch_tree_find_id(&watcher->tree, &notice->at.directory) == watcher->tree.root))
        watcher->broken = true;
    if (watcher->broken)
        return;
    if (notice->what & NOTICE_RENAMED)
        take_rename(drain, notice);
    else if (notice->what &
             (NOTICE_CREATED | NOTICE_DELETED | NOTICE_WRITTEN | NOTICE_CLOSED | NOTICE_ATTRIBUTES))
        take_change(drain, notice);
}

/* Writers that outrun the reader must not keep it here, so it stops after what is queued now. */
static int read_backlog(const struct watcher *watcher, struct notice_reader *reader)
{
    int bytes;
    int result = 1;

    if (ioctl(watcher->queue, FIONREAD, &bytes) < 0)
        return -errno;
    for (unsigned enough = reader->count + (unsigned)bytes / NOTIFIER_EVENT_BYTES_MIN;
         result > 0 && reader->count < enough;)
        result = watcher->notifier->read(watcher->queue, reader);
    return result;
}

unsigned notices_drain(struct watcher *watcher, int64_t now)
{
    g_autoptr(GString) key = g_string_new(NULL);
    g_autoptr(GString) old_key = g_string_new(NULL);
    struct drain drain = {.watcher = watcher, .now = now, .key = key, .old_key = old_key};
    struct notice_reader reader = {.take = take, .context = &drain};

    watcher->gap |= !departures_age(&watcher->departures, now);
    fresh_names_age(&watcher->fresh_names, now);
    watcher->tree.round++;
    int result = watcher->notifier->read(watcher->queue, &reader);
    if (result > 0)
        result = read_backlog(watcher, &reader);
    watcher->broken |= result < 0 || watcher->strays > STRAYS_MAX;
    watcher_reap(watcher);
    return reader.count;
}
