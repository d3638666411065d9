#include "controlplane/base/log.h"

#include "controlplane/base/log_outlet.h"
#include "controlplane/base/recent_errors.h"
#include "controlplane/base/text.h"

#include <errno.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    FLOOD_LINES = 100,
    FLOOD_WINDOW_US = 60 * G_USEC_PER_SEC,
};

/* The warnings of one format, in a window that began with the first of them. */
struct flood {
    int64_t ends_at;
    unsigned lines;
    char *last; /* of those left out */
};

static GMutex lock;
static GHashTable *floods; /* by their format's address; NULL before log_open() */

/* Ends it if that is due by `*time`. */
static gboolean end_flood(void *format, void *data, void *time)
{
    struct flood *flood = data;

    (void)format;
    if (flood->ends_at > *(int64_t *)time)
        return false;
    if (flood->last) {
        g_autofree char *summary = g_strdup_printf("left out %u more like this one: %s",
                                                   flood->lines - FLOOD_LINES, flood->last);
        log_outlet_put(LOG_WARNING, summary);
    }
    g_free(flood->last);
    return true;
}

static void end_floods_by(int64_t time)
{
    g_mutex_lock(&lock);
    if (floods)
        g_hash_table_foreach_remove(floods, end_flood, &time);
    g_mutex_unlock(&lock);
}

static void end_due_floods(void)
{
    end_floods_by(g_get_monotonic_time());
}

static bool is_left_out(const char *format, const char *message)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lock);

    (void)locker;
    if (!floods)
        return false;

    struct flood *flood = g_hash_table_lookup(floods, format);
    if (!flood) {
        flood = g_new0(struct flood, 1);
        flood->ends_at = g_get_monotonic_time() + FLOOD_WINDOW_US;
        g_hash_table_insert(floods, (void *)format, flood);
    }
    if (++flood->lines <= FLOOD_LINES)
        return false;
    g_free(flood->last);
    flood->last = g_strdup(message);
    return true;
}

G_GNUC_PRINTF(2, 0) static void log_line(int priority, const char *format, va_list arguments)
{
    int callers_errno = errno;
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    g_autofree char *printable = text_printable(message);

    if (priority == LOG_WARNING)
        recent_errors_add("%s", message);
    if (priority != LOG_WARNING || !is_left_out(format, printable))
        log_outlet_put(priority, printable);
    errno = callers_errno;
}

void log_info(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line(LOG_INFO, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    log_line(LOG_WARNING, format, arguments);
    va_end(arguments);
}

void log_last_words(const char *message)
{
    g_autofree char *printable = text_printable(message);

    end_floods_by(INT64_MAX);
    log_outlet_put(LOG_ERR, printable);
}

static void log_for_glib(const char *domain, GLogLevelFlags level, const char *message,
                         void *unused)
{
    (void)unused;
    if (level & (G_LOG_FLAG_FATAL | G_LOG_LEVEL_ERROR)) {
        log_last_words(message);
        log_flush();
    } else if (level & (G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING)) {
        log_warning("%s: %s", domain ? domain : "GLib", message);
    }
}

void log_open(void)
{
    floods = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    log_outlet_start(end_due_floods);
    g_log_set_default_handler(log_for_glib, NULL);
}

void log_flush(void)
{
    end_floods_by(INT64_MAX);
    log_outlet_flush();
}
