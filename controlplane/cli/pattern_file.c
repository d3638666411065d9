#include "controlplane/cli/pattern_file.h"

#include "controlplane/cli/text_file.h"

#include <stdbool.h>
#include <string.h>

/* Blanks at the ends go, but for one that a backslash keeps. */
static char *trim(const char *line)
{
    /* Files that were joined have one each. */
    if (g_str_has_prefix(line, BYTE_ORDER_MARK))
        line += strlen(BYTE_ORDER_MARK);
    line += strspn(line, " \t");

    size_t length = 0;
    for (size_t at = 0; line[at]; at++) {
        bool is_escape = line[at] == '\\' && line[at + 1];

        at += is_escape;
        if (is_escape || (line[at] != ' ' && line[at] != '\t'))
            length = at + 1;
    }
    return g_strndup(line, length);
}

GPtrArray *pattern_file_read(const char *path, GError **error)
{
    static const struct text_advice advice = {
        .if_unreadable = "write \\@ if a pattern starts with @",
        .if_not_utf8 = "write ? for each such byte",
    };
    g_autofree char *text = text_file_read(path, &advice, error);

    if (!text)
        return NULL;

    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) lines = g_strsplit(text, "\n", -1);
    for (GStrv line = lines; *line; line++) {
        g_autofree char *pattern = trim(*line);
        if (*pattern && *pattern != '#')
            g_ptr_array_add(patterns, g_steal_pointer(&pattern));
    }
    return patterns;
}
