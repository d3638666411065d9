#include "controlplane/cli/value.h"

#include "controlplane/base/moment.h"
#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/config/config.h"

#include <string.h>

json_t *value_text(const char *bytes)
{
    g_autofree char *text = text_escape(bytes);

    return json_string(text);
}

/* The daemon has another working directory. */
static json_t *absolute_path(const char *text)
{
    if (!*text || text[0] == '/')
        return value_text(text);

    g_autofree char *working = g_get_current_dir();
    g_autofree char *absolute = g_build_filename(working, text, NULL);
    return value_text(absolute);
}

/* The daemon judges what is not a path at all. */
static json_t *location(const char *text)
{
    if (!g_str_has_prefix(text, STORE_VOLUME_PREFIX))
        return strstr(text, "://") ? value_text(text) : absolute_path(text);

    json_auto_t *path = absolute_path(text + strlen(STORE_VOLUME_PREFIX));
    return json_sprintf(STORE_VOLUME_PREFIX "%s", json_string_value(path));
}

static json_t *choice(const char *choices, const char *text, GError **error)
{
    g_auto(GStrv) words = g_strsplit(choices, "|", -1);

    for (GStrv word = words; *word; word++)
        if (g_ascii_strcasecmp(text, *word) == 0)
            return json_string(*word);

    g_autofree char *listed = g_strjoinv(", ", words);
    fail(error, EXIT_USAGE, "\"%.80s\" is not one of %s", text, listed);
    return NULL;
}

/* The daemon judges what may be a URL, and does not repeat it: it may hold a secret. */
static json_t *choice_or_url(const char *choices, const char *text, GError **error)
{
    return strpbrk(text, ":/@") ? value_text(text) : choice(choices, text, error);
}

static json_t *whole_seconds(const char *text, GError **error)
{
    uint64_t microseconds;

    if (!units_parse_time(text, &microseconds, error))
        return NULL;
    if (microseconds >= G_USEC_PER_SEC && microseconds % G_USEC_PER_SEC == 0)
        return json_integer((json_int_t)(microseconds / G_USEC_PER_SEC));
    fail(error, EXIT_USAGE, "give whole seconds, and at least 1s, not \"%.80s\"", text);
    return NULL;
}

static json_t *moment(const char *text, GError **error)
{
    int64_t seconds;

    return moment_parse(text, g_get_real_time() / G_USEC_PER_SEC, &seconds, error)
               ? json_integer(seconds)
               : NULL;
}

static json_t *worker_count(const char *text, GError **error)
{
    guint64 count = 0;

    if (g_ascii_strcasecmp(text, "auto") == 0 ||
        g_ascii_string_to_unsigned(text, 10, 1, CONFIG_WORKERS_MAX, &count, NULL))
        return json_integer((json_int_t)count);
    fail(error, EXIT_USAGE, "give a number from 1 to %d, or auto, not \"%s\"", CONFIG_WORKERS_MAX,
         text);
    return NULL;
}

static json_t *size(const char *text, GError **error)
{
    uint64_t bytes;

    if (!units_parse_size(text, &bytes, error))
        return NULL;
    if (bytes > 0)
        return json_integer((json_int_t)bytes);
    fail(error, EXIT_USAGE, "give more than 0, such as 100G");
    return NULL;
}

static json_t *copy_count(const char *text, GError **error)
{
    guint64 count;

    if (g_ascii_string_to_unsigned(text, 10, 1, G_MAXUINT, &count, NULL))
        return json_integer((json_int_t)count);
    fail(error, EXIT_USAGE, "give a number from 1 up, which counts the primary, not \"%.80s\"",
         text);
    return NULL;
}

json_t *value_parse(const struct argument *argument, const char *text, GError **error)
{
    switch (argument->type) {
    case VALUE_LOCATION:
        return location(text);
    case VALUE_PATH:
        return absolute_path(text);
    case VALUE_CHOICE:
        return choice(argument->placeholder, text, error);
    case VALUE_CHOICE_OR_URL:
        return choice_or_url(argument->placeholder, text, error);
    case VALUE_SECONDS:
        return whole_seconds(text, error);
    case VALUE_SECONDS_OR_AUTO:
        return g_ascii_strcasecmp(text, "auto") == 0 ? json_integer(0) : whole_seconds(text, error);
    case VALUE_MOMENT:
        return moment(text, error);
    case VALUE_WORKERS:
        return worker_count(text, error);
    case VALUE_SIZE:
        return size(text, error);
    case VALUE_COPIES:
        return copy_count(text, error);
    case VALUE_CONSTANT:
        return json_loads(text, JSON_DECODE_ANY, NULL);
    default:
        return value_text(text);
    }
}
