#include "controlplane/catalog/hints.h"

#include "controlplane/store/key.h"

static void key_row(struct row *row, const struct hints *hints, const char *key)
{
    row_begin(row, hints->catalog->store, TABLE_HINTS);
    row_add_text(row, key);
}

/* Serials begin at 1. The counts are in the place of 0. */
static void bundle_row(struct row *row, const struct hints *hints, uint64_t serial)
{
    row_begin(row, hints->catalog->store, TABLE_BUNDLES);
    row_add_number(row, serial);
}

static void read_counts(void *context, struct decoder *value)
{
    struct hints *hints = context;

    hints->keys = decode_number(value);
    hints->next = decode_number(value);
}

static void put_counts(const struct hints *hints)
{
    uint8_t buffer[2 * CODEC_NUMBER_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    encode_number(&value, hints->keys);
    encode_number(&value, hints->next);
    bundle_row(&row, hints, 0);
    batch_put(hints->catalog->batch, &row, &value);
}

void hints_open(struct hints *hints, struct catalog *catalog)
{
    struct bundle first;
    struct row row;

    *hints = (struct hints){catalog, .next = 1, .untaken = 1};
    bundle_row(&row, hints, 0);
    catalog_read_row(catalog, &row, read_counts, hints);
    if (hints_peek(hints, &first)) {
        hints->untaken = first.serial;
        g_ptr_array_unref(first.keys);
    } else {
        hints->untaken = hints->next;
    }
}

/* 0 if it is in none. Reading may commit, so all reads come before the writes that go together. */
static uint64_t last_bundle_of(const struct hints *hints, const char *key)
{
    struct row row;

    key_row(&row, hints, key);
    return hints->keys > 0 ? catalog_read_number(hints->catalog, &row) : 0;
}

static void put_bundle(struct hints *hints, const struct bundle *bundle)
{
    size_t size = (size_t)2 * CODEC_NUMBER_MAX;
    struct row row;

    for (guint i = 0; i < bundle->keys->len; i++)
        size += strlen(bundle->keys->pdata[i]) + 1;

    g_autofree uint8_t *buffer = g_malloc(size);
    struct encoder value = encoder_over(buffer, size);

    encode_number(&value, bundle->hinted_at);
    encode_number(&value, bundle->is_doubted);
    for (guint i = 0; i < bundle->keys->len; i++) {
        encode_string(&value, bundle->keys->pdata[i]);
        key_row(&row, hints, bundle->keys->pdata[i]);
        catalog_put_number(hints->catalog, &row, bundle->serial);
    }
    bundle_row(&row, hints, bundle->serial);
    batch_put(hints->catalog->batch, &row, &value);
    put_counts(hints);
}

/* Queues one bundle of the keys from `index` on. Returns the index of the first that is left. */
static guint add_bundle(struct hints *hints, const GPtrArray *keys, guint index,
                        struct bundle bundle)
{
    uint64_t new_keys = 0;

    for (; index < keys->len && bundle.keys->len < BUNDLE_KEYS_MAX; index++) {
        if (index > 0 && key_compare_pointed(&keys->pdata[index - 1], &keys->pdata[index]) == 0)
            continue;

        uint64_t last = last_bundle_of(hints, keys->pdata[index]);

        new_keys += last == 0;
        if (last < hints->untaken || bundle.is_doubted)
            g_ptr_array_add(bundle.keys, keys->pdata[index]);
    }
    if (bundle.keys->len > 0) {
        bundle.serial = hints->next++;
        hints->keys += new_keys;
        put_bundle(hints, &bundle);
    }
    return index;
}

void hints_add(struct hints *hints, GPtrArray *keys, bool is_doubted, uint64_t hinted_at)
{
    g_ptr_array_sort(keys, key_compare_pointed);
    for (guint index = 0; index < keys->len;) {
        g_autoptr(GPtrArray) borrowed = g_ptr_array_new();

        index = add_bundle(hints, keys, index, (struct bundle){0, hinted_at, is_doubted, borrowed});
    }
}

static bool read_bundle(void *context, struct decoder *name, struct decoder *value)
{
    struct bundle *bundle = context;

    bundle->serial = row_decode_number(name);
    bundle->hinted_at = decode_number(value);
    bundle->is_doubted = decode_at_most(value, 1);
    bundle->keys = g_ptr_array_new_with_free_func(g_free);
    while (decoder_has_more(value))
        g_ptr_array_add(bundle->keys, g_strdup(decode_string(value, KEY_MAX)));
    return false;
}

bool hints_peek(const struct hints *hints, struct bundle *bundle)
{
    struct row row;

    *bundle = (struct bundle){0};
    bundle_row(&row, hints, hints->untaken);
    if (hints->untaken < hints->next)
        catalog_visit_rows(hints->catalog, &row, row.length - sizeof(hints->untaken), read_bundle,
                           bundle);
    return bundle->keys != NULL;
}

bool hints_take(struct hints *hints, struct bundle *bundle)
{
    bool found = hints_peek(hints, bundle);

    hints->untaken = found ? bundle->serial + 1 : hints->next;
    return found;
}

void hints_remove(struct hints *hints, const struct bundle *bundle)
{
    g_autoptr(GPtrArray) own = g_ptr_array_sized_new(bundle->keys->len);
    struct row row;

    for (guint i = 0; i < bundle->keys->len; i++) {
        if (last_bundle_of(hints, bundle->keys->pdata[i]) == bundle->serial)
            g_ptr_array_add(own, bundle->keys->pdata[i]);
    }
    for (guint i = 0; i < own->len; i++) {
        key_row(&row, hints, own->pdata[i]);
        batch_delete(hints->catalog->batch, &row);
    }
    hints->keys -= own->len;
    bundle_row(&row, hints, bundle->serial);
    batch_delete(hints->catalog->batch, &row);
    put_counts(hints);
}
