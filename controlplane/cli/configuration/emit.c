#include "controlplane/cli/configuration/emit.h"

#include "controlplane/base/text.h"

#include <stdbool.h>
#include <string.h>
#include <yaml.h>

struct writer {
    yaml_emitter_t emitter;
    GRegex *no_string; /* what would be taken for a number, a date, a flag, null or a slip */
};

static int append(void *text, unsigned char *bytes, size_t length)
{
    g_string_append_len(text, (const char *)bytes, (gssize)length);
    return 1;
}

static void emit_scalar(struct writer *writer, const char *tag, const char *text, bool is_quoted)
{
    yaml_event_t event;

    yaml_scalar_event_initialize(
        &event, NULL, (const yaml_char_t *)tag, (const yaml_char_t *)text, -1, !tag, !tag,
        is_quoted ? YAML_SINGLE_QUOTED_SCALAR_STYLE : YAML_PLAIN_SCALAR_STYLE);
    yaml_emitter_emit(&writer->emitter, &event);
}

static void emit_string(struct writer *writer, const char *escaped)
{
    g_autofree char *unescaped = text_unescape(escaped);
    const char *bytes = unescaped ? unescaped : escaped;
    g_autofree char *printable = text_printable(bytes);

    if (strcmp(printable, bytes) == 0) {
        emit_scalar(writer, NULL, bytes, g_regex_match(writer->no_string, bytes, 0, NULL));
        return;
    }

    g_autofree char *encoded = g_base64_encode((const guchar *)bytes, strlen(bytes));
    emit_scalar(writer, "tag:yaml.org,2002:binary", encoded, false);
}

/* NOLINTBEGIN(misc-no-recursion): as deep as a configuration, which is four levels */
static void emit_value(struct writer *writer, json_t *value);

static void emit_list(struct writer *writer, const json_t *array)
{
    yaml_event_t event;

    yaml_sequence_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_SEQUENCE_STYLE);
    yaml_emitter_emit(&writer->emitter, &event);
    for (size_t i = 0; i < json_array_size(array); i++)
        emit_value(writer, json_array_get(array, i));
    yaml_sequence_end_event_initialize(&event);
    yaml_emitter_emit(&writer->emitter, &event);
}

static void emit_mapping(struct writer *writer, json_t *object)
{
    yaml_event_t event;

    yaml_mapping_start_event_initialize(&event, NULL, NULL, true, YAML_BLOCK_MAPPING_STYLE);
    yaml_emitter_emit(&writer->emitter, &event);
    for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
        emit_string(writer, json_object_iter_key(at));
        emit_value(writer, json_object_iter_value(at));
    }
    yaml_mapping_end_event_initialize(&event);
    yaml_emitter_emit(&writer->emitter, &event);
}

static void emit_value(struct writer *writer, json_t *value)
{
    if (json_is_object(value)) {
        emit_mapping(writer, value);
    } else if (json_is_array(value)) {
        emit_list(writer, value);
    } else if (json_is_string(value)) {
        emit_string(writer, json_string_value(value));
    } else {
        g_autofree char *text = json_dumps(value, JSON_ENCODE_ANY);

        emit_scalar(writer, NULL, text, false);
    }
}
/* NOLINTEND(misc-no-recursion) */

char *emit_yaml(json_t *value)
{
    g_autoptr(GRegex) no_string =
        g_regex_new("^([-+.]?[0-9][-+0-9_.:e]*|[-+]?0[xob].*|[0-9]{4}-[0-9].*|[-+]?\\.(inf|nan)|"
                    "y|n|yes|no|on|off|true|false|null|~|=|<<|[“”„‘’].*)$",
                    G_REGEX_CASELESS, 0, NULL);
    struct writer writer = {.no_string = no_string};
    GString *text = g_string_new(NULL);
    yaml_event_t event;

    yaml_emitter_initialize(&writer.emitter);
    yaml_emitter_set_output(&writer.emitter, append, text);
    yaml_emitter_set_unicode(&writer.emitter, true);
    yaml_emitter_set_width(&writer.emitter, -1);
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&writer.emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, true);
    yaml_emitter_emit(&writer.emitter, &event);
    emit_value(&writer, value);
    yaml_document_end_event_initialize(&event, true);
    yaml_emitter_emit(&writer.emitter, &event);
    yaml_emitter_flush(&writer.emitter);
    yaml_emitter_delete(&writer.emitter);
    return g_string_free(text, FALSE);
}
