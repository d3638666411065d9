#include "controlplane/cli/complete/complete.h"

#include "controlplane/base/control.h"
#include "controlplane/cli/complete/shell_words.h"
#include "controlplane/cli/complete/values.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    PATIENCE_MICROSECONDS = 500 * 1000
};

/* What the words before the cursor's have said. */
struct context {
    GString *start; /* the command's words so far, each with a space */
    const struct command *command;
    const struct argument *next;         /* of the command */
    const struct command_option *option; /* that lacks its value */
    bool is_help;
    bool has_ended_options;
};

/* A timer covers all calls, and also a connect() that blocks on a frozen daemon's full queue. */
static void give_up(int signal_number)
{
    (void)signal_number;
    _exit(EXIT_DONE);
}

static void set_patience(suseconds_t microseconds)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, NULL);
}

static const struct command_option *find_in(const struct command_option *const *options,
                                            const char *word)
{
    for (; *options; options++) {
        g_autofree char *flag = g_strconcat("--", (*options)->name, NULL);

        if (strcmp(flag, word) == 0)
            return (*options)->argument.placeholder ? *options : NULL;
    }
    return NULL;
}

static const struct command_option *option_with_value(const struct context *context,
                                                      const char *word)
{
    return find_in(common_options, word)
               ?: (context->command ? find_in(context->command->options, word) : NULL);
}

static bool is_option(const struct context *context, const char *word)
{
    return word[0] == '-' && !context->has_ended_options;
}

static void read_command_word(struct context *context, const char *word)
{
    if (context->start->len == 0 && strcmp(word, "help") == 0) {
        context->is_help = true;
        return;
    }
    context->command = command_named(g_string_append(context->start, word)->str);
    context->next = context->command ? context->command->arguments : NULL;
    g_string_append_c(context->start, ' ');
}

static void read_word(struct context *context, const char *word)
{
    if (context->option)
        context->option = NULL;
    else if (strcmp(word, "--") == 0)
        context->has_ended_options = true;
    else if (is_option(context, word))
        context->option = option_with_value(context, word);
    else if (!context->command)
        read_command_word(context, word);
    else if (context->next->parameter && context->next->type != VALUE_LIST)
        context->next++;
}

static void offer_commands(struct offer *offer, const char *start)
{
    g_autoptr(GPtrArray) words = command_next_words(start);

    for (guint i = 0; i < words->len; i++) {
        g_autofree char *name = g_strconcat(start, words->pdata[i], NULL);
        const struct command *command = command_named(name);

        offer_word(offer, words->pdata[i], command ? command->summary : "");
    }
    if (!*start)
        offer_word(offer, "help", "Print help");
}

static void offer_options(struct offer *offer, const struct command_option *const *options)
{
    for (; *options; options++) {
        g_autofree char *flag = g_strconcat("--", (*options)->name, NULL);

        if ((*options)->help)
            offer_word(offer, flag, (*options)->help);
    }
}

static void offer_all_options(struct offer *offer, const struct command *command)
{
    if (command)
        offer_options(offer, command->options);
    else
        offer_word(offer, "--version", "Print the version");
    offer_options(offer, common_options);
}

static void offer_joined_value(struct offer *offer, const struct context *context)
{
    g_autofree char *flag = g_strndup(offer->word, strcspn(offer->word, "="));
    const struct command_option *option = option_with_value(context, flag);

    offer->rest += strlen(flag) + 1;
    if (option)
        offer_values(offer, context->command, &option->argument);
}

/* Once a command has all its arguments, nothing but an option can follow. */
static bool wants_option(const struct context *context, const char *word)
{
    return is_option(context, word) || (context->command && !context->next->parameter &&
                                        !context->is_help && !context->has_ended_options);
}

static void make_offer(struct offer *offer, const struct context *context)
{
    if (context->option)
        offer_values(offer, context->command, &context->option->argument);
    else if (is_option(context, offer->word) && strchr(offer->word, '='))
        offer_joined_value(offer, context);
    else if (wants_option(context, offer->word))
        offer_all_options(offer, context->command);
    else if (!context->command)
        offer_commands(offer, context->start->str);
    else if (!context->is_help && context->next->parameter)
        offer_values(offer, context->command, context->next);
}

static char *home_on(const char *before, const char *after)
{
    g_autofree char *line = g_strconcat(before, after, NULL);
    g_autoptr(GPtrArray) words = shell_words(line);

    for (guint i = words->len; i-- > 1;) {
        const char *word = words->pdata[i];

        if (strcmp(words->pdata[i - 1], "--home") == 0)
            return g_strdup(word);
        if (g_str_has_prefix(word, "--home="))
            return g_strdup(word + strlen("--home="));
    }
    return control_default_home();
}

int print_completions(char **arguments)
{
    if (!arguments[0])
        return EXIT_USAGE;

    g_autoptr(GPtrArray) words = shell_words(arguments[0]);
    g_autoptr(GString) start = g_string_new(NULL);
    g_autoptr(GString) lines = g_string_new(NULL);
    g_autofree char *home = home_on(arguments[0], arguments[1]);
    const char *word = words->pdata[words->len - 1];
    struct context context = {.start = start};
    struct offer offer = {"words", word, word, home, lines};

    if (words->len < 2 || strchr(word, '\n'))
        return EXIT_DONE;
    for (guint i = 1; i < words->len - 1; i++)
        read_word(&context, words->pdata[i]);
    signal(SIGALRM, give_up);
    set_patience(PATIENCE_MICROSECONDS);
    make_offer(&offer, &context);
    set_patience(0);
    printf("%s\n%.*s\n%s%s\n", offer.kind, (int)(offer.rest - word), word, offer.rest, lines->str);
    return EXIT_DONE;
}
