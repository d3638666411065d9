#include "controlplane/cli/complete/shell_words.h"

#include <stdbool.h>
#include <string.h>

/* `at` is a dollar sign. Returns the last character that it took. */
static const char *take_variable(GString *word, const char *at)
{
    bool has_braces = at[1] == '{';
    const char *start = at + 1 + has_braces;
    size_t length = strspn(start, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_");
    g_autofree char *name = g_strndup(start, length);
    const char *value = g_getenv(name);

    if (!value || (has_braces && start[length] != '}')) {
        g_string_append_c(word, '$');
        return at;
    }
    g_string_append(word, value);
    return start + length - !has_braces;
}

/* Returns where the word ends. */
static const char *take_word(GString *word, const char *at)
{
    char quote = 0;

    if (g_str_has_prefix(at, "~/")) {
        g_string_append(word, g_get_home_dir());
        at++;
    }
    for (; *at && (quote || !g_ascii_isspace(*at)); at++) {
        if (quote ? *at == quote : *at == '\'' || *at == '"')
            quote = quote ? 0 : *at;
        else if (*at == '\\' && at[1] && (!quote || (quote == '"' && strchr("\\\"$`", at[1]))))
            g_string_append_c(word, *++at);
        else if (*at == '$' && quote != '\'')
            at = take_variable(word, at);
        else
            g_string_append_c(word, *at);
    }
    return at;
}

GPtrArray *shell_words(const char *line)
{
    GPtrArray *words = g_ptr_array_new_with_free_func(g_free);

    do {
        GString *word = g_string_new(NULL);

        line = take_word(word, line + strspn(line, " \t\n\v\f\r"));
        g_ptr_array_add(words, g_string_free(word, FALSE));
    } while (*line);
    return words;
}
