/* Chooses a notifier, and runs the thread that tells the listener what the watcher finds. */
#include "controlplane/feed/kind.h"

#include "controlplane/feed/mounts.h"
#include "controlplane/feed/notices.h"
#include "controlplane/store/key.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* In microseconds. After a burst of readings, notices gather in the kernel between them. */
enum {
    READING_INTERVAL = 750,
    READING_BURST = 8 * READING_INTERVAL,
    REAP_DELAY = 10 * 1000,
    RETRY_DELAY = 1000 * 1000,
};

struct directory_feed {
    struct feed feed;
    char *location;
    enum feed_choice choice;
    GThread *thread;
    int wake;        /* without it the thread looks for work every REAP_DELAY */
    int mount_table; /* polled for changes */
    atomic_bool closing;
    _Atomic uint64_t ticket;
    atomic_bool flush_wanted;

    /* The thread's own. */
    int64_t paced_until;
    int64_t due;

    GMutex lock; /* held across calls that block; only the thread changes `watcher` */
    struct watcher *watcher;
    struct debouncer *debouncer;
    struct tree_mounts mounts;
    int fanotify_error; /* why it is not in use */
    int unfit;          /* why it will not be tried again */
    int error;          /* why there is no watcher */
    bool state_changed;

    GMutex state_lock;
    struct feed_state state;
    GQueue seen; /* keys, for the watcher's fresh names */
};

static void wake(const struct directory_feed *feed)
{
    eventfd_write(feed->wake, 1);
}

static void start(struct directory_feed *feed)
{
    /* The table is opened and read first, so that no later change of it goes unnoticed. */
    if (feed->mount_table < 0)
        feed->mount_table = open(MOUNT_TABLE, O_RDONLY | O_CLOEXEC);
    if (feed->mount_table < 0) {
        feed->error = errno == ENOENT ? ENOSYS : errno;
        return;
    }
    tree_mounts_clear(&feed->mounts);
    feed->mounts = tree_mounts_read(feed->location);

    feed->fanotify_error = feed->unfit;
    /* fanotify asks the file system about each directory, which is slow on a remote one. */
    if (!feed->unfit &&
        (feed->choice == FEED_FANOTIFY || (feed->choice == FEED_AUTO && !feed->mounts.reason)))
        feed->fanotify_error =
            -watcher_new(&fanotify_notifier, feed->location, feed->debouncer, &feed->watcher);
    if (!feed->watcher)
        feed->error =
            -watcher_new(&inotify_notifier, feed->location, feed->debouncer, &feed->watcher);
}

static char *why_no_watcher(const struct directory_feed *feed)
{
    if (feed->choice == FEED_NONE)
        return g_strdup("the store has --feed none");
    switch (feed->error) {
    case EMFILE:
        return g_strdup("cannot start inotify; raise the sysctl fs.inotify.max_user_instances, or "
                        "the limit on open files");
    case ENOSPC:
        return g_strdup("no watch is left; raise the sysctl fs.inotify.max_user_watches");
    case ENOSYS:
        return g_strdup("a feed needs inotify and /proc; provide them, or set --scan");
    default:
        return g_strdup_printf("cannot watch the store's root: %s; check the path",
                               g_strerror(feed->error));
    }
}

static struct feed_state find_state(const struct directory_feed *feed)
{
    if (!feed->watcher)
        return (struct feed_state){"scan", .reason = why_no_watcher(feed)};

    char *reason =
        feed->mounts.reason ? g_strdup(feed->mounts.reason) : watcher_reason(feed->watcher);
    struct feed_state state = {feed->watcher->notifier->name, !reason,
                               feed->watcher->fresh_names.doubts, reason,
                               .stirs = feed->watcher->fresh_names.stirs};
    if (!reason && feed->choice == FEED_FANOTIFY && feed->fanotify_error)
        state.reason = g_strdup_printf("fanotify was refused (%s), so inotify is used; it needs "
                                       "CAP_SYS_ADMIN, Linux 5.17 and file handles",
                                       g_strerror(feed->fanotify_error));
    return state;
}

static void publish_state(struct directory_feed *feed)
{
    struct feed_state state = find_state(feed);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->state_lock);

    feed->state_changed |= state.name != feed->state.name ||
                           state.sees_all != feed->state.sees_all ||
                           g_strcmp0(state.reason, feed->state.reason) != 0;
    g_free(feed->state.reason);
    feed->state = state;
}

static void check_mounts(struct directory_feed *feed)
{
    struct tree_mounts mounts = tree_mounts_read(feed->location);

    feed->watcher->met_mount = false;
    feed->watcher->broken |= g_strcmp0(mounts.summary, feed->mounts.summary) != 0;
    tree_mounts_clear(&mounts);
    watcher_check_mounts(feed->watcher);
}

/* What one turn of the thread is to do, and what it has to tell. */
struct turn {
    bool flush;
    bool mounts_changed;
    bool gap;
    bool overflow;
    GQueue hints;
};

static void take_seen(struct directory_feed *feed)
{
    g_mutex_lock(&feed->state_lock);

    GQueue seen = feed->seen;

    g_queue_init(&feed->seen);
    g_mutex_unlock(&feed->state_lock);
    for (const GList *key = seen.head; key && feed->watcher; key = key->next)
        fresh_names_seen(&feed->watcher->fresh_names, key->data);
    g_queue_clear_full(&seen, g_free);
}

static void follow(struct directory_feed *feed, struct turn *turn, int64_t now)
{
    struct watcher *watcher = feed->watcher;

    if (notices_drain(watcher, now) > 0 || debouncer_has_hints(feed->debouncer))
        feed->paced_until = CLAMP(feed->paced_until, now - READING_BURST, now) + READING_INTERVAL;
    if (turn->mounts_changed || watcher->met_mount)
        check_mounts(feed);
    /* The move of a directory above the root gives no notice. */
    if (turn->flush)
        watcher_check_root(watcher);
    turn->gap = watcher->gap || watcher->broken;
    turn->overflow = watcher->overflow;
    watcher->gap = watcher->overflow = false;
    if (watcher->broken) {
        feed->unfit = feed->unfit ? feed->unfit : watcher->unfit;
        watcher_free(g_steal_pointer(&feed->watcher));
    }
}

static int64_t next_due(const struct directory_feed *feed, int64_t now)
{
    int64_t due = debouncer_due(feed->debouncer);

    if (feed->wake < 0 || (feed->watcher && g_hash_table_size(feed->watcher->tree.retired) > 0))
        return MIN(due, now + REAP_DELAY);
    if (!feed->watcher && feed->choice != FEED_NONE)
        return MIN(due, now + RETRY_DELAY);
    return due;
}

static void work(struct directory_feed *feed, struct turn *turn)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    int64_t now = g_get_monotonic_time();

    take_seen(feed);
    if (feed->watcher)
        follow(feed, turn, now);
    if (!feed->watcher && feed->choice != FEED_NONE)
        start(feed);
    publish_state(feed);
    turn->gap |= feed->state_changed;
    feed->state_changed = false;
    debouncer_expire(feed->debouncer, turn->flush ? INT64_MAX : now);
    turn->hints = debouncer_take(feed->debouncer);
    feed->due = next_due(feed, now);
}

/* Returns whether the mount table changed. */
static bool await_work(struct directory_feed *feed, bool at_once)
{
    enum {
        WAKE,
        MOUNTS,
        QUEUE,
        COUNT
    };
    int64_t now = g_get_monotonic_time();
    bool rests = feed->paced_until > now;
    int64_t due = at_once ? now : rests ? feed->paced_until : feed->due;
    int64_t left = MAX(due - now, 0);
    struct timespec timeout = {left / G_USEC_PER_SEC, left % G_USEC_PER_SEC * 1000};
    struct pollfd polled[COUNT] = {
        [WAKE] = {rests ? -1 : feed->wake, POLLIN, 0},
        [MOUNTS] = {feed->mount_table, POLLPRI, 0},
        [QUEUE] = {feed->watcher && !rests ? feed->watcher->queue : -1, POLLIN, 0},
    };
    eventfd_t count;

    if (ppoll(polled, COUNT, due == INT64_MAX ? NULL : &timeout, NULL) < 0)
        return true;
    if (polled[WAKE].revents)
        eventfd_read(feed->wake, &count);
    return polled[MOUNTS].revents != 0;
}

static void *run(void *data)
{
    struct directory_feed *feed = data;
    const struct feed_listener *listener = &feed->feed.listener;

    while (!feed->closing) {
        /* The ticket is taken before anything is looked at, so it vouches for nothing later. */
        struct turn turn = {.flush = atomic_exchange(&feed->flush_wanted, false)};
        uint64_t ticket = feed->ticket;

        turn.mounts_changed = await_work(feed, turn.flush);
        work(feed, &turn);
        while (turn.hints.length > 0)
            listener->hint(listener->context, g_queue_pop_head(&turn.hints));
        if (turn.gap)
            listener->gap(listener->context, turn.overflow);
        if (turn.flush)
            listener->flushed(listener->context, ticket);
    }
    return NULL;
}

static void close_feed(struct feed *base)
{
    struct directory_feed *feed = (struct directory_feed *)base;

    feed->closing = true;
    wake(feed);
    g_thread_join(feed->thread);
    if (feed->watcher)
        watcher_free(feed->watcher);
    if (feed->mount_table >= 0)
        close(feed->mount_table);
    if (feed->wake >= 0)
        close(feed->wake);
    debouncer_free(feed->debouncer);
    tree_mounts_clear(&feed->mounts);
    g_queue_clear_full(&feed->seen, g_free);
    g_mutex_clear(&feed->state_lock);
    g_mutex_clear(&feed->lock);
    g_free(feed->state.reason);
    g_free(feed->location);
    g_free(feed);
}

static void watch(struct feed *base, const char *directory)
{
    struct directory_feed *feed = (struct directory_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->lock);
    struct watcher *watcher = feed->watcher;

    if (!watcher || !key_is_valid(directory))
        return;

    bool was_whole = watcher->tree.refused == 0 && !watcher->too_many;
    watcher_prepare(watcher, directory);
    bool is_whole = watcher->tree.refused == 0 && !watcher->too_many;
    if (was_whole != is_whole)
        publish_state(feed);
    if (feed->state_changed || watcher->broken || watcher->met_mount ||
        g_hash_table_size(watcher->tree.retired) > 0 || debouncer_has_hints(feed->debouncer))
        wake(feed);
}

static void flush(struct feed *base, uint64_t ticket)
{
    struct directory_feed *feed = (struct directory_feed *)base;
    uint64_t latest = feed->ticket;

    while (latest < ticket && !atomic_compare_exchange_weak(&feed->ticket, &latest, ticket))
        continue;
    feed->flush_wanted = true;
    wake(feed);
}

static void note_seen(struct feed *base, const char *key)
{
    struct directory_feed *feed = (struct directory_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->state_lock);

    g_queue_push_tail(&feed->seen, g_strdup(key));
}

static struct feed_state state_of(struct feed *base)
{
    struct directory_feed *feed = (struct directory_feed *)base;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&feed->state_lock);
    struct feed_state state = feed->state;

    state.reason = g_strdup(state.reason);
    return state;
}

struct feed *directory_feed_open(const struct store_config *store, struct feed_listener listener)
{
    static const struct feed_calls calls = {close_feed, state_of, flush, watch, .seen = note_seen};
    struct directory_feed *feed = g_new0(struct directory_feed, 1);
    g_autofree char *resolved = realpath(store->location, NULL);

    feed->location = g_strdup(resolved ? resolved : store->location);
    feed->choice = store->feed;
    feed->feed = (struct feed){&calls, listener};
    feed->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    feed->mount_table = -1;
    feed->debouncer = debouncer_new(feed->location);
    g_mutex_init(&feed->lock);
    g_mutex_init(&feed->state_lock);
    if (feed->choice != FEED_NONE)
        start(feed);
    publish_state(feed);
    feed->state_changed = false;
    feed->due = next_due(feed, g_get_monotonic_time());
    feed->thread = g_thread_new("feed", run, feed);
    return &feed->feed;
}
