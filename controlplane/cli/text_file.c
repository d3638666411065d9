#include "controlplane/cli/text_file.h"

#include "controlplane/base/control.h"
#include "controlplane/cli/failure.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static bool read_all(const char *path, const char *advice, GString *content, GError **error)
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
        return fail(error, EXIT_FAILED, "cannot read \"%s\": %s; %s", path, strerror(cause),
                    advice);
    if (content->len > limit)
        return fail(error, EXIT_FAILED, "%s is larger than %d MiB; use fewer patterns", path,
                    CONTROL_REQUEST_MIB_MAX);
    return true;
}

/* Which PowerShell writes. Without its mark it is not guessed at. */
static void convert_utf16(GString *content)
{
    if (!g_str_has_prefix(content->str, "\xff\xfe") && !g_str_has_prefix(content->str, "\xfe\xff"))
        return;

    gsize length;
    g_autofree char *text =
        g_convert(content->str, (gssize)content->len, "UTF-8", "UTF-16", NULL, &length, NULL);
    if (text)
        g_string_append_len(g_string_truncate(content, 0), text, (gssize)length);
}

static void unify_line_ends(GString *content)
{
    size_t length = 0;

    for (size_t at = 0; at < content->len; at++) {
        if (content->str[at] != '\r')
            content->str[length++] = content->str[at];
        else if (content->str[at + 1] != '\n')
            content->str[length++] = '\n';
    }
    g_string_truncate(content, length);
}

unsigned text_line_at(const char *text, size_t offset)
{
    unsigned line = 1;

    for (size_t at = 0; at < offset && text[at]; at++)
        line += text[at] == '\n';
    return line;
}

/* Patterns in another encoding than the names would match nothing, in silence. */
static bool check_encoding(const char *path, const char *advice, const GString *content,
                           GError **error)
{
    const char *end;

    if (g_utf8_validate_len(content->str, content->len, &end))
        return true;
    if (memchr(content->str, '\0', content->len))
        return fail(error, EXIT_FAILED, "%s has NUL bytes, as UTF-16 does; save it as UTF-8", path);
    return fail(error, EXIT_FAILED, "line %u of %s is not UTF-8; save it as UTF-8, or %s",
                text_line_at(content->str, end - content->str), path, advice);
}

char *text_file_read(const char *path, const struct text_advice *advice, GError **error)
{
    g_autoptr(GString) content = g_string_new(NULL);

    if (!read_all(path, advice->if_unreadable, content, error))
        return NULL;
    convert_utf16(content);
    unify_line_ends(content);
    return check_encoding(path, advice->if_not_utf8, content, error)
               ? g_string_free(g_steal_pointer(&content), FALSE)
               : NULL;
}
