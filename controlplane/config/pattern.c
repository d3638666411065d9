#include "controlplane/config/pattern.h"

#include "controlplane/base/path.h"

#include <string.h>

struct pattern pattern_parse(const char *text)
{
    char *body = path_tidy(text);

    return (struct pattern){
        .body = body,
        .anchored = text[0] == '/' || g_str_has_prefix(text, "./") || strchr(body, '/'),
        .only_directories = g_str_has_suffix(text, "/"),
        .literal = !strpbrk(body, "*?[\\"),
    };
}

/* The length of one member of a bracket: a byte, an escaped byte or a class such as [:digit:]. */
static size_t member_length(const char *text)
{
    if (g_str_has_prefix(text, "[:")) {
        size_t name = strspn(text + 2, "abcdefghijklmnopqrstuvwxyz");
        if (g_str_has_prefix(text + 2 + name, ":]"))
            return name + 4;
    }
    return text[0] == '\\' && text[1] ? 2 : 1;
}

size_t pattern_bracket_length(const char *text)
{
    size_t at = text[1] == '!' || text[1] == '^' ? 2 : 1;

    if (text[at] == ']')
        at++;
    while (text[at] && text[at] != ']')
        at += member_length(text + at);
    return text[at] ? at + 1 : 0;
}

static const char *bracket_fault(const char *text, size_t length)
{
    if (length == 0)
        return "has a [ that is not closed; write \\[ for the character itself";
    if (g_utf8_validate_len(text, length, NULL) &&
        (size_t)g_utf8_strlen(text, (gssize)length) != length)
        return "has a letter of several bytes in [ ], which matches one byte; "
               "write a pattern for each letter";
    return NULL;
}

static const char *wildcard_fault(const char *body)
{
    while (*body) {
        size_t length = 1;

        if (*body == '\\') {
            if (!body[1])
                return "ends in a backslash; write \\\\ for the character itself";
            length = 2;
        } else if (*body == '[') {
            length = pattern_bracket_length(body);
            const char *fault = bracket_fault(body, length);
            if (fault)
                return fault;
        }
        body += length;
    }
    return NULL;
}

const char *pattern_fault(const char *text)
{
    g_autofree char *body = path_tidy(text);

    if (!*body)
        return "names nothing; write * to match everything";
    if (path_climbs(body))
        return "has .. in it; write the path from the store's root";
    /* Rules copied from gitignore or rsync would otherwise match nothing, in silence. */
    if (text[0] == '!')
        return "starts with !, but patterns cannot be negated; write \\! for the character itself";
    if (g_str_has_prefix(text, "+ ") || g_str_has_prefix(text, "- "))
        return "looks like an rsync rule; leave the sign out, or put a backslash before it";
    return wildcard_fault(body);
}
