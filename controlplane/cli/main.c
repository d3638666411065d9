/* spate: parses, asks the daemon, and prints. The daemon decides. */
#include "controlplane/base/text.h"
#include "controlplane/base/version.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/command.h"
#include "controlplane/cli/complete/complete.h"

#include <string.h>

static json_t *call(const struct invocation *invocation, GError **error)
{
    const struct command *command = invocation->command;
    g_autofree char *method = g_strdelimit(g_strdup(command->name), " ", '.');

    if (command->run)
        return command->run(invocation, error);
    /* Giving up on a change would leave it unknown whether it was made. */
    return client_call(
        invocation->home, method, invocation->parameters,
        command->print && !command->takes_long ? client_question_deadline() : NO_DEADLINE, error);
}

static void print_json(const json_t *result)
{
    json_dumpf(result, stdout, JSON_ENCODE_ANY | JSON_INDENT(2) | JSON_REAL_PRECISION(15));
    putchar('\n');
}

static void run(const struct invocation *invocation, GError **error)
{
    json_auto_t *result = NULL;

    if (invocation->help)
        print_help(invocation);
    else if (invocation->version && invocation->json)
        result = json_pack("{ss}", "version", SPATE_VERSION);
    else if (invocation->version)
        puts("spate " SPATE_VERSION);
    else
        result = call(invocation, error);

    if (result && invocation->json)
        print_json(result);
    else if (result && invocation->command->print)
        invocation->command->print(result);
    if (!*error)
        flush_output(error);
}

int main(int argc, char **argv)
{
    struct invocation invocation;
    g_autoptr(GError) error = NULL;

    if (argc > 1 && strcmp(argv[1], "complete") == 0)
        return print_completions(argv + 2);
    if (invocation_parse(&invocation, argv, &error))
        run(&invocation, &error);
    invocation_clear(&invocation);
    if (!error)
        return EXIT_DONE;

    g_autofree char *line = text_printable(error->message);
    fprintf(stderr, "spate: %s\n", line);
    return error->code;
}
