#include "controlplane/cluster/calls/key_sets.h"

#include "controlplane/base/text.h"
#include "controlplane/store/item.h"

json_t *key_ranges_to_json(const GArray *set)
{
    json_t *ranges = json_array();

    for (guint i = 0; i < set->len; i++) {
        const struct key_range *range = &g_array_index(set, struct key_range, i);
        g_autofree char *low = text_escape(range->low);
        g_autofree char *high = range->high ? text_escape(range->high) : NULL;

        json_array_append_new(ranges, json_pack("[ss?]", low, high));
    }
    return ranges;
}

static char *bound_from_json(const json_t *bound)
{
    g_autofree char *key = json_is_string(bound) ? text_unescape(json_string_value(bound)) : NULL;

    return key && strlen(key) <= KEY_MAX && g_utf8_validate(key, -1, NULL) ? g_steal_pointer(&key)
                                                                           : NULL;
}

GArray *key_ranges_from_json(const json_t *ranges)
{
    GArray *set = key_ranges_new();
    const json_t *bounds;

    for (size_t i = 0; (bounds = json_array_get(ranges, i)); i++) {
        const json_t *high = json_array_get(bounds, 1);
        struct key_range range = {bound_from_json(json_array_get(bounds, 0)),
                                  bound_from_json(high)};

        if (range.low && (range.high ? strcmp(range.low, range.high) < 0 : json_is_null(high)))
            key_ranges_add(set, &range);
        key_range_clear(&range);
    }
    return set;
}

char *key_ranges_describe(const GArray *set)
{
    const struct key_range *first = &g_array_index(set, struct key_range, 0);
    g_autofree char *low = text_escape(first->low);
    g_autofree char *high = first->high ? text_escape(first->high) : NULL;
    GString *words = g_string_new("the keys");

    if (*low)
        g_string_append_printf(words, " from \"%s\"", low);
    if (high)
        g_string_append_printf(words, " before \"%s\"", high);
    if (set->len > 1)
        g_string_append(words, " and others");
    return g_string_free(words, false);
}
