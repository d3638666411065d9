#include "controlplane/cli/command.h"

#include <stdio.h>
#include <string.h>

enum {
    TERM_WIDTH = 23
};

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
    if (strlen(term) > TERM_WIDTH) {
        printf("  %s\n", term);
        term = "";
    }
    printf("  %-*s %s\n", TERM_WIDTH, term, meaning);
}

static void print_common_options(void)
{
    print_row("--home DIR", "The daemon's home. Default: $SPATE_HOME; else /var/lib/spate");
    print_row("", "for root, and $XDG_STATE_HOME/spate for others");
    print_row("--json", "Print the result as JSON");
    print_row("--help", "Print help, also after any command");
}

static void print_command(const struct command *command)
{
    g_autofree char *usage = command_usage(command);

    printf("Usage: %s\n\n%s.\n", usage, command->summary);
    if (command->details)
        printf("\n%s\n", command->details);
    puts("\nOptions:");
    for (const struct command_option *const *option = command->options; *option; option++) {
        g_autofree char *term =
            g_strconcat("--", (*option)->name, " ", (*option)->argument.placeholder, NULL);
        if ((*option)->help)
            print_row(term, (*option)->help);
    }
    print_common_options();
}

static void print_overview(const char *group)
{
    printf("Usage: spate [--home DIR] [--json] %s%sCOMMAND\n\nCommands:\n", group,
           *group ? " " : "");
    for (const struct command *command = commands; command->name; command++)
        if (g_str_has_prefix(command->name, group))
            print_row(command->name, command->summary);
    puts("\nOptions:");
    print_common_options();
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
