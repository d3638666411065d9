#include "controlplane/feed/survey.h"

#include <errno.h>

struct unlisted *unlisted_new(const char *key)
{
    size_t size = strlen(key) + 1;
    struct unlisted *unlisted = g_malloc(sizeof(*unlisted) + size);

    unlisted->cursor = NULL;
    unlisted->stretch = NULL;
    memcpy(unlisted->key, key, size);
    return unlisted;
}

struct unlisted *unlisted_of_stretch(const struct key_range *stretch)
{
    struct unlisted *unlisted = unlisted_new("");

    unlisted->stretch = g_new(struct key_range, 1);
    *unlisted->stretch = key_range_copy(stretch);
    return unlisted;
}

void unlisted_free(struct unlisted *unlisted, struct store *store)
{
    if (unlisted->cursor)
        store->calls->abandon_list(store, unlisted->cursor);
    if (unlisted->stretch)
        key_range_clear(unlisted->stretch);
    g_free(unlisted->stretch);
    g_free(unlisted);
}

static void survey_root(struct survey *survey)
{
    struct store *store = survey->sightings.steward->store;
    struct store_lookup root = {.key = ""};

    store->calls->stat(store, &root, 1);
    sightings_add(&survey->sightings, &root);
}

static void keep_wanted(struct survey *survey, struct store_page *page)
{
    size_t kept = 0;

    for (size_t i = 0; i < page->count; i++) {
        if (key_ranges_have(survey->keys, page->entries[i].key))
            page->entries[kept++] = page->entries[i];
    }
    page->count = kept;
    if (page->cursor && kept > 0)
        survey->front = page->entries[kept - 1].key;
}

static void survey_entries(struct survey *survey, struct store_page *page)
{
    if (survey->keys)
        keep_wanted(survey, page);
    if (survey->sightings.steward->store->is_flat)
        details_look(survey->sightings.steward, &survey->details, page);
    sightings_add_page(&survey->sightings, page);
    for (size_t i = 0; i < page->count; i++) {
        const struct store_lookup *entry = &page->entries[i];

        if (entry->error || entry->item.type == ITEM_ABSENT)
            continue;
        survey->key_count++;
        survey->key_sum += key_hash(entry->key);
        if (entry->item.type == ITEM_DIRECTORY)
            g_queue_push_head(&survey->unlisted, unlisted_new(entry->key));
    }
}

/* Children go before their parent's next page, so what is unlisted is bounded by the depth. */
static size_t survey_page(struct survey *survey, struct store_page *page)
{
    struct store *store = survey->sightings.steward->store;
    struct unlisted *directory = g_queue_pop_head(&survey->unlisted);

    if (!directory->cursor)
        feed_watch(survey->feed, directory->key);
    page->cursor = directory->cursor;
    page->count = 0;
    page->fork = NULL;
    page->within = directory->stretch;

    int error = store->calls->list(store, directory->key, page);

    if (error < 0 && !store_directory_has_vanished(directory->key, error)) {
        struct store_lookup failure = {
            .key = g_string_chunk_insert(survey->sightings.keys, directory->key), .error = error};

        sightings_add(&survey->sightings, &failure);
    }
    if (page->fork) {
        struct unlisted *part = directory->stretch ? unlisted_of_stretch(directory->stretch)
                                                   : unlisted_new(directory->key);

        part->cursor = page->fork;
        g_queue_push_tail(&survey->unlisted, part);
    }
    directory->cursor = page->cursor;
    if (directory->cursor)
        g_queue_push_head(&survey->unlisted, directory);
    else
        unlisted_free(directory, store);
    if (error < 0)
        return 0;

    size_t count = page->count;

    survey_entries(survey, page);
    return count;
}

void survey_run(struct survey *survey)
{
    struct store_page *page = g_new(struct store_page, 1);

    page->keys = survey->sightings.keys;
    page->types_only = false;
    page->may_fork = true;
    if (survey->with_root)
        survey_root(survey);
    for (size_t effort = 0; effort < STORE_PAGE_MAX && survey->unlisted.length > 0;)
        effort += 1 + survey_page(survey, page);
    g_free(page);
}
