#include "controlplane/verify/scope.h"

static const struct key_range *range_at(const GArray *set, guint index)
{
    return &g_array_index(set, struct key_range, index);
}

/* The rows are low and high bounds in turn. An empty high one is the end. */
struct sheet *scope_to_sheet(const GArray *keys)
{
    struct sheet *sheet = sheet_new(SHEET_BOUNDS, 0, 0);
    bool is_last = keys->len == 0;

    for (guint i = 0; !is_last; i++) {
        sheet_add(sheet, range_at(keys, i)->low, (struct item){0}, 0);
        is_last = i + 1 == keys->len || sheet->count + 1 == SHEET_ROWS ||
                  sheet->key_bytes + 2 * KEY_MAX >= SHEET_KEY_BYTES;

        const char *high = range_at(keys, is_last ? keys->len - 1 : i)->high;
        sheet_add(sheet, high ? high : "", (struct item){0}, 0);
    }
    return sheet;
}

GArray *scope_from_sheet(const struct sheet *sheet)
{
    GArray *keys = key_ranges_new();

    for (size_t i = 0; i + 1 < sheet->count; i += 2) {
        const char *low = sheet->keys[i].key;
        const char *high = sheet->keys[i + 1].key;

        if ((!*high || strcmp(low, high) < 0) && g_utf8_validate(low, -1, NULL) &&
            g_utf8_validate(high, -1, NULL))
            key_ranges_add(keys, &(struct key_range){(char *)low, *high ? (char *)high : NULL});
    }
    return keys;
}

static bool are_equal(const GArray *a, const GArray *b)
{
    for (guint i = 0; i < a->len && i < b->len; i++)
        if (!key_range_equal(range_at(a, i), range_at(b, i)))
            return false;
    return a->len == b->len;
}

bool scope_is_within(const GArray *keys, const GArray *set)
{
    g_autoptr(GArray) common = key_ranges_common(keys, set);

    return are_equal(common, keys);
}

/* '0' follows '/'. */
static enum scope_claim claim_directory(const GArray *keys, const char *name)
{
    g_autofree char *low = g_strconcat(name, "/", NULL);
    g_autofree char *high = g_strconcat(name, "0", NULL);
    g_autoptr(GArray) beneath = key_ranges_new();

    key_ranges_add(beneath, &(struct key_range){low, high});

    g_autoptr(GArray) common = key_ranges_common(beneath, keys);
    if (common->len == 0)
        return SCOPE_OUTSIDE;
    return are_equal(common, beneath) ? SCOPE_INSIDE : SCOPE_SHARED;
}

enum scope_claim scope_claim(const GArray *keys, const struct store_lookup *row, const char *key)
{
    if (!keys)
        return SCOPE_INSIDE;
    if (row->item.type == ITEM_DIRECTORY)
        return claim_directory(keys, row->key);
    return key_ranges_have(keys, *key ? key : row->key) ? SCOPE_INSIDE : SCOPE_OUTSIDE;
}
