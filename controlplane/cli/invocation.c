#include "controlplane/base/control.h"
#include "controlplane/base/moment.h"
#include "controlplane/base/schedule.h"
#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/pattern_file.h"
#include "controlplane/config/config.h"

#include <string.h>

struct parser {
    struct invocation *invocation;
    bool given[OPTIONS_MAX];
    GError *failure; /* of an option's value; GLib would lose its code */
};

static json_t *escaped(const char *bytes)
{
    g_autofree char *text = text_escape(bytes);

    return json_string(text);
}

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
        json_array_append_new(list, escaped(patterns->pdata[i]));
    return true;
}

/* The daemon has another working directory. */
static json_t *absolute_path(const char *text)
{
    if (!*text || text[0] == '/')
        return escaped(text);

    g_autofree char *working = g_get_current_dir();
    g_autofree char *absolute = g_build_filename(working, text, NULL);
    return escaped(absolute);
}

/* The daemon judges what is not a path at all. */
static json_t *location(const char *text)
{
    if (!g_str_has_prefix(text, STORE_VOLUME_PREFIX))
        return strstr(text, "://") ? escaped(text) : absolute_path(text);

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
    return strpbrk(text, ":/@") ? escaped(text) : choice(choices, text, error);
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
    const char *before = json_string_value(json_object_get(parameters, name));
    g_autofree char *joined = before ? g_strconcat(before, ", ", text, NULL) : g_strdup(text);
    struct schedule schedule;

    return schedule_parse(text, &schedule, error) && schedule_parse(joined, &schedule, error) &&
           json_object_set_new(parameters, name, escaped(joined)) == 0;
}

/* Of a parameter that is no list. An error is one of usage, and does not name the option. */
static json_t *single_value(const struct argument *argument, const char *text, GError **error)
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
        return escaped(text);
    }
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
        return json_array_append_new(list_parameter(parameters, name), escaped(text)) == 0;
    case VALUE_LIMIT:
        return add_to_limit(parameters, name, text, error);
    case VALUE_TIMEOUT:
        return set_timeout(invocation, text, error);
    default:
        return json_object_set_new(parameters, name, single_value(argument, text, error)) == 0;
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
