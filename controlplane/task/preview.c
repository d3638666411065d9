#include "controlplane/task/preview.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/record.h"
#include "controlplane/feed/survey.h"
#include "controlplane/steward/key_status.h"
#include "controlplane/task/filter.h"

#include <stdlib.h>

enum {
    NAMES_BLOCK = 16 * 1024
};

struct preview {
    char *source;
    struct store *store;
    struct filter *filter;
    GQueue unlisted; /* children go before their parent's next page, so the depth bounds it */
    struct preview_totals totals;
};

struct preview *preview_new(const struct task_config *task, const struct store_config *source)
{
    struct preview *preview = g_new0(struct preview, 1);
    struct store_options options = config_store_options(source);

    preview->source = g_strdup(source->name);
    preview->store = store_open(&options);
    preview->filter = filter_new(task);
    g_queue_push_head(&preview->unlisted, unlisted_new(""));
    return preview;
}

void preview_free(struct preview *preview)
{
    while (preview->unlisted.length > 0)
        unlisted_free(g_queue_pop_head(&preview->unlisted), preview->store);
    preview->store->calls->close(preview->store);
    filter_free(preview->filter);
    g_free(preview->source);
    g_free(preview);
}

static void add_failure(struct preview *preview, const char *key, int error, json_t *found)
{
    g_autofree char *shown = text_escape(key);

    preview->totals.unreadable++;
    json_array_append_new(found,
                          json_pack("{ss ss}", "key", shown, "error", store_strerror(error)));
}

static void add_key(struct preview *preview, const struct store_lookup *entry, json_t *found)
{
    g_autofree char *shown = text_escape(entry->key);
    uint64_t bytes = item_bytes(&entry->item);

    preview->totals.keys++;
    preview->totals.bytes += bytes;
    json_array_append_new(found,
                          json_pack("{ss ss sI}", "key", shown, "type",
                                    item_type_name(entry->item.type), "size", (json_int_t)bytes));
}

static void take_page(struct preview *preview, struct store_page *page, json_t *found)
{
    guint directories = 0;

    sightings_sort(page->entries, page->count);
    for (const struct store_lookup *entry = page->entries; entry < page->entries + page->count;
         entry++) {
        enum item_type type = entry->item.type;
        /* What cannot be looked at may be a directory. */
        bool is_directory = entry->error ? !preview->store->is_flat : type == ITEM_DIRECTORY;

        if (!filter_passes(preview->filter, entry->key, is_directory))
            continue;
        if (entry->error)
            add_failure(preview, entry->key, entry->error, found);
        else if (type == ITEM_DEVICE || type == ITEM_SOCKET)
            preview->totals.skipped++;
        else
            add_key(preview, entry, found);
        if (is_directory && !entry->error)
            g_queue_push_nth(&preview->unlisted, unlisted_new(entry->key), (gint)directories++);
    }
}

static bool list_page(struct preview *preview, struct store_page *page, json_t *found,
                      GError **error)
{
    struct store *store = preview->store;
    struct unlisted *directory = g_queue_peek_head(&preview->unlisted);

    page->cursor = directory->cursor;

    int result = store->calls->list(store, directory->key, page);

    directory->cursor = page->cursor;
    if (result < 0 && directory->key[0] == '\0')
        return error_set(error, "cannot list store %s: %s; see `spate status`", preview->source,
                         store_strerror(result));
    if (result < 0 && !store_directory_has_vanished(directory->key, result))
        add_failure(preview, directory->key, result, found);
    if (!directory->cursor)
        unlisted_free(g_queue_pop_head(&preview->unlisted), store);
    if (result == 0)
        take_page(preview, page, found);
    return true;
}

json_t *preview_step(struct preview *preview, GError **error)
{
    g_autoptr(GStringChunk) names = g_string_chunk_new(NAMES_BLOCK);
    struct store_page *page = g_new0(struct store_page, 1);
    json_t *found = json_array();

    page->keys = names;
    for (size_t effort = 0; found && effort < STORE_PAGE_MAX && !preview_is_over(preview);
         effort += 1 + page->count) {
        if (!list_page(preview, page, found, error))
            g_clear_pointer(&found, json_decref);
    }
    g_free(page);
    return found;
}

void preview_interrupt(const struct preview *preview)
{
    if (preview->store->calls->interrupt)
        preview->store->calls->interrupt(preview->store);
}

bool preview_is_over(const struct preview *preview)
{
    return preview->unlisted.length == 0;
}

struct preview_totals preview_totals(const struct preview *preview)
{
    return preview->totals;
}
