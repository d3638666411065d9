/* Going through many keys of a catalog, a page at a time. */
#include "controlplane/catalog/catalog.h"
#include "controlplane/catalog/names.h"
#include "controlplane/catalog/nodes.h"

enum {
    PAGE = 1024
};

struct listing {
    const char *prefix;
    const char *after;
    size_t most;
    GPtrArray *keys;
};

static bool list_row(void *context, struct decoder *name, struct decoder *value)
{
    struct listing *listing = context;
    char rest[KEY_MAX + 1];

    if (record_decode(value).item.type == ITEM_ABSENT)
        return true;
    catalog_decode_key(name, rest);

    char *key = g_strconcat(listing->prefix, rest, NULL);

    if (g_strcmp0(key, listing->after) == 0)
        g_free(key);
    else
        g_ptr_array_add(listing->keys, key);
    return listing->keys->len < listing->most;
}

GPtrArray *catalog_list(struct catalog *catalog, const char *prefix, const char *after, size_t most)
{
    struct listing listing = {prefix, after, most, g_ptr_array_new_with_free_func(g_free)};
    struct row row;

    row_begin(&row, catalog->store, TABLE_KEYS);
    row_add_text(&row, prefix);

    size_t prefix_length = row.length;

    if (after)
        row_add_text(&row, after + strlen(prefix));
    catalog_visit_rows(catalog, &row, prefix_length, list_row, &listing);
    return listing.keys;
}

void catalog_change_beneath(struct catalog *catalog, const char *directory,
                            void (*change)(void *context, const char *key), void *context)
{
    g_autofree char *prefix = g_strconcat(directory, "/", NULL);
    g_autofree char *after = NULL;

    for (;;) {
        g_autoptr(GPtrArray) keys = catalog_list(catalog, prefix, after, PAGE);

        for (guint i = 0; i < keys->len; i++)
            change(context, keys->pdata[i]);
        if (keys->len < PAGE)
            return;
        g_free(after);
        after = g_ptr_array_steal_index(keys, keys->len - 1);
    }
}

struct search {
    const char *directory;
    record_visitor_fn *matches;
    void *context;
    uint64_t after;
    bool found;
};

static bool search_beneath(struct catalog *catalog, const char *directory, row_visitor_fn *match,
                           struct search search)
{
    struct row row;

    row_begin(&row, catalog->store, TABLE_KEYS);
    row_add_text(&row, directory);
    row_add_text(&row, "/");
    catalog_visit_rows(catalog, &row, row.length, match, &search);
    return search.found;
}

static bool search_row(void *context, struct decoder *name, struct decoder *value)
{
    struct search *search = context;
    struct record record = record_decode(value);
    char rest[KEY_MAX + 1];

    catalog_decode_key(name, rest);
    g_autofree char *key = g_strconcat(search->directory, "/", rest, NULL);
    search->found = !record_is_tombstone(&record) &&
                    (!search->matches || search->matches(search->context, key, &record));
    return !search->found;
}

bool catalog_any_beneath(struct catalog *catalog, const char *directory, record_visitor_fn *matches,
                         void *context)
{
    return search_beneath(catalog, directory, search_row,
                          (struct search){directory, matches, .context = context});
}

static bool search_tombstone(void *context, struct decoder *name, struct decoder *value)
{
    struct search *search = context;
    struct record record = record_decode(value);

    (void)name;
    search->found = record_is_tombstone(&record) && record.number > search->after;
    return !search->found;
}

bool catalog_any_deleted_beneath(struct catalog *catalog, const char *directory, uint64_t after)
{
    return search_beneath(catalog, directory, search_tombstone, (struct search){.after = after});
}

static bool search_any(void *context, struct decoder *name, struct decoder *value)
{
    struct search *search = context;

    (void)value;
    search->found = decoder_has_more(name);
    return !search->found;
}

bool catalog_knows_beneath(struct catalog *catalog, const char *directory)
{
    return search_beneath(catalog, directory, search_any, (struct search){0});
}

void catalog_keep_indexes(struct catalog *catalog, unsigned indexes)
{
    struct catalog_totals *totals = &catalog->totals;

    catalog->indexes = indexes;
    totals->indexes = totals->head == 0 ? indexes : totals->indexes & indexes;
    catalog->totals_changed = true;
}

struct indexing {
    struct catalog *catalog;
    size_t count;
};

static bool index_record(void *context, const char *key, const struct record *record)
{
    struct indexing *indexing = context;
    struct catalog *catalog = indexing->catalog;

    if (catalog->indexes & ~catalog->totals.indexes & INDEX_NODES)
        nodes_update(catalog, key, &(struct item){0}, &record->item);
    catalog_put_sibling(catalog, key, record);
    catalog->indexed_to = record->number;
    return ++indexing->count < PAGE;
}

bool catalog_build_indexes(struct catalog *catalog)
{
    struct indexing indexing = {catalog, 0};

    if (catalog->totals.indexes == catalog->indexes)
        return false;
    catalog_visit_oplog(catalog, catalog->indexed_to + 1, index_record, &indexing);
    if (indexing.count == PAGE)
        return true;
    catalog->totals.indexes = catalog->indexes;
    catalog->totals_changed = true;
    return false;
}
