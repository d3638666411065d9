#include "controlplane/base/control.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/schedule.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/pattern_file.h"
#include "controlplane/cli/value.h"

#include <string.h>

struct parser {
    struct invocation *invocation;
    bool given[OPTIONS_MAX];
    GError *failure; /* of an option's value; GLib would lose its code */
};

static json_t *list_parameter(json_t *parameters, const char *name)
{
    if (!json_object_get(parameters, name))
        json_object_set_new(parameters, name, json_array());
    return json_object_get(parameters, name);
}

static bool add_pattern_file(json_t *list, const char *path, bool including, GError **error)
{
    g_autoptr(GPtrArray) patterns = pattern_file_read(path, error);

    if (!patterns)
        return false;
    if (including && patterns->len == 0)
        return fail(error, EXIT_FAILED,
                    "%s has no patterns; add some, or leave --include out to copy everything",
                    path);
    for (guint i = 0; i < patterns->len; i++)
        json_array_append_new(list, value_text(patterns->pdata[i]));
    return true;
}

static bool set_timeout(struct invocation *invocation, const char *text, GError **error)
{
    if (!units_parse_time(text, &invocation->timeout_microseconds, error))
        return false;
    if (invocation->timeout_microseconds == 0)
        return fail(error, EXIT_USAGE, "give more than 0, or leave it out for no limit");
    return true;
}

static bool add_to_limit(json_t *parameters, const char *name, const char *text, GError **error)
{
    const char *before = json_text(parameters, name);
    g_autofree char *joined = before ? g_strconcat(before, ", ", text, NULL) : g_strdup(text);
    struct schedule schedule;

    return schedule_parse(text, &schedule, error) && schedule_parse(joined, &schedule, error) &&
           json_object_set_new(parameters, name, value_text(joined)) == 0;
}

static bool take_value(struct invocation *invocation, const struct argument *argument,
                       const char *text, GError **error)
{
    json_t *parameters = invocation->parameters;
    const char *name = argument->parameter;

    if (argument->type == VALUE_PATTERNS && text[0] == '@')
        return add_pattern_file(list_parameter(parameters, name), text + 1,
                                strcmp(name, "include") == 0, error);
    switch (argument->type) {
    case VALUE_LIST:
    case VALUE_PATTERNS:
        return json_array_append_new(list_parameter(parameters, name), value_text(text)) == 0;
    case VALUE_LIMIT:
        return add_to_limit(parameters, name, text, error);
    case VALUE_TIMEOUT:
        return set_timeout(invocation, text, error);
    default:
        return json_object_set_new(parameters, name, value_parse(argument, text, error)) == 0;
    }
}

static void take_option(struct invocation *invocation, const struct command_option *option,
                        const char *text, GError **error)
{
    const struct argument *argument = &option->argument;
    json_t *parameters = invocation->parameters;
    g_autoptr(GError) cause = NULL;

    /* A pattern file that is unfit is no fault of usage. */
    if (argument->type == VALUE_PATTERNS)
        take_value(invocation, argument, text, error);
    else if (!take_value(invocation, argument, text, &cause))
        fail(error, EXIT_USAGE, "--%s: %s", option->name, cause ? cause->message : "out of memory");
    else if (option->second_parameter)
        json_object_set(parameters, option->second_parameter,
                        json_object_get(parameters, argument->parameter));
}

static bool sets(const struct command_option *option, const char *parameter)
{
    return strcmp(option->argument.parameter, parameter) == 0 ||
           g_strcmp0(option->second_parameter, parameter) == 0;
}

/* Letting the last one win would drop a wish in silence. */
static bool check_no_clash(const struct parser *parser, const struct command_option *option,
                           GError **error)
{
    const struct command_option *const *options = parser->invocation->command->options;
    enum value_type type = option->argument.type;

    for (size_t i = 0; options[i]; i++) {
        if (!parser->given[i] || !(sets(options[i], option->argument.parameter) ||
                                   sets(option, options[i]->argument.parameter)))
            continue;
        if (options[i] != option)
            return fail(error, EXIT_USAGE, "--%s and --%s contradict each other; give one",
                        options[i]->name, option->name);
        if (type != VALUE_LIST && type != VALUE_PATTERNS && type != VALUE_LIMIT &&
            type != VALUE_CONSTANT)
            return fail(error, EXIT_USAGE, "--%s is given twice; give it once", option->name);
    }
    return true;
}

static gboolean on_option(const char *flag, const char *value, void *context, GError **unused)
{
    struct parser *parser = context;
    const struct command_option *const *options = parser->invocation->command->options;
    size_t i = 0;

    (void)unused;
    while (strcmp(options[i]->name, flag + strlen("--")) != 0)
        i++;
    if (!parser->failure && check_no_clash(parser, options[i], &parser->failure))
        take_option(parser->invocation, options[i], value ? value : options[i]->constant,
                    &parser->failure);
    parser->given[i] = true;
    return TRUE;
}

static void add_command_options(GOptionGroup *group, const struct command *command)
{
    for (const struct command_option *const *option = command->options; *option; option++) {
        const GOptionEntry entries[] = {
            {.long_name = (*option)->name,
             .flags = (*option)->constant ? G_OPTION_FLAG_NO_ARG : G_OPTION_FLAG_FILENAME,
             .arg = G_OPTION_ARG_CALLBACK,
             .arg_data = (void *)on_option},
            {0},
        };
        g_option_group_add_entries(group, entries);
    }
}

static bool parse_options(struct parser *parser, GPtrArray *words, GStrv *arguments, GError **error)
{
    struct invocation *invocation = parser->invocation;
    const struct command *command = invocation->command;
    /* GLib leaves the bytes of a "file name" alone, whatever the locale. */
    const GOptionEntry entries[] = {
        {.long_name = "home", .arg = G_OPTION_ARG_FILENAME, .arg_data = &invocation->home},
        {.long_name = "json", .arg_data = &invocation->json},
        {.long_name = "help", .short_name = 'h', .arg_data = &invocation->help},
        {.long_name = "version", .arg_data = &invocation->version},
        {.long_name = G_OPTION_REMAINING,
         .arg = G_OPTION_ARG_FILENAME_ARRAY,
         .arg_data = arguments},
        {0},
    };
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    GOptionGroup *group = g_option_group_new("", "", "", parser, NULL);
    g_autoptr(GError) cause = NULL;
    int count = (int)words->len;

    g_option_group_add_entries(group, entries);
    if (command)
        add_command_options(group, command);
    g_option_context_set_main_group(context, group);
    g_option_context_set_help_enabled(context, FALSE);
    if (g_option_context_parse(context, &count, (char ***)&words->pdata, &cause))
        return true;
    return fail(error, EXIT_USAGE, "%c%s; see `spate %s%s--help`",
                g_ascii_tolower(cause->message[0]), cause->message + 1,
                command ? command->name : "", command ? " " : "");
}

static bool take_arguments(struct invocation *invocation, char **texts, GError **error)
{
    const struct command *command = invocation->command;
    g_autofree char *usage = command_usage(command);

    for (const struct argument *argument = command->arguments; argument->parameter; argument++) {
        if (!*texts && argument->type == VALUE_OPTIONAL_TEXT)
            break;
        if (!*texts)
            return fail(error, EXIT_USAGE, "%s is missing; usage: %s", argument->placeholder,
                        usage);
        do {
            if (!take_value(invocation, argument, *texts++, error))
                return false;
        } while (argument->type == VALUE_LIST && *texts);
    }
    if (*texts)
        return fail(error, EXIT_USAGE, "unexpected argument \"%s\"; usage: %s", *texts, usage);
    for (const struct command_option *const *option = command->options; *option; option++)
        if ((*option)->required &&
            !json_object_get(invocation->parameters, (*option)->argument.parameter))
            return fail(error, EXIT_USAGE, "--%s is missing; usage: %s", (*option)->name, usage);
    if (g_str_has_suffix(command->name, " set") && json_object_size(invocation->parameters) == 1)
        return fail(error, EXIT_USAGE,
                    "give an option that says what to change; see `spate %s --help`",
                    command->name);
    return true;
}

bool invocation_parse(struct invocation *invocation, char **argv, GError **error)
{
    struct parser parser = {.invocation = invocation};
    g_autoptr(GPtrArray) words = g_ptr_array_new_null_terminated(1, NULL, TRUE);
    g_auto(GStrv) arguments = NULL;

    *invocation = (struct invocation){.parameters = json_object()};
    for (; *argv; argv++)
        g_ptr_array_add(words, *argv);

    bool parsed = invocation_find_command(invocation, words, error) &&
                  parse_options(&parser, words, &arguments, error);
    g_autoptr(GError) failure = parser.failure;
    if (!parsed || invocation->help || invocation->version)
        return parsed;
    if (failure) {
        g_propagate_error(error, g_steal_pointer(&failure));
        return false;
    }
    if (!invocation->command)
        return fail(error, EXIT_USAGE, "give a command; see `spate --help`");
    if (!invocation->home)
        invocation->home = control_default_home();
    if (!*invocation->home)
        return fail(error, EXIT_USAGE, "--home is empty; give the daemon's directory");
    return take_arguments(invocation, arguments ? arguments : (char *[]){NULL}, error);
}

void invocation_clear(struct invocation *invocation)
{
    json_decref(invocation->parameters);
    g_free(invocation->home);
}
