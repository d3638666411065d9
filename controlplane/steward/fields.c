#include "controlplane/steward/fields.h"

#include "controlplane/base/text.h"

void field_number(json_t *object, const char *name, uint64_t number)
{
    json_object_set_new(object, name, json_integer((json_int_t)MIN(number, INT64_MAX)));
}

void field_text(json_t *object, const char *name, const char *text)
{
    g_autofree char *printable = text ? text_printable(text) : NULL;

    json_object_set_new(object, name, text ? json_string(printable) : json_null());
}

void field_key(json_t *object, const char *name, const char *key)
{
    g_autofree char *escaped = key ? text_escape(key[0] == '\0' ? "." : key) : NULL;

    field_text(object, name, escaped);
}

void field_time(json_t *object, const char *name, uint64_t seconds)
{
    g_autoptr(GDateTime) time = seconds ? g_date_time_new_from_unix_utc((gint64)seconds) : NULL;
    g_autofree char *text = time ? g_date_time_format_iso8601(time) : NULL;

    field_text(object, name, text);
}
