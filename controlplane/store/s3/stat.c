/* Answering lookups with as few requests as their aims allow. */
#include "controlplane/store/s3/listing.h"
#include "controlplane/store/s3/reads.h"
#include "controlplane/store/s3/shelf.h"

enum {
    /* A page of a listing costs about as much as this many HEADs. */
    ANSWERS_LEAST = 32,
    LOOKUPS_AT_ONCE = 256,
};

static int compare_keys(const void *left, const void *right)
{
    return strcmp((*(struct store_lookup *const *)left)->key,
                  (*(struct store_lookup *const *)right)->key);
}

/* Returns how many of `open`, which is sorted, the page has answered. */
static size_t answer_from(const struct listing *page, const GPtrArray *open)
{
    size_t answered = 0;

    for (guint i = 0; i < page->entries->len; i++) {
        const struct store_lookup *entry = listing_entry(page, i);
        struct store_lookup **found =
            bsearch(&entry, open->pdata, open->len, sizeof(void *), compare_keys);

        if (found && !entry->error && (*found)->item.type == ITEM_ABSENT) {
            (*found)->item = entry->item;
            answered++;
        }
    }
    return answered;
}

static size_t count_beyond(const struct listing *page, const GPtrArray *open)
{
    const struct store_lookup *last = listing_entry(page, page->entries->len - 1);
    size_t count = 0;

    while (count < open->len && compare_keys(&open->pdata[open->len - 1 - count], &last) > 0)
        count++;
    return count;
}

/* Lists on from the first key for as long as that pays. What it leaves absent is still open. */
static void answer_by_listing(struct bucket *bucket, GPtrArray *open)
{
    g_autofree char *token = NULL;

    g_ptr_array_sort(open, compare_keys);
    for (size_t left = open->len - 1; left >= ANSWERS_LEAST;) {
        struct listing page = {.after = ((struct store_lookup *)open->pdata[0])->key,
                               .token = token,
                               .keys_max = MIN(left + left / 4, LISTING_KEYS_MAX)};

        listings_fetch(bucket, &page, 1);

        bool goes_on = !page.error && answer_from(&page, open) >= ANSWERS_LEAST && page.next_token;

        left = goes_on ? count_beyond(&page, open) : 0;
        g_free(token);
        token = g_steal_pointer(&page.next_token);
        listing_clear(&page);
    }
}

static void look_exactly(struct bucket *bucket, struct store_lookup *const *lookups, size_t count)
{
    struct bucket_reads *reads = bucket->reads;
    struct object *objects = g_new0(struct object, count);
    bool has_shelved = false;

    for (size_t i = 0; i < count; i++) {
        objects[i].key = lookups[i]->key;
        /* A marker is nearly always empty, and a ranged GET of nothing fails. */
        if (lookups[i]->aim == LOOKUP_TO_READ && !g_str_has_suffix(lookups[i]->key, "/") &&
            budget_try(&reads->account, PUSH_MAX))
            objects[i].content_max = PUSH_MAX;
    }
    objects_look(bucket, objects, count);
    for (size_t i = 0; i < count; i++) {
        struct object *object = &objects[i];

        if (object->content_max > 0)
            budget_give(&reads->account, PUSH_MAX);
        lookups[i]->error = object->error;
        if (!object->error && object->item.type == ITEM_FILE) {
            lookups[i]->item = object->item;
            lookups[i]->imprint = object->imprint;
            if (lookups[i]->aim == LOOKUP_TO_READ && !object->is_archived) {
                shelf_put(reads->shelf, object);
                has_shelved = true;
            }
        }
        object_clear(object);
    }
    if (has_shelved)
        reads_tend(reads);
    g_free(objects);
}

void bucket_stat(struct store *store, struct store_lookup *lookups, size_t count)
{
    struct bucket *bucket = bucket_of(store);
    g_autoptr(GPtrArray) open = g_ptr_array_sized_new(count);

    for (struct store_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        *lookup = (struct store_lookup){.key = lookup->key, .aim = lookup->aim};
        if (lookup->aim == LOOKUP_LISTED && bucket_check_key(bucket, lookup->key) == 0)
            g_ptr_array_add(open, lookup);
    }
    if (open->len > ANSWERS_LEAST)
        answer_by_listing(bucket, open);
    g_ptr_array_set_size(open, 0);
    for (size_t i = 0; i < count; i++) {
        if (lookups[i].item.type == ITEM_ABSENT)
            g_ptr_array_add(open, &lookups[i]);
    }
    for (guint i = 0; i < open->len; i += LOOKUPS_AT_ONCE)
        look_exactly(bucket, (struct store_lookup **)open->pdata + i,
                     MIN(open->len - i, LOOKUPS_AT_ONCE));
}
