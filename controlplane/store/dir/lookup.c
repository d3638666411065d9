/* Listing directories, and looking at keys. */
#include "controlplane/store/dir/listing.h"
#include "controlplane/store/dir/visit.h"

#include <string.h>
#include <unistd.h>

/* When a source's directory is offered, its times do not show whether it has other modes since. */
static struct item item_of(const struct visit *visit, const struct statx *state)
{
    struct item item = node_item(state, &visit->root.state);
    if (item.type == ITEM_DIRECTORY && !visit->store->accepting)
        item.fingerprint.details = node_access_digest(state);
    return item;
}

void dir_stat(struct store *store, struct store_lookup *lookups, size_t count)
{
    struct visit visit;
    visit_begin(&visit, store);
    for (size_t i = 0; i < count; i++) {
        struct store_lookup *lookup = &lookups[i];
        struct statx state;
        int result = visit_look(&visit, lookup->key, &state);
        *lookup = (struct store_lookup){.key = lookup->key};
        if (result == 0)
            lookup->item = item_of(&visit, &state);
        else if (!visit_found_nothing(result))
            lookup->error = result;
        else if (result != -ENOENT)
            lookup->obstacle = result;
    }
    visit_end(&visit);
}

static int hold_to_list(struct visit *visit, struct hold *hold, int fd)
{
    struct holds *holds = visit->store->holds;
    return holds_are_needed_for_access(holds) ? hold_take(holds, hold, fd, S_IRUSR | S_IXUSR) : 0;
}

static int begin_listing(struct visit *visit, const char *directory, struct store_page *page)
{
    int path = visit_open_directory(visit, directory);
    if (path < 0)
        return path;
    struct hold hold = {0};
    int fd = hold_to_list(visit, &hold, path);
    /* Opening "." proves that the directory can be searched as well as read. */
    if (fd == 0)
        fd = node_open_to_read(path, ".", O_DIRECTORY, true);
    hold_release(&hold);
    close(path);
    if (fd < 0)
        return fd;
    page->cursor = listing_new(fd);
    return 0;
}

static void add_entry(struct visit *visit, const GString *key, const char *name,
                      struct store_page *page)
{
    const struct listing *listing = page->cursor;
    struct statx state;
    int result = key->len > KEY_MAX ? -ENAMETOOLONG
                                    : visit_look_in(visit, listing_fd(listing), name, &state);
    if (result == -ENOENT)
        return;
    struct store_lookup *entry = &page->entries[page->count++];
    *entry = (struct store_lookup){
        .key = g_string_chunk_insert_len(page->keys, key->str, key->len),
        .error = result,
    };
    if (result == 0)
        entry->item = item_of(visit, &state);
}

/* 1 if more may follow. */
static int fill_page(struct visit *visit, const char *directory, struct store_page *page)
{
    struct listing *listing = page->cursor;
    struct hold hold = {0};
    int result = hold_to_list(visit, &hold, listing_fd(listing));
    g_autoptr(GString) key = g_string_new(directory);
    if (key->len > 0)
        g_string_append_c(key, '/');
    size_t prefix = key->len;
    while (result >= 0 && page->count < STORE_PAGE_MAX) {
        const char *name = "";
        bool is_file = false;
        result = listing_next(listing, &name, &is_file);
        if (result <= 0)
            break;
        if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
            (prefix == 0 && strcmp(name, KEY_RESERVED) == 0))
            continue;
        g_string_append(g_string_truncate(key, prefix), name);
        if (page->types_only && is_file && key->len <= KEY_MAX)
            page->entries[page->count++] = (struct store_lookup){
                g_string_chunk_insert(page->keys, key->str), .item.type = ITEM_FILE};
        else
            add_entry(visit, key, name, page);
    }
    hold_release(&hold);
    return result;
}

int dir_list(struct store *store, const char *directory, struct store_page *page)
{
    struct visit visit;
    int result = visit_begin(&visit, store);
    page->count = 0;
    if (result == 0 && !page->cursor)
        result = begin_listing(&visit, directory, page);
    if (result == 0 && page->cursor)
        result = fill_page(&visit, directory, page);
    visit_end(&visit);
    if (result > 0)
        return 0;
    dir_abandon_list(store, g_steal_pointer(&page->cursor));
    return result;
}

void dir_abandon_list(struct store *store, void *cursor)
{
    (void)store;
    if (cursor)
        listing_free(cursor);
}
