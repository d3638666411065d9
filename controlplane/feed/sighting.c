#include "controlplane/feed/sighting.h"

#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/news.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/store/emptiness.h"
#include "dataplane/checksum.h"

#include <errno.h>

enum {
    TAIL_LENGTH = 4096,
    /* Among how many names of one file an old name is sought. */
    OLD_NAMES_MAX = 32,
    NAMES_AT_ONCE = 64,
};

void sightings_init(struct sightings *sightings, struct steward *steward, bool all_names)
{
    /* Workers see only what is committed. */
    catalog_commit(steward->catalog);
    *sightings = (struct sightings){
        .steward = steward,
        .head = steward->catalog->totals.head,
        .clock = steward->catalog->committed_clock,
        .landings = own_writes_clock(steward->own_writes),
        .all_names = all_names,
        .no_renames = !all_names && !steward->catalog->totals.scanned,
        .list = g_array_new(false, false, sizeof(struct sighting)),
        .keys = g_string_chunk_new(4096),
        .files_done = g_hash_table_new(NULL, NULL),
        .groups_missed = g_hash_table_new(NULL, NULL),
    };
}

void sightings_clear(struct sightings *sightings)
{
    g_hash_table_unref(sightings->groups_missed);
    g_hash_table_unref(sightings->files_done);
    for (guint i = 0; i < sightings->list->len; i++)
        peek_clear(&g_array_index(sightings->list, struct sighting, i).known);
    g_array_unref(sightings->list);
    g_string_chunk_free(sightings->keys);
}

static bool is_known(const struct sightings *sightings, const struct record *known,
                     const struct item *found)
{
    return news_is_ruled_out(known, found, sightings->steward->inflow);
}

int sighting_read_tail(struct store *store, const char *key, const struct item *item,
                       uint64_t *tail)
{
    uint8_t data[TAIL_LENGTH];
    struct store_reading reading = {key, item->fingerprint, .may_grow = true};
    struct store_piece piece = {.data = data, .length = MIN(sizeof(data), item->fingerprint.size)};

    piece.offset = item->fingerprint.size - piece.length;

    int count = store->calls->read(store, &reading, &piece, 1);

    if (count <= 0)
        return count < 0 ? count : -ESTALE;
    *tail = checksum(0, data, piece.length);
    return 0;
}

/* Each state of a file has its names gone through once, or many names would cost their square. */
static bool needs_all_names(struct sightings *sightings, const struct item *file,
                            const struct record *last, const struct item *found)
{
    return sightings->all_names && !item_matches(&last->item, found) &&
           g_hash_table_add(sightings->files_done, GSIZE_TO_POINTER(file->fingerprint.id));
}

static GPtrArray *names_of(struct sightings *sightings, const struct item *file,
                           const struct item *found)
{
    const struct catalog *catalog = sightings->steward->catalog;
    char *last_key = nodes_last_key(catalog, file->fingerprint.id);
    struct record last = last_key ? catalog_peek(catalog, last_key) : (struct record){0};
    size_t most = 0;

    if (!last_key && file->link_group == 0)
        return NULL;
    if (file->link_group != 0 || last.item.link_group != 0)
        most = needs_all_names(sightings, file, &last, found) ? SIZE_MAX : OLD_NAMES_MAX;

    GPtrArray *names = nodes_names(catalog, file->fingerprint.id, most);

    if (last_key && !g_ptr_array_find_with_equal_func(names, last_key, g_str_equal, NULL))
        g_ptr_array_add(names, last_key);
    else
        g_free(last_key);
    return names;
}

/* Where the birth time is not known, a reused inode passes for a rename only if it looks alike. */
static bool could_be_renamed(const struct item *was, const struct item *is)
{
    return is->born_ns != 0 || (was->fingerprint.size == is->fingerprint.size &&
                                was->fingerprint.modified_ns == is->fingerprint.modified_ns);
}

/* Of two old names the one that ends alike is the likelier, as when a directory was renamed. */
static bool is_better_old_name(const struct sighting *sighting, const char *name)
{
    const char *leaf = strrchr(sighting->key, '/');

    return !sighting->from || sighting_is_copy(sighting) || (leaf && g_str_has_suffix(name, leaf));
}

static void read_file_mode(const struct steward *steward, struct sighting *sighting,
                           const struct item *known)
{
    const struct item *found = &sighting->item;
    bool lost_ctime = nodes_same(known, found) && known->fingerprint.changed_ns == 0;

    if (!steward->inflow || found->type != ITEM_FILE || (found->link_group == 0 && !lost_ctime))
        return;
    struct item file = *found;

    file.fingerprint.changed_ns = 0;
    struct appearance seen = appearance_read(steward->store, sighting->key, &file, false);

    sighting->file_mode = seen.sum != 0 ? file_mode_of(seen.mode) : 0;
    if (store_error_may_pass(seen.error))
        sighting->error = seen.error;
}

static void weigh_name(struct sightings *sightings, struct sighting *sighting,
                       const struct item *file, bool is_new_here, const struct record *known,
                       const struct store_lookup *other)
{
    if (other->error ? !sightings->all_names : is_known(sightings, known, &other->item))
        return;
    const char *key = g_string_chunk_insert(sightings->keys, other->key);

    if (other->error) {
        g_array_append_val(sightings->list, ((struct sighting){key, .error = other->error}));
    } else if (nodes_same(&other->item, file) && sightings->all_names) {
        struct sighting name = {key, .item = other->item};

        read_file_mode(sightings->steward, &name, &known->item);
        g_array_append_val(sightings->list, name);
    } else if (!nodes_same(&other->item, file) && is_new_here &&
               could_be_renamed(&known->item, file) && is_better_old_name(sighting, key)) {
        sighting->from = key;
        sighting->from_item = other->item;
    }
}

/* Looks at the keys that the catalog has for `file`: for an old name, and for what else changed. */
static void look_at_names(struct sightings *sightings, struct sighting *sighting,
                          const struct item *file, bool is_new_here)
{
    struct store *store = sightings->steward->store;
    g_autoptr(GPtrArray) names = names_of(sightings, file, &sighting->item);

    if (!names)
        return;
    struct reader *reader = reader_new(sightings->steward->host.database);

    for (guint next = 0; next < names->len;) {
        struct store_lookup others[NAMES_AT_ONCE];
        struct record known[NAMES_AT_ONCE];
        size_t count = 0;

        for (; next < names->len && count < NAMES_AT_ONCE; next++) {
            const char *name = names->pdata[next];

            known[count] = catalog_peek_next(sightings->steward->catalog, reader, name);
            if (strcmp(name, sighting->key) != 0 && nodes_same(&known[count].item, file))
                others[count++] = (struct store_lookup){.key = name};
        }
        if (count > 0)
            store->calls->stat(store, others, count);
        for (size_t i = 0; i < count; i++)
            weigh_name(sightings, sighting, file, is_new_here, &known[i], &others[i]);
    }
    reader_free(reader);
}

/* All of a look's own keys are found gone before any file's names are gone through. */
static bool is_missed_again(struct sightings *sightings, const struct item *known,
                            const struct item *found)
{
    return found->type == ITEM_ABSENT &&
           !g_hash_table_add(sightings->groups_missed, GSIZE_TO_POINTER(known->link_group));
}

static void examine_news(struct sightings *sightings, struct sighting *sighting,
                         const struct item *known)
{
    const struct item *found = &sighting->item;
    bool same = nodes_same(known, found);

    /* A write through a name that has gone since shows only under the others. */
    if (!same && known->link_group != 0 && sightings->all_names &&
        !is_missed_again(sightings, known, found))
        look_at_names(sightings, sighting, known, false);
    if (found->type == ITEM_ABSENT || found->type == ITEM_DIRECTORY)
        return;
    if (same ? found->link_group != 0 && sightings->all_names : !sightings->no_renames)
        look_at_names(sightings, sighting, found, !same);
    sighting->growing =
        same && item_bytes(found) > item_bytes(known) &&
        sighting_read_tail(sightings->steward->store, sighting->key, found, &sighting->tail) == 0;
}

/* Returns false if it has gone since, which is another look's news. */
static bool examine_directory(const struct steward *steward, struct sighting *sighting,
                              const struct record *known)
{
    struct store *store = steward->store;
    struct store_lookup again = {.key = sighting->key};

    sighting->is_empty_root =
        sighting->key[0] == '\0' && known->number == 0 && store_is_empty(store);
    sighting->appearance =
        appearance_read(store, sighting->key, &sighting->item, steward->privileged);
    if (store_error_may_pass(sighting->appearance.error))
        sighting->error = sighting->appearance.error;
    if (sighting->error || (sighting->appearance.mode & S_IRUSR))
        return true;
    store->calls->stat(store, &again, 1);
    if (again.error || !nodes_same(&again.item, &sighting->item))
        return again.error;
    /* Reading it may have taken a chmod and back, which must not call for another look. */
    sighting->item = again.item;
    return true;
}

static void add(struct sightings *sightings, const struct store_lookup *lookup,
                struct reader *reader)
{
    const struct catalog *catalog = sightings->steward->catalog;
    struct sighting sighting = {lookup->key, lookup->item, .error = lookup->error};

    if (!lookup->error) {
        struct record known = catalog_peek_next(catalog, reader, lookup->key);

        if (is_known(sightings, &known, &lookup->item) && !sightings->keeps_all) {
            /* A scan may have come to this name after the change, and to the others before it. */
            if (sightings->all_names && lookup->item.link_group != 0 &&
                lookup->item.type != ITEM_DIRECTORY)
                look_at_names(sightings, &sighting, &lookup->item, false);
            return;
        }
        if (sightings->steward->inflow && lookup->item.type == ITEM_DIRECTORY &&
            !examine_directory(sightings->steward, &sighting, &known))
            return;
        if (!sightings->steward->store->is_flat) {
            read_file_mode(sightings->steward, &sighting, &known.item);
            examine_news(sightings, &sighting, &known.item);
        }
        sighting.known = peek_of(&known, sightings->clock);
    }
    g_array_append_val(sightings->list, sighting);
}

void sightings_add_all(struct sightings *sightings, const struct store_lookup *lookups,
                       size_t count, bool all_absences)
{
    struct reader *reader = reader_new(sightings->steward->host.database);

    for (const struct store_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        guint added = sightings->list->len;

        add(sightings, lookup, reader);
        if (all_absences && sightings->list->len == added && lookup->item.type == ITEM_ABSENT)
            g_array_append_val(sightings->list, (struct sighting){.key = lookup->key});
    }
    reader_free(reader);
}

void sightings_add(struct sightings *sightings, const struct store_lookup *lookup)
{
    sightings_add_all(sightings, lookup, 1, false);
}

static int compare_lookups(const void *a, const void *b)
{
    return strcmp(((const struct store_lookup *)a)->key, ((const struct store_lookup *)b)->key);
}

void sightings_sort(struct store_lookup *lookups, size_t count)
{
    qsort(lookups, count, sizeof(*lookups), compare_lookups);
}

void sightings_add_page(struct sightings *sightings, struct store_page *page)
{
    sightings_sort(page->entries, page->count);
    sightings_add_all(sightings, page->entries, page->count, false);
}
