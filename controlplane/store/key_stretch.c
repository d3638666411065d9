#include "controlplane/store/key_stretch.h"

#include "controlplane/store/key.h"

#include <stdint.h>
#include <string.h>

#define LOWEST "\x01"
#define SECOND_LOWEST "\x02"
#define AFTER_SLASH "0"

enum {
    BEFORE_SURROGATES = 0xd7ff,
    AFTER_SURROGATES = 0xe000,
};

static bool is_below_slash(char character)
{
    return character != '\0' && (uint8_t)character < '/';
}

/* Servers that keep folders have no other, and some refuse to be asked for one. */
static bool can_be_folder(const char *name, size_t length)
{
    size_t dots = 0;

    while (dots < length && name[length - 1 - dots] == '.')
        dots++;
    return dots > 2 || (dots < length && name[length - 1 - dots] != '/');
}

static void add_cut(GPtrArray *cuts, const char *bound, size_t length, const char *ending)
{
    g_ptr_array_add(cuts, g_strdup_printf("%.*s%s", (int)length, bound, ending));
}

/* From `a-b` on are the keys of `a/`, which may be listed before it. */
static void cut_above(GPtrArray *cuts, const char *low)
{
    for (size_t i = 0; low[i] != '\0'; i++) {
        bool is_last = low[i + 1] == '\0';

        if (is_last && low[i] == LOWEST[0])
            add_cut(cuts, low, i, SECOND_LOWEST);
        if ((is_below_slash(low[i]) || (is_last && low[i] == '/')) && can_be_folder(low, i)) {
            add_cut(cuts, low, i, "/");
            add_cut(cuts, low, i, AFTER_SLASH);
        }
    }
}

/* Below `a/x` is `a-b`, which may be listed after it. */
static void cut_below(GPtrArray *cuts, const char *high)
{
    for (size_t i = 0; high && high[i] != '\0'; i++) {
        if (high[i] == '/' && can_be_folder(high, i)) {
            add_cut(cuts, high, i, LOWEST);
            add_cut(cuts, high, i, SECOND_LOWEST);
            add_cut(cuts, high, i, "/");
        }
    }
}

static void add_stretch(GArray *stretches, struct key_range stretch)
{
    stretch = key_range_copy(&stretch);
    g_array_append_val(stretches, stretch);
}

GArray *key_stretches(const struct key_range *range)
{
    g_autoptr(GPtrArray) cuts = g_ptr_array_new_with_free_func(g_free);
    GArray *stretches = key_ranges_new();
    char *low = range->low;

    cut_above(cuts, range->low);
    cut_below(cuts, range->high);
    g_ptr_array_sort(cuts, key_compare_pointed);
    for (guint i = 0; i < cuts->len; i++) {
        if (strcmp(cuts->pdata[i], low) > 0 && key_range_has(range, cuts->pdata[i])) {
            add_stretch(stretches, (struct key_range){low, cuts->pdata[i]});
            low = cuts->pdata[i];
        }
    }
    add_stretch(stretches, (struct key_range){low, range->high});
    return stretches;
}

/* Does it lie between a folder that `key` is in, and that folder's bare name? */
static bool is_beside_folder_of(const struct key_range *stretch, const char *key)
{
    size_t shared = 0;

    while (key[shared] != '\0' && key[shared] == stretch->low[shared])
        shared++;
    return key[shared] == '/' && is_below_slash(stretch->low[shared]) && can_be_folder(key, shared);
}

GArray *key_stretches_behind(const struct key_range *range)
{
    GArray *stretches = key_stretches(range);

    for (guint i = stretches->len; i-- > 0;) {
        if (!range->high ||
            !is_beside_folder_of(&g_array_index(stretches, struct key_range, i), range->high))
            g_array_remove_index(stretches, i);
    }
    return stretches;
}

bool key_stretch_is_prefixed(const struct key_range *stretch)
{
    size_t length = strlen(stretch->low);

    return length == 0 || g_str_has_suffix(stretch->low, LOWEST) ||
           (g_str_has_suffix(stretch->low, "/") && can_be_folder(stretch->low, length - 1));
}

/* Close below its `low`, so that little is listed in vain. */
char *key_stretch_after(const struct key_range *stretch)
{
    const char *low = stretch->low;
    const char *end;

    if (!g_utf8_validate(low, -1, &end))
        return end > low ? g_strndup(low, (size_t)(end - low)) : NULL;

    const char *last = g_utf8_prev_char(end);
    gunichar character = g_utf8_get_char(last);
    GString *name = g_string_new_len(low, last - low);

    character = character == AFTER_SURROGATES ? BEFORE_SURROGATES : character - 1;
    if (character == '/' && !can_be_folder(low, name->len))
        character--;
    g_string_append_unichar(name, character);
    g_string_append_c(name, '~');
    return g_string_free(name, false);
}

bool key_stretch_is_passed(const struct key_range *stretch, const char *key)
{
    const char *high = stretch->high;
    size_t shared = 0;

    if (!high || strcmp(key, high) < 0)
        return false;
    while (key[shared] != '\0' && key[shared] == high[shared])
        shared++;
    /* After `a/x` may come `a-b`, unless the stretch ends before all such, or began among them. */
    return key[shared] != '/' || !is_below_slash(high[shared]) ||
           strcmp(high + shared, LOWEST) == 0 || is_beside_folder_of(stretch, key);
}

bool key_may_follow(const char *key, const char *next)
{
    size_t shared = 0;

    while (key[shared] != '\0' && key[shared] == next[shared])
        shared++;
    return strcmp(key, next) <= 0 || (key[shared] == '/' && (uint8_t)next[shared] < '/');
}
