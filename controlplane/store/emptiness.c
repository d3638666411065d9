#include "controlplane/store/emptiness.h"

bool store_is_empty(struct store *store)
{
    struct store_page *page = g_new0(struct store_page, 1);

    page->keys = g_string_chunk_new(KEY_MAX);
    bool is_empty = store->calls->list(store, "", page) == 0 && page->count == 0 &&
                    !(store->is_flat && page->cursor);
    if (page->cursor)
        store->calls->abandon_list(store, page->cursor);
    g_string_chunk_free(page->keys);
    g_free(page);
    return is_empty;
}
