/*
 * A page's keys share a beginning, and the keys beyond it differ from them somewhere in that. So a
 * candidate is a part of the beginning followed by a later character of the kind that the page's
 * keys vary in. Those that hit nothing narrow the range, and the next guesses are better.
 */
#include "controlplane/store/s3/split.h"

enum {
    PAGES_LEAST = 4 /* between a page and a split */
};

/* How a page's keys vary. */
struct variety {
    size_t position;  /* the first at which many do */
    unsigned steps;   /* that they take there */
    GArray *alphabet; /* of gunichar, sorted: the letters and digits in which neighbours part */
};

struct candidate {
    uint32_t length; /* of what it keeps of the page's last key */
    gunichar next;
};

static bool is_inside_character(char byte)
{
    return ((uint8_t)byte & 0xc0) == 0x80;
}

/* In whole characters. */
static size_t shared_length(const char *a, const char *b)
{
    size_t length = 0;

    while (a[length] && a[length] == b[length])
        length++;
    while (length > 0 && is_inside_character(b[length]))
        length--;
    return length;
}

static int compare_characters(const void *left, const void *right)
{
    return (int)*(const gunichar *)left - (int)*(const gunichar *)right;
}

static struct variety variety_of(const struct listing *page)
{
    const char *middle = listing_entry(page, page->entries->len / 2)->key;
    size_t in_first_half = shared_length(listing_entry(page, 0)->key, middle);
    size_t in_second_half = shared_length(middle, listing_last_key(page));
    /* One half may straddle a step such as that from 0999 to 1000. */
    struct variety variety = {MAX(in_first_half, in_second_half), 1,
                              g_array_new(false, false, sizeof(gunichar))};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);

    for (guint i = 1; i < page->entries->len; i++) {
        const char *key = listing_entry(page, i)->key;
        size_t position = shared_length(listing_entry(page, i - 1)->key, key);
        gunichar parting = g_utf8_get_char_validated(key + position, -1);

        variety.steps += position <= variety.position;
        if (g_unichar_isalnum(parting) && g_hash_table_add(seen, GUINT_TO_POINTER(parting)))
            g_array_append_val(variety.alphabet, parting);
    }
    g_array_sort(variety.alphabet, compare_characters);
    return variety;
}

/* `skipped` steps at this position would still be too near. */
static void add_candidates(GArray *candidates, const char *last, size_t length, GArray *alphabet,
                           unsigned skipped)
{
    gunichar character = g_utf8_get_char(last + length);
    /* No dot and no slash, which would make a name that servers refuse or fold. */
    struct candidate candidate = {length,
                                  character == '-' || character == '.' ? '0' : character + 1};
    guint place;

    if (!g_array_binary_search(alphabet, &character, compare_characters, &place)) {
        if (skipped == 0 && g_unichar_isgraph(candidate.next))
            g_array_append_val(candidates, candidate);
        return;
    }
    for (place += 1 + skipped; place < alphabet->len; place++) {
        candidate.next = g_array_index(alphabet, gunichar, place);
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
    struct variety variety = variety_of(page);
    size_t fixed = upper ? shared_length(last, upper) : 0;
    unsigned skipped = variety.steps * PAGES_LEAST;

    for (size_t length = MIN(variety.position + 1, strlen(last)); length-- > fixed;) {
        if (is_inside_character(last[length]))
            continue;
        add_candidates(candidates, last, length, variety.alphabet, skipped);
        if (g_unichar_isalnum(g_utf8_get_char(last + length)))
            skipped /= MAX(variety.alphabet->len, 2);
    }
    while (
        candidates->len > 0 &&
        !is_before(&g_array_index(candidates, struct candidate, candidates->len - 1), last, upper))
        g_array_set_size(candidates, candidates->len - 1);
    g_array_unref(variety.alphabet);
    return candidates;
}

GPtrArray *split_points(const struct listing *page, const char *upper, size_t most)
{
    GPtrArray *points = g_ptr_array_new_with_free_func(g_free);
    const char *last = listing_last_key(page);

    if (!*last || !g_utf8_validate(last, -1, NULL) || (upper && strcmp(last, upper) >= 0))
        return points;

    g_autoptr(GArray) candidates = list_candidates(page, last, upper);
    size_t count = MIN(most, candidates->len);

    for (size_t i = 1; i <= count; i++) {
        const struct candidate *candidate =
            &g_array_index(candidates, struct candidate, i * candidates->len / (count + 1));
        GString *point = g_string_new_len(last, candidate->length);

        g_string_append_unichar(point, candidate->next);
        g_ptr_array_add(points, g_string_free(point, false));
    }
    return points;
}
