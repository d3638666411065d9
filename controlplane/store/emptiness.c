#include "controlplane/store/emptiness.h"

/* What the first page of the root's listing has. */
struct glimpse {
    bool is_listed;
    bool goes_on;
    size_t keys;
    bool has_bytes;
};

static struct glimpse glimpse_of(struct store *store)
{
    struct store_page *page = g_new0(struct store_page, 1);

    page->keys = g_string_chunk_new(KEY_MAX);

    struct glimpse glimpse = {.is_listed = store->calls->list(store, "", page) == 0};

    glimpse.goes_on = store->is_flat && page->cursor;
    glimpse.keys = page->count;
    for (size_t i = 0; i < page->count; i++)
        glimpse.has_bytes |= page->entries[i].item.fingerprint.size > 0;
    if (page->cursor)
        store->calls->abandon_list(store, page->cursor);
    g_string_chunk_free(page->keys);
    g_free(page);
    return glimpse;
}

bool store_is_empty(struct store *store)
{
    struct glimpse glimpse = glimpse_of(store);

    return glimpse.is_listed && glimpse.keys == 0 && !glimpse.goes_on;
}

bool store_shows_content(struct store *store)
{
    struct glimpse glimpse = glimpse_of(store);

    return glimpse.is_listed && (glimpse.has_bytes || glimpse.goes_on);
}
