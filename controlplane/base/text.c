#include "controlplane/base/text.h"

#include <stdbool.h>
#include <string.h>

static bool is_visible(gunichar character)
{
    switch (g_unichar_type(character)) {
    case G_UNICODE_CONTROL:
    case G_UNICODE_FORMAT:
    case G_UNICODE_LINE_SEPARATOR:
    case G_UNICODE_PARAGRAPH_SEPARATOR:
        return false;
    default:
        return true;
    }
}

/* The length of the character at `bytes` if it may be shown as it is, else 0. */
static size_t visible_length(const char *bytes)
{
    gunichar character = g_utf8_get_char_validated(bytes, -1);

    if (!g_unichar_validate(character) || !is_visible(character))
        return 0;
    return (size_t)g_unichar_to_utf8(character, NULL);
}

/* Most text is all ASCII, and needs no look at Unicode's tables. */
static size_t plain_length(const char *bytes)
{
    size_t length = 0;

    while (g_ascii_isprint(bytes[length]) && bytes[length] != '\\')
        length++;
    return length;
}

static char *escape(const char *bytes, const char *backslash)
{
    GString *text = g_string_sized_new(strlen(bytes));

    while (*bytes) {
        size_t plain = plain_length(bytes);
        size_t length = plain > 0 ? plain : visible_length(bytes);

        if (*bytes == '\\')
            g_string_append(text, backslash);
        else if (*bytes == '\n')
            g_string_append(text, "\\n");
        else if (length == 0)
            g_string_append_printf(text, "\\x%02x", (unsigned char)*bytes);
        else
            g_string_append_len(text, bytes, (gssize)length);
        bytes += MAX(length, 1);
    }
    return g_string_free(text, FALSE);
}

char *text_escape(const char *bytes)
{
    return escape(bytes, "\\\\");
}

char *text_printable(const char *bytes)
{
    return escape(bytes, "\\");
}

/* The byte that the escape at `text` stands for, or 0 if it is none. */
static int escaped_byte(const char *text)
{
    if (text[1] == '\\')
        return '\\';
    if (text[1] == 'n')
        return '\n';
    if (text[1] == 'x' && g_ascii_isxdigit(text[2]) && g_ascii_isxdigit(text[3]))
        return g_ascii_xdigit_value(text[2]) * 16 + g_ascii_xdigit_value(text[3]);
    return 0;
}

char *text_unescape(const char *text)
{
    GString *bytes = g_string_sized_new(strlen(text));

    while (*text) {
        if (*text != '\\') {
            g_string_append_c(bytes, *text++);
            continue;
        }
        int byte = escaped_byte(text);
        if (byte == 0) {
            g_string_free(bytes, TRUE);
            return NULL;
        }
        g_string_append_c(bytes, (char)byte);
        text += text[1] == 'x' ? 4 : 2;
    }
    return g_string_free(bytes, FALSE);
}
