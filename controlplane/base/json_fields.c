#include "controlplane/base/json_fields.h"

#include <glib.h>

const char *json_text(const json_t *object, const char *field)
{
    return json_string_value(json_object_get(object, field));
}

const char *text_of(const json_t *object, const char *field)
{
    return json_text(object, field) ?: "";
}

json_t *json_find(const json_t *array, const char *field, const char *text)
{
    json_t *element;

    for (size_t i = 0; (element = json_array_get(array, i)); i++)
        if (g_strcmp0(json_text(element, field), text) == 0)
            return element;
    return NULL;
}
