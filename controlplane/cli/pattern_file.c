#include "controlplane/cli/pattern_file.h"

#include "controlplane/base/control.h"
#include "controlplane/cli/failure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static bool read_all(const char *path, GString *content, GError **error)
{
    size_t limit = (size_t)CONTROL_REQUEST_MIB_MAX << 20;
    FILE *file = fopen(path, "re");
    char buffer[BUFSIZ];
    int cause = errno;

    if (file) {
        for (size_t got; content->len <= limit && (got = fread(buffer, 1, sizeof buffer, file));)
            g_string_append_len(content, buffer, (gssize)got);
        cause = ferror(file) ? errno : 0;
        fclose(file);
    }
    if (cause != 0)
        return fail(error, EXIT_FAILED,
                    "cannot read patterns from \"%s\": %s; write \\@ if a pattern starts with @",
                    path, strerror(cause));
    if (content->len > limit)
        return fail(error, EXIT_FAILED, "%s is larger than %d MiB; use fewer patterns", path,
                    CONTROL_REQUEST_MIB_MAX);
    return true;
}

/* Patterns in another encoding than the names would match nothing, in silence. */
static bool check_encoding(const char *path, const GString *content, GError **error)
{
    const char *end;
    unsigned line = 1;

    if (g_utf8_validate_len(content->str, content->len, &end))
        return true;
    if (g_str_has_prefix(content->str, "\xff\xfe") || g_str_has_prefix(content->str, "\xfe\xff"))
        return fail(error, EXIT_FAILED, "%s is UTF-16; save it as UTF-8", path);
    if (memchr(content->str, '\0', content->len))
        return fail(error, EXIT_FAILED,
                    "%s has NUL bytes, as UTF-16 does; save it as UTF-8, one pattern a line", path);
    for (const char *at = content->str; at < end; at++)
        line += *at == '\n';
    return fail(error, EXIT_FAILED,
                "line %u of %s is not UTF-8; save it as UTF-8, or write ? for each such byte", line,
                path);
}

/* Blanks at the ends go, but for one that a backslash keeps. */
static char *trim(const char *line)
{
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
    g_autoptr(GString) content = g_string_new(NULL);

    if (!read_all(path, content, error) || !check_encoding(path, content, error))
        return NULL;

    GPtrArray *patterns = g_ptr_array_new_with_free_func(g_free);
    g_auto(GStrv) lines = g_strsplit_set(content->str, "\r\n", -1);
    for (GStrv line = lines; *line; line++) {
        g_autofree char *pattern = trim(*line);
        if (*pattern && *pattern != '#')
            g_ptr_array_add(patterns, g_steal_pointer(&pattern));
    }
    return patterns;
}
