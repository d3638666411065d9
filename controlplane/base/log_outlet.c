#include "controlplane/base/log_outlet.h"

#include <errno.h>
#include <glib.h>
#include <poll.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum {
    BACKLOG_BYTES_MAX = 1 << 20,
    UPKEEP_PAUSE_US = 5 * G_USEC_PER_SEC,
    FLUSH_PATIENCE_US = G_USEC_PER_SEC / 4,
};

static struct {
    GMutex lock;
    GCond changed;
    bool is_queued; /* set before other threads start */
    void (*upkeep)(void);
    GQueue lines; /* the first stays while it is written */
    size_t bytes;
    unsigned dropped;
} outlet;

/* The variable alone may be inherited by a program whose output goes elsewhere. */
static bool is_journal(void)
{
    const char *stream = g_getenv("JOURNAL_STREAM");
    struct stat status;

    if (!stream || fstat(STDERR_FILENO, &status) != 0)
        return false;

    g_autofree char *own =
        g_strdup_printf("%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(stream, own) == 0;
}

static char *dress(int priority, const char *printable)
{
    time_t now = time(NULL);
    struct tm calendar;
    char stamp[32];

    if (is_journal())
        return g_strdup_printf("<%d>%s\n", priority, printable);
    if (priority == LOG_ERR)
        return g_strdup_printf("spated: %s\n", printable);
    (void)strftime(stamp, sizeof stamp, "%FT%TZ", gmtime_r(&now, &calendar));
    return g_strdup_printf("%s %s%s\n", stamp, priority == LOG_WARNING ? "warning: " : "",
                           printable);
}

static bool await_room(int timeout_ms)
{
    return poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, timeout_ms) > 0;
}

/* One write as a rule, so that lines of several threads or daemons do not mix. */
static void write_out(const char *line)
{
    for (size_t left = strlen(line); left > 0;) {
        ssize_t written = write(STDERR_FILENO, line, left);

        if (written > 0) {
            line += written;
            left -= (size_t)written;
        } else if (written < 0 && (errno == EAGAIN || errno == EINTR)) {
            await_room(-1);
        } else {
            return;
        }
    }
}

static void enqueue(char *line)
{
    outlet.bytes += strlen(line);
    g_queue_push_tail(&outlet.lines, line);
    g_cond_broadcast(&outlet.changed);
}

/* NULL at the deadline. */
static const char *await_line(int64_t deadline)
{
    g_mutex_lock(&outlet.lock);
    while (!outlet.lines.head && g_cond_wait_until(&outlet.changed, &outlet.lock, deadline))
        continue;

    const char *line = g_queue_peek_head(&outlet.lines);
    g_mutex_unlock(&outlet.lock);
    return line;
}

static void retire_line(void)
{
    g_mutex_lock(&outlet.lock);

    g_autofree char *line = g_queue_pop_head(&outlet.lines);
    outlet.bytes -= strlen(line);
    if (outlet.dropped > 0 && !outlet.lines.head) {
        g_autofree char *loss = g_strdup_printf(
            "lost %u lines of the log, since standard error was not read", outlet.dropped);

        outlet.dropped = 0;
        enqueue(dress(LOG_WARNING, loss));
    }
    g_cond_broadcast(&outlet.changed);
    g_mutex_unlock(&outlet.lock);
}

static void *run(void *unused)
{
    (void)unused;
    for (;;) {
        int64_t due = g_get_monotonic_time() + UPKEEP_PAUSE_US;

        for (const char *line; g_get_monotonic_time() < due && (line = await_line(due));) {
            write_out(line);
            retire_line();
        }
        outlet.upkeep();
    }
    return NULL;
}

void log_outlet_start(void (*upkeep)(void))
{
    struct stat status;

    /* A file has no reader to wait for, and so misses no line at a crash. */
    outlet.is_queued = fstat(STDERR_FILENO, &status) != 0 || !S_ISREG(status.st_mode);
    outlet.upkeep = upkeep;
    g_thread_unref(g_thread_new("log", run, NULL));
}

void log_outlet_put(int priority, const char *printable)
{
    g_autofree char *line = dress(priority, printable);

    if (!outlet.is_queued) {
        write_out(line);
        return;
    }
    g_mutex_lock(&outlet.lock);
    if (priority != LOG_ERR && (outlet.dropped > 0 || outlet.bytes >= BACKLOG_BYTES_MAX))
        outlet.dropped++;
    else
        enqueue(g_steal_pointer(&line));
    g_mutex_unlock(&outlet.lock);
}

void log_outlet_flush(void)
{
    int64_t deadline = g_get_monotonic_time() + FLUSH_PATIENCE_US;

    g_mutex_lock(&outlet.lock);
    while (outlet.lines.head) {
        if (g_cond_wait_until(&outlet.changed, &outlet.lock, deadline))
            continue;
        /* With room to write, the thread is only short of a processor. */
        if (!await_room(0))
            break;
        deadline = g_get_monotonic_time() + FLUSH_PATIENCE_US;
    }
    g_mutex_unlock(&outlet.lock);
}
