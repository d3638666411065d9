/*
 * A page's keys share a beginning, and the keys beyond it differ from them somewhere in that. So a
 * candidate is a part of the beginning followed by a later character of the kind that the page's
 * keys vary in. Those that hit nothing narrow the range, and the next guesses are better.
 */
#include "controlplane/store/s3/split.h"

enum {
    ASCII = 128,
    PAGES_LEAST = 4, /* between a page and a split */
};

static size_t shared_length(const char *a, const char *b)
{
    size_t length = 0;

    while (a[length] && a[length] == b[length])
        length++;
    return length;
}

/* Of the half of the page that shares more: the other may straddle a step from 0999 to 1000. */
static size_t varying_position(const struct listing *page, unsigned *span)
{
    const char *first = listing_entry(page, 0)->key;
    const char *middle = listing_entry(page, page->entries->len / 2)->key;
    const char *last = listing_entry(page, page->entries->len - 1)->key;
    size_t position = MAX(shared_length(first, middle), shared_length(middle, last));
    bool seen[UINT8_MAX + 1] = {0};

    *span = 0;
    for (guint i = 0; i < page->entries->len; i++) {
        const char *key = listing_entry(page, i)->key;
        uint8_t byte = strnlen(key, position) == position ? key[position] : 0;

        *span += !seen[byte];
        seen[byte] = true;
    }
    return position;
}

/* The letters and digits that neighbouring keys have where they part. */
static unsigned find_alphabet(const struct listing *page, bool alphabet[ASCII])
{
    unsigned size = 0;

    for (guint i = 1; i < page->entries->len; i++) {
        const char *key = listing_entry(page, i)->key;
        char parting = key[shared_length(listing_entry(page, i - 1)->key, key)];

        if (g_ascii_isalnum(parting) && !alphabet[(size_t)parting]) {
            alphabet[(size_t)parting] = true;
            size++;
        }
    }
    return size;
}

struct candidate {
    uint32_t length; /* of what it keeps of the page's last key */
    gunichar next;
};

/* No dot and no slash, which would make a name that servers refuse or fold. */
static gunichar successor(gunichar character)
{
    return character == '-' || character == '.' ? '0' : character + 1;
}

static void add_candidates(GArray *candidates, const char *last, size_t length,
                           const bool alphabet[ASCII], unsigned skipped)
{
    gunichar character = g_utf8_get_char(last + length);
    struct candidate candidate = {length, successor(character)};

    if (character >= ASCII || !alphabet[character]) {
        if (skipped == 0 && g_unichar_isgraph(candidate.next))
            g_array_append_val(candidates, candidate);
        return;
    }
    for (; candidate.next < ASCII; candidate.next++) {
        if (alphabet[candidate.next] && skipped > 0)
            skipped--;
        else if (alphabet[candidate.next])
            g_array_append_val(candidates, candidate);
    }
}

static bool is_before(const struct candidate *candidate, const char *last, const char *upper)
{
    return !upper || strncmp(last, upper, candidate->length) != 0 ||
           candidate->next < g_utf8_get_char(upper + candidate->length);
}

/* In ascending order. */
static GArray *list_candidates(const struct listing *page, const char *last, const char *upper)
{
    GArray *candidates = g_array_new(false, false, sizeof(struct candidate));
    bool alphabet[ASCII] = {0};
    unsigned span;
    size_t varying = varying_position(page, &span);
    unsigned radix = find_alphabet(page, alphabet);
    size_t fixed = upper ? shared_length(last, upper) : 0;
    /* How many steps at a position would still be too near. */
    unsigned skipped = span * PAGES_LEAST;

    for (size_t length = MIN(varying + 1, strlen(last)); length-- > 0;) {
        if (((uint8_t)last[length] & 0xc0) == 0x80)
            continue;
        add_candidates(candidates, last, length, alphabet, skipped);
        if (length <= fixed)
            break;
        if (g_ascii_isalnum(last[length]) || (uint8_t)last[length] >= ASCII)
            skipped /= MAX(radix, 2);
    }
    while (
        candidates->len > 0 &&
        !is_before(&g_array_index(candidates, struct candidate, candidates->len - 1), last, upper))
        g_array_set_size(candidates, candidates->len - 1);
    return candidates;
}

GPtrArray *split_points(const struct listing *page, const char *upper, size_t most)
{
    GPtrArray *points = g_ptr_array_new_with_free_func(g_free);
    const char *last = page->entries->len ? listing_entry(page, page->entries->len - 1)->key : "";

    if (!*last || !g_utf8_validate(last, -1, NULL) || (upper && strcmp(last, upper) >= 0))
        return points;

    g_autoptr(GArray) candidates = list_candidates(page, last, upper);
    size_t count = MIN(most, candidates->len);

    for (size_t i = 1; i <= count; i++) {
        const struct candidate *candidate =
            &g_array_index(candidates, struct candidate, i * candidates->len / (count + 1));
        GString *point = g_string_new_len(last, candidate->length);

        g_ptr_array_add(points,
                        g_string_free(g_string_append_unichar(point, candidate->next), false));
    }
    return points;
}
