#include "controlplane/base/recent_errors.h"

#include "controlplane/base/text.h"

#include <string.h>

enum {
    KEPT_MAX = 10,
    MESSAGE_MAX = 600,
};

static const char CUT_MARK[] = " ... ";

struct recent_error {
    char message[MESSAGE_MAX + 1];
    int64_t seconds;
    json_int_t count;
};

static GMutex lock;
static struct recent_error kept[KEPT_MAX]; /* the latest first */
static size_t kept_count;

/* A long key is in the middle of a message, and the cause at its end. */
static void shorten(char *text)
{
    size_t length = strlen(text);

    if (length <= MESSAGE_MAX)
        return;

    char *head_end = g_utf8_find_prev_char(text, text + MESSAGE_MAX / 2 - strlen(CUT_MARK));
    const char *tail = g_utf8_find_next_char(text + length - MESSAGE_MAX / 2, NULL);
    memmove(stpcpy(head_end, CUT_MARK), tail, strlen(tail) + 1);
}

void recent_errors_add(const char *format, ...)
{
    struct recent_error error = {.seconds = g_get_real_time() / G_USEC_PER_SEC, .count = 1};
    va_list arguments;

    va_start(arguments, format);
    g_autofree char *message = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    g_autofree char *printable = text_printable(message);
    shorten(printable);
    g_strlcpy(error.message, printable, sizeof error.message);

    g_mutex_lock(&lock);
    size_t place = 0;
    while (place < kept_count && strcmp(kept[place].message, error.message) != 0)
        place++;
    if (place < kept_count)
        error.count += kept[place].count;
    else
        kept_count = MIN(kept_count + 1, KEPT_MAX);
    memmove(kept + 1, kept, MIN(place, KEPT_MAX - 1) * sizeof *kept);
    kept[0] = error;
    g_mutex_unlock(&lock);
}

json_t *recent_errors_list(void)
{
    json_t *list = json_array();

    g_mutex_lock(&lock);
    for (const struct recent_error *error = kept; error < kept + kept_count; error++) {
        g_autoptr(GDateTime) time = g_date_time_new_from_unix_utc(error->seconds);
        g_autofree char *stamp = g_date_time_format_iso8601(time);

        json_array_append_new(list, json_pack("{ss ss sI}", "time", stamp, "message",
                                              error->message, "count", error->count));
    }
    g_mutex_unlock(&lock);
    return list;
}
