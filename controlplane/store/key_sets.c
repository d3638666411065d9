#include "controlplane/store/key_sets.h"

#include <string.h>

#define LAST_CHARACTER "\U0010FFFF"

enum {
    PLAIN_LENGTH_MAX = 200
};

void key_sets_unite(GArray *set, const GArray *other)
{
    for (guint i = 0; i < other->len; i++)
        key_ranges_add(set, key_set_range(other, i));
}

void key_sets_subtract(GArray *set, const GArray *other)
{
    for (guint i = 0; i < other->len; i++)
        key_ranges_remove(set, key_set_range(other, i));
}

bool key_sets_overlap(const GArray *a, const GArray *b)
{
    g_autoptr(GArray) common = key_ranges_common(a, b);

    return common->len > 0;
}

bool key_set_covers(const GArray *set, const GArray *part)
{
    g_autoptr(GArray) rest = key_ranges_new();

    key_sets_unite(rest, part);
    key_sets_subtract(rest, set);
    return rest->len == 0;
}

GArray *key_set_of(const struct key_range *range)
{
    GArray *set = key_ranges_new();

    key_ranges_add(set, range);
    return set;
}

/* Of letters and digits, with single separators between them. */
static size_t plain_length(const char *key)
{
    const char *end = key;

    for (bool may_part = false; *end && end - key < PLAIN_LENGTH_MAX; end = g_utf8_next_char(end)) {
        gunichar character = g_utf8_get_char_validated(end, -1);
        bool is_letter = g_unichar_validate(character) && g_unichar_isalnum(character);

        if (!is_letter && !(may_part && strchr("/._-= ", *end)))
            break;
        may_part = is_letter;
    }
    return (size_t)(end - key);
}

GArray *key_set_around(const char *key)
{
    g_autofree char *low = g_strndup(key, plain_length(key));
    g_autofree char *high = g_strconcat(low, LAST_CHARACTER, NULL);

    return key_set_of(&(struct key_range){low, strcmp(key, high) < 0 ? high : NULL});
}
