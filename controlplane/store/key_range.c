#include "controlplane/store/key_range.h"

#include <string.h>

/* NULL, the end, is above every key. */
static int compare_bounds(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : (a == NULL) - (b == NULL);
}

static char *lesser(char *a, char *b)
{
    return compare_bounds(a, b) < 0 ? a : b;
}

static char *greater(char *a, char *b)
{
    return compare_bounds(a, b) > 0 ? a : b;
}

bool key_range_has(const struct key_range *range, const char *key)
{
    return strcmp(range->low, key) <= 0 && compare_bounds(key, range->high) < 0;
}

bool key_range_equal(const struct key_range *a, const struct key_range *b)
{
    return strcmp(a->low, b->low) == 0 && compare_bounds(a->high, b->high) == 0;
}

struct key_range key_range_copy(const struct key_range *range)
{
    return (struct key_range){g_strdup(range->low), g_strdup(range->high)};
}

void key_range_clear(struct key_range *range)
{
    g_clear_pointer(&range->low, g_free);
    g_clear_pointer(&range->high, g_free);
}

static void clear_member(void *range)
{
    key_range_clear(range);
}

GArray *key_ranges_new(void)
{
    GArray *set = g_array_new(false, false, sizeof(struct key_range));

    g_array_set_clear_func(set, clear_member);
    return set;
}

GArray *key_ranges_all(void)
{
    GArray *set = key_ranges_new();

    key_ranges_add(set, &(struct key_range){"", NULL});
    return set;
}

static const struct key_range *member(const GArray *set, guint index)
{
    return &g_array_index(set, struct key_range, index);
}

/* The index of the first member whose `high` is not below `key`. */
static guint first_reaching(const GArray *set, const char *key)
{
    guint low = 0;

    for (guint high = set->len; low < high;) {
        guint middle = low + (high - low) / 2;

        if (compare_bounds(member(set, middle)->high, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Puts in a copy, unless it is empty. Returns how many it put in. */
static guint insert(GArray *set, guint index, struct key_range range)
{
    if (compare_bounds(range.low, range.high) >= 0)
        return 0;
    range = key_range_copy(&range);
    g_array_insert_val(set, index, range);
    return 1;
}

/* Finds the members that overlap or touch `range`. Returns what they and it span, borrowed. */
static struct key_range find_neighbours(const GArray *set, const struct key_range *range,
                                        guint *first, guint *count)
{
    struct key_range span = *range;

    *first = first_reaching(set, range->low);
    for (*count = 0; *first + *count < set->len; ++*count) {
        const struct key_range *next = member(set, *first + *count);

        if (compare_bounds(next->low, range->high) > 0)
            break;
        span = (struct key_range){lesser(span.low, next->low), greater(span.high, next->high)};
    }
    return span;
}

void key_ranges_add(GArray *set, const struct key_range *range)
{
    guint first;
    guint count;
    struct key_range span = find_neighbours(set, range, &first, &count);

    first += insert(set, first, span);
    g_array_remove_range(set, first, count);
}

void key_ranges_remove(GArray *set, const struct key_range *range)
{
    guint first;
    guint count;

    if (compare_bounds(range->low, range->high) >= 0)
        return;

    struct key_range gone = key_range_copy(range);
    struct key_range span = find_neighbours(set, &gone, &first, &count);

    first += insert(set, first, (struct key_range){span.low, gone.low});
    first += insert(set, first, (struct key_range){gone.high, span.high});
    g_array_remove_range(set, first, count);
    key_range_clear(&gone);
}

bool key_ranges_have(const GArray *set, const char *key)
{
    guint index = first_reaching(set, key);

    return index < set->len && key_range_has(member(set, index), key);
}

GArray *key_ranges_copy(const GArray *set)
{
    return key_ranges_common(set, set);
}

GArray *key_ranges_common(const GArray *a, const GArray *b)
{
    GArray *common = key_ranges_new();

    for (guint i = 0, k = 0; i < a->len && k < b->len;) {
        const struct key_range *one = member(a, i);
        const struct key_range *other = member(b, k);

        insert(common, common->len,
               (struct key_range){greater(one->low, other->low), lesser(one->high, other->high)});
        if (compare_bounds(one->high, other->high) < 0)
            i++;
        else
            k++;
    }
    return common;
}
