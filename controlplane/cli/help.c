#include "controlplane/cli/command.h"

#include <stdio.h>
#include <string.h>

enum {
    TERM_WIDTH = 23
};

static const struct command_option home = {
    .name = "home",
    .argument = {"DIR", "home", VALUE_PATH},
    .help = "The daemon's home. Default: $SPATE_HOME; else /var/lib/spate\n"
            "for root, and $XDG_STATE_HOME/spate for others",
};
static const struct command_option json = {.name = "json", .help = "Print the result as JSON"};
static const struct command_option help = {
    .name = "help",
    .help = "Print help, also after any command",
};

const struct command_option *const common_options[] = {&home, &json, &help, NULL};

char *command_usage(const struct command *command)
{
    GString *usage = g_string_new("spate ");
    bool has_optional = false;

    g_string_append(usage, command->name);
    for (const struct argument *argument = command->arguments; argument->parameter; argument++) {
        if (argument->type == VALUE_OPTIONAL_TEXT)
            g_string_append_printf(usage, " [%s]", argument->placeholder);
        else
            g_string_append_printf(usage, " %s%s", argument->placeholder,
                                   argument->type == VALUE_LIST ? "..." : "");
    }
    for (const struct command_option *const *option = command->options; *option; option++) {
        if ((*option)->required)
            g_string_append_printf(usage, " --%s %s", (*option)->name,
                                   (*option)->argument.placeholder);
        else
            has_optional = true;
    }
    if (has_optional)
        g_string_append(usage, " [OPTIONS]");
    return g_string_free(usage, FALSE);
}

static void print_row(const char *term, const char *meaning)
{
    if (strlen(term) >= TERM_WIDTH) {
        printf("  %s\n", term);
        term = "";
    }

    g_auto(GStrv) lines = g_strsplit(meaning, "\n", -1);
    for (GStrv line = lines; *line; line++)
        printf("  %-*s %s\n", TERM_WIDTH, line == lines ? term : "", *line);
}

static void print_options(const struct command_option *const *options)
{
    for (const struct command_option *const *option = options; *option; option++) {
        g_autofree char *term =
            g_strconcat("--", (*option)->name, " ", (*option)->argument.placeholder, NULL);
        if ((*option)->help)
            print_row(term, (*option)->help);
    }
}

static void print_command(const struct command *command)
{
    g_autofree char *usage = command_usage(command);

    printf("Usage: %s\n\n%s.\n", usage, command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nOptions:");
    print_options(command->options);
    print_options(common_options);
}

static void print_overview(const char *group)
{
    printf("Usage: spate [--home DIR] [--json] %s%sCOMMAND\n\nCommands:\n", group,
           *group ? " " : "");
    for (const struct command *command = commands; command->name; command++)
        if (g_str_has_prefix(command->name, group))
            print_row(command->name, command->summary);
    puts("\nOptions:");
    print_options(common_options);
    print_row("--version", "Print the version");
    puts("\nExit codes: 0 done; 1 refused, failed, timed out or differences found;\n"
         "2 wrong usage; 3 no daemon.");
}

void print_help(const struct invocation *invocation)
{
    if (invocation->command)
        print_command(invocation->command);
    else
        print_overview(invocation->group ? invocation->group : "");
}
