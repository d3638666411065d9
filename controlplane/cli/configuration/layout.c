#include "controlplane/cli/configuration/layout.h"

#include "controlplane/base/units.h"

#include <string.h>

const struct section sections[] = {
    {"peer", "peers", "peer add", 1, {"key", "address", "limit"}},
    {"store",
     "stores",
     "store add",
     1,
     {"location", "endpoint", "region", "profile", "ca", "size", "accept", "writable", "privileged",
      "keep", "keep-every", "feed", "scan"}},
    {"task",
     "tasks",
     "task add",
     2,
     {"source", "targets", "prefix", "include", "exclude", "deletes", "only", "limit", "workers",
      "compress", "async", "min-copies", "paused"}},
};

const struct argument *layout_argument(const struct section *section, const char *key)
{
    static const struct argument paused = {NULL, "paused", VALUE_CONSTANT};
    const struct command *command = command_named(section->command);

    for (const struct argument *argument = command->arguments; argument->parameter; argument++)
        if (strcmp(argument->parameter, key) == 0)
            return argument;
    for (const struct command_option *const *option = command->options; *option; option++)
        if (strcmp((*option)->name, key) == 0)
            return &(*option)->argument;
    g_assert(strcmp(key, paused.parameter) == 0);
    return &paused;
}

bool layout_is_list(const struct argument *argument)
{
    return argument->type == VALUE_LIST || argument->type == VALUE_PATTERNS;
}

static bool is_default(const struct argument *argument, const json_t *value)
{
    const char *text = json_string_value(value);

    if (text && (argument->type == VALUE_CHOICE || argument->type == VALUE_CHOICE_OR_URL))
        return strcmp(text, "auto") == 0 || strcmp(text, "all") == 0;
    return !json_is_true(value) && json_string_length(value) == 0 && json_array_size(value) == 0 &&
           json_integer_value(value) == 0;
}

static json_t *spell_value(const struct argument *argument, json_t *value)
{
    if (argument->type == VALUE_SECONDS || argument->type == VALUE_SECONDS_OR_AUTO)
        return json_string(units_exact_time(json_integer_value(value)).text);
    if (argument->type == VALUE_SIZE)
        return json_string(units_exact_size(json_integer_value(value)).text);
    return json_incref(value);
}

json_t *layout_spell(const struct section *section, const json_t *entry)
{
    json_t *spelt = json_object();

    for (const char *const *key = section->keys; *key; key++) {
        const struct argument *argument = layout_argument(section, *key);
        json_t *value = json_object_get(entry, argument->parameter);

        if (!is_default(argument, value))
            json_object_set_new(spelt, *key, spell_value(argument, value));
    }
    return spelt;
}
