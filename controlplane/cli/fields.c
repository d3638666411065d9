#include "controlplane/cli/fields.h"

#include "controlplane/base/units.h"

#include <string.h>

double number_of(const json_t *object, const char *name)
{
    return json_number_value(json_object_get(object, name));
}

bool flag_of(const json_t *object, const char *name)
{
    return json_is_true(json_object_get(object, name));
}

const char *key_of(const json_t *object, const char *name)
{
    const char *key = text_of(object, name);

    return *key ? key : ".";
}

int64_t seconds_of(const json_t *object, const char *name)
{
    g_autoptr(GDateTime) time = g_date_time_new_from_iso8601(text_of(object, name), NULL);

    return time ? g_date_time_to_unix(time) : 0;
}

struct moment_text local_time_of(const json_t *object, const char *name)
{
    return moment_format(seconds_of(object, name));
}

const json_t *element_of(const json_t *object, const char *name, size_t index)
{
    return json_array_get(json_object_get(object, name), index);
}

const json_t *volume_of(const json_t *object)
{
    const json_t *volume = json_object_get(object, "volume");

    return json_is_null(volume) ? NULL : volume;
}

bool is_dormant(const json_t *target)
{
    return volume_of(target) && has_text(target, "state", "paused") && *text_of(target, "reason");
}

bool has_text(const json_t *object, const char *name, const char *text)
{
    return strcmp(text_of(object, name), text) == 0;
}

bool knows_free_space(const json_t *store)
{
    return text_of(store, "location")[0] == '/' ||
           (volume_of(store) && number_of(store, "free_bytes") > 0);
}

char *counts_of(const json_t *object, const char *name)
{
    json_t *counters = json_object_get(object, name);
    GString *text = g_string_new(NULL);

    for (void *at = json_object_iter(counters); at; at = json_object_iter_next(counters, at)) {
        double count = json_number_value(json_object_iter_value(at));
        if (count > 0)
            g_string_append_printf(text, "%s%s %.0f", text->len > 0 ? ", " : "",
                                   json_object_iter_key(at), count);
    }
    return g_string_free(text, FALSE);
}

struct count_text grouped(double count)
{
    g_autoptr(GString) digits = g_string_new(NULL);
    struct count_text result;

    g_string_printf(digits, "%.0f", count);
    for (gssize at = (gssize)digits->len - 3; at > 0; at -= 3)
        g_string_insert_c(digits, at, ',');
    g_strlcpy(result.text, digits->str, sizeof result.text);
    return result;
}

struct count_text count_of(double count, const char *noun)
{
    struct count_text result;

    g_snprintf(result.text, sizeof result.text, "%s %s%s", grouped(count).text, noun,
               count == 1 ? "" : "s");
    return result;
}

struct count_text amount_of(const json_t *target, const char *keys, const char *bytes)
{
    struct count_text result = {""};

    if (!volume_of(target)) {
        result = count_of(number_of(target, keys), "key");
        g_strlcat(result.text, ", ", sizeof result.text);
    }
    g_strlcat(result.text, units_size(number_of(target, bytes)).text, sizeof result.text);
    return result;
}
