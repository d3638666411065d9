#include "controlplane/catalog/tenures.h"

enum {
    STORED_MARKS = TENURE_SCANNED | TENURE_STOCKED
};

static void clear_tenure(void *tenure)
{
    key_range_clear(&((struct tenure *)tenure)->lease.keys);
}

GArray *tenures_new(void)
{
    GArray *tenures = g_array_new(false, false, sizeof(struct tenure));

    g_array_set_clear_func(tenures, clear_tenure);
    return tenures;
}

/* The index of the first that ends after `key`. */
static guint first_beyond(const GArray *tenures, const char *key)
{
    guint low = 0;

    for (guint high = tenures->len; low < high;) {
        guint middle = low + (high - low) / 2;
        const char *end = tenure_at(tenures, middle)->lease.keys.high;

        if (end && strcmp(end, key) <= 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct tenure *tenures_find(const GArray *tenures, const char *key)
{
    guint index = first_beyond(tenures, key);

    if (index == tenures->len || !key_range_has(&tenure_at(tenures, index)->lease.keys, key))
        return NULL;
    return tenure_at(tenures, index);
}

GArray *tenures_keys(const GArray *tenures, unsigned with, unsigned without)
{
    GArray *keys = key_ranges_new();

    for (guint i = 0; i < tenures->len; i++) {
        const struct tenure *tenure = tenure_at(tenures, i);

        if ((tenure->marks & (with | without)) == with)
            key_ranges_add(keys, &tenure->lease.keys);
    }
    return keys;
}

static void insert_copy(GArray *tenures, guint index, struct tenure tenure)
{
    tenure.lease.keys = key_range_copy(&tenure.lease.keys);
    g_array_insert_val(tenures, index, tenure);
}

/* Makes two of a tenure that has `bound` inside it. Returns the index of the first from there on.
 */
static guint divide_at(GArray *tenures, const char *bound)
{
    guint index = bound ? first_beyond(tenures, bound) : tenures->len;

    if (index == tenures->len || strcmp(tenure_at(tenures, index)->lease.keys.low, bound) >= 0)
        return index;

    struct tenure upper = *tenure_at(tenures, index);

    upper.lease.keys.low = g_strdup(bound);
    tenure_at(tenures, index)->lease.keys.high = g_strdup(bound);
    g_array_insert_val(tenures, index + 1, upper);
    return index + 1;
}

GArray *tenures_cut(GArray *tenures, const struct key_range *keys)
{
    GArray *cut = tenures_new();
    guint first = divide_at(tenures, keys->low);
    guint end = divide_at(tenures, keys->high);

    for (guint i = first; i < end; i++)
        insert_copy(cut, cut->len, *tenure_at(tenures, i));
    g_array_remove_range(tenures, first, cut->len);
    return cut;
}

static void join_to_previous(GArray *tenures, guint index)
{
    if (index == 0 || index >= tenures->len)
        return;

    struct tenure *lower = tenure_at(tenures, index - 1);
    struct tenure *upper = tenure_at(tenures, index);

    if (lower->marks != upper->marks || lower->lease.epoch != upper->lease.epoch ||
        lower->lease.since != upper->lease.since ||
        strcmp(lower->lease.keys.high, upper->lease.keys.low) != 0)
        return;
    g_free(lower->lease.keys.high);
    lower->lease.keys.high = g_steal_pointer(&upper->lease.keys.high);
    g_array_remove_index(tenures, index);
}

void tenures_put(GArray *tenures, const struct tenure *tenure)
{
    g_array_unref(tenures_cut(tenures, &tenure->lease.keys));

    guint index = first_beyond(tenures, tenure->lease.keys.low);

    insert_copy(tenures, index, *tenure);
    join_to_previous(tenures, index + 1);
    join_to_previous(tenures, index);
}

static bool read_tenure(void *tenures, struct decoder *name, struct decoder *value)
{
    char low[KEY_MAX + 1];
    struct tenure tenure = {.lease.keys.low = low};

    catalog_decode_key(name, low);
    tenure.lease.epoch = decode_number(value);
    tenure.lease.since = decode_number(value);
    tenure.marks = (unsigned)decode_at_most(value, STORED_MARKS) | TENURE_DORMANT;

    const char *high = decode_string(value, KEY_MAX);

    if (value->failed)
        return false;
    tenure.lease.keys.high = *high ? (char *)high : NULL;
    tenures_put(tenures, &tenure);
    return true;
}

GArray *tenures_load(struct catalog *catalog)
{
    GArray *tenures = tenures_new();
    struct row row;

    row_begin(&row, catalog->store, TABLE_TENURES);
    catalog_visit_rows(catalog, &row, row.length, read_tenure, tenures);
    return tenures;
}

static void put_tenure(struct catalog *catalog, const struct tenure *tenure)
{
    uint8_t buffer[3 * CODEC_NUMBER_MAX + KEY_MAX + 1];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    encode_number(&value, tenure->lease.epoch);
    encode_number(&value, tenure->lease.since);
    encode_number(&value, tenure->marks & STORED_MARKS);
    encode_string(&value, tenure->lease.keys.high ? tenure->lease.keys.high : "");
    row_begin(&row, catalog->store, TABLE_TENURES);
    row_add_text(&row, tenure->lease.keys.low);
    batch_put(catalog->batch, &row, &value);
}

/* A crash midway leaves too few, and what has no tenure is only forgotten and scanned again. */
void tenures_save(struct catalog *catalog, const GArray *tenures)
{
    struct row row;

    row_begin(&row, catalog->store, TABLE_TENURES);
    catalog_delete_rows(catalog, &row);
    for (guint i = 0; i < tenures->len; i++)
        put_tenure(catalog, tenure_at(tenures, i));
}
