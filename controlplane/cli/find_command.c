#include "controlplane/base/suggest.h"
#include "controlplane/cli/command.h"

#include <string.h>

GPtrArray *command_next_words(const char *start)
{
    GPtrArray *choices = g_ptr_array_new_null_terminated(0, g_free, TRUE);

    for (const struct command *command = commands; command->name; command++) {
        if (!g_str_has_prefix(command->name, start))
            continue;

        const char *rest = command->name + strlen(start);
        g_autofree char *word = g_strndup(rest, strcspn(rest, " "));
        if (!g_ptr_array_find_with_equal_func(choices, word, g_str_equal, NULL))
            g_ptr_array_add(choices, g_steal_pointer(&word));
    }
    return choices;
}

static bool check_word(const char *start, const char *word, GError **error)
{
    g_autoptr(GPtrArray) choices = command_next_words(start);

    if (word && g_ptr_array_find_with_equal_func(choices, word, g_str_equal, NULL))
        return true;

    g_autofree char *all = g_strjoinv(", ", (char **)choices->pdata);
    if (!word)
        return fail(error, EXIT_USAGE, "give a command: %s; see `spate %s--help`", all, start);

    const char *meant = suggest_nearest(word, choices);
    if (meant)
        return fail(error, EXIT_USAGE, "unknown command \"%s%s\"; did you mean `spate %s%s`?",
                    start, word, start, meant);
    return fail(error, EXIT_USAGE, "unknown command \"%s%s\"; use one of %s", start, word, all);
}

/* Removes the first word that is neither an option nor the value of --home. */
static const char *take_word(GPtrArray *words)
{
    for (guint i = 1; i < words->len; i++) {
        const char *word = words->pdata[i];

        if (strcmp(word, "--home") == 0)
            i++;
        else if (word[0] != '-')
            return g_ptr_array_steal_index(words, i);
    }
    return NULL;
}

const struct command *command_named(const char *name)
{
    for (const struct command *command = commands; command->name; command++)
        if (strcmp(command->name, name) == 0)
            return command;
    return NULL;
}

static bool has_word(GPtrArray *words, const char *word)
{
    return g_ptr_array_find_with_equal_func(words, word, g_str_equal, NULL);
}

bool invocation_find_command(struct invocation *invocation, GPtrArray *words, GError **error)
{
    const char *first = take_word(words);

    if (g_strcmp0(first, "help") == 0) {
        invocation->help = TRUE;
        first = take_word(words);
    }

    bool may_lack_words = invocation->help || has_word(words, "--help") || has_word(words, "-h") ||
                          has_word(words, "--version");
    if (!first && may_lack_words)
        return true;
    if (!check_word("", first, error))
        return false;
    invocation->command = command_named(first);
    if (invocation->command)
        return true;

    const char *second = take_word(words);
    g_autofree char *start = g_strconcat(first, " ", NULL);
    invocation->group = first;
    if (!second && may_lack_words)
        return true;
    if (!check_word(start, second, error))
        return false;

    g_autofree char *name = g_strconcat(start, second, NULL);
    invocation->command = command_named(name);
    return true;
}
