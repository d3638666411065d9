/*
 * Listing a bucket in ranges, side by side.
 *
 * A range has no end that is fixed beforehand, since not every server lists in byte order. It goes
 * on until it meets one of the keys with which another range began, for that one lists what
 * follows. So no key is missed in any order, and a bad guess at a split costs only doubles.
 * A listing of one stretch of the keys ends where that is passed too.
 */
#include "controlplane/store/s3/list.h"

#include "controlplane/store/key_stretch.h"
#include "controlplane/store/s3/split.h"

#include <errno.h>

enum {
    RANGES_MAX = 16,
    SPLITS_MAX = 2048,
    PROBE_KEYS = 8, /* the range before misses its end only if all of these are deleted */
    PROBES_AT_ONCE = 4,
    /* Each page earns a probe; the first earn more, to get going. */
    EARLY_PAGES = 32,
    EARLY_PROBES = 2,
    PAGES_BEFORE_PROBES = 2,
};

/* What the ranges of one listing share. */
struct range_map {
    GMutex lock;
    GHashTable *beginnings;
    uint64_t pages;
    unsigned probes_earned;
    unsigned probes_out;
    unsigned ranges;
    unsigned splits;
};

/* A cursor. */
struct range {
    struct range_map *map;
    const struct key_range *stretch; /* the caller's, during a call */
    struct listing page;             /* the latest; no entries before the first */
    guint handed;                    /* of its entries */
    char *upper;                     /* in byte order, it has no keys from here on; may be NULL */
    char *earlier_token;             /* of the latest page whose number is a power of two */
    uint64_t pages;
    GQueue forks; /* ranges that the caller has yet to be given */
};

static struct range *range_new(struct range_map *map)
{
    struct range *range = g_new0(struct range, 1);

    if (!map) {
        map = g_new0(struct range_map, 1);
        g_mutex_init(&map->lock);
        map->beginnings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    }
    range->map = map;
    map->ranges++;
    return range;
}

static void range_free(struct range *range)
{
    struct range_map *map = range->map;

    listing_clear(&range->page);
    g_free(range->upper);
    g_free(range->earlier_token);
    g_free(range);
    g_mutex_lock(&map->lock);

    bool was_last = --map->ranges == 0;

    g_mutex_unlock(&map->lock);
    if (was_last) {
        g_hash_table_unref(map->beginnings);
        g_mutex_clear(&map->lock);
        g_free(map);
    }
}

void bucket_abandon_list(struct store *store, void *cursor)
{
    struct range *range = cursor;

    (void)store;
    while (range->forks.length > 0)
        range_free(g_queue_pop_head(&range->forks));
    range_free(range);
}

static void cut_at_end(const struct range *range, struct listing *page)
{
    const struct range_map *map = range->map;

    for (guint i = 0; i < page->entries->len; i++) {
        const char *key = listing_entry(page, i)->key;

        if (key_stretch_is_passed(range->stretch, key) ||
            (map->splits > 0 && g_hash_table_contains(map->beginnings, key))) {
            g_array_set_size(page->entries, i);
            g_clear_pointer(&page->next_token, g_free);
        }
    }
}

static void set_upper(struct range *range, const char *upper)
{
    g_free(range->upper);
    range->upper = g_strdup(upper);
}

/*
 * Makes a range of a probe that has found keys which `range` would come to, and are no other's.
 * The probes of one round are judged from the last to the first.
 */
static void judge_probe(struct range *range, struct listing *probe)
{
    struct range_map *map = range->map;

    if (probe->error || strcmp(probe->after, listing_last_key(&range->page)) <= 0)
        return;
    cut_at_end(range, probe);

    const char *first = probe->entries->len ? listing_entry(probe, 0)->key : NULL;

    if (first && strcmp(first, probe->after) < 0)
        return;
    if (!first || (range->upper && strcmp(first, range->upper) >= 0)) {
        set_upper(range, probe->after);
        return;
    }

    struct range *fork = range_new(map);

    for (guint i = 0; i < probe->entries->len; i++)
        g_hash_table_add(map->beginnings, g_strdup(listing_entry(probe, i)->key));
    map->splits++;
    set_upper(fork, range->upper);
    set_upper(range, probe->after);
    fork->page = *probe;
    *probe = (struct listing){0};
    g_queue_push_tail(&range->forks, fork);
}

static GPtrArray *choose_probes(const struct range *range, bool may_fork)
{
    struct range_map *map = range->map;

    g_mutex_lock(&map->lock);

    size_t most = MIN(map->probes_earned, RANGES_MAX - map->ranges - map->probes_out);
    GPtrArray *points = may_fork && range->pages > 0 && most > 0 && map->splits < SPLITS_MAX
                            ? split_points(&range->page, range->upper, MIN(most, PROBES_AT_ONCE))
                            : g_ptr_array_new();

    map->probes_earned -= points->len;
    map->probes_out += points->len;
    g_mutex_unlock(&map->lock);
    return points;
}

/* A server that goes round in a circle meets `earlier_token` again, however long the circle. */
static int check_progress(struct range *range, const struct listing *page)
{
    if (page->error || !page->next_token)
        return page->error;
    if (g_strcmp0(page->next_token, page->token) == 0 ||
        g_strcmp0(page->next_token, range->earlier_token) == 0)
        return -STORE_ESERVER;
    range->pages++;
    if ((range->pages & (range->pages - 1)) == 0) {
        g_free(range->earlier_token);
        range->earlier_token = g_strdup(page->next_token);
    }
    return 0;
}

/* In any other order, only a listing of all keys misses none. */
static int check_order(const struct key_range *stretch, const struct listing *page)
{
    for (guint i = 1; (stretch->low[0] || stretch->high) && i < page->entries->len; i++) {
        if (!key_may_follow(listing_entry(page, i - 1)->key, listing_entry(page, i)->key))
            return -STORE_EORDER;
    }
    return 0;
}

static void earn_probes(struct range_map *map)
{
    if (++map->pages >= PAGES_BEFORE_PROBES)
        map->probes_earned += map->pages <= EARLY_PAGES ? EARLY_PROBES : 1;
    map->probes_earned = MIN(map->probes_earned, RANGES_MAX * PROBES_AT_ONCE);
}

/* Fetches the range's next page, and probes beside it. A probe that fails costs nothing. */
static int advance(struct bucket *bucket, listings_fetch_fn *fetch, struct range *range,
                   bool may_fork)
{
    struct range_map *map = range->map;
    g_autoptr(GPtrArray) points = choose_probes(range, may_fork);
    const char *prefix = key_stretch_is_prefixed(range->stretch) ? range->stretch->low : NULL;
    g_autofree char *after =
        prefix || range->page.entries ? NULL : key_stretch_after(range->stretch);
    struct listing asked[1 + PROBES_AT_ONCE] = {
        {prefix, after, .token = range->page.next_token, .keys_max = LISTING_KEYS_MAX}};

    for (guint i = 0; i < points->len; i++)
        asked[1 + i] = (struct listing){prefix, .after = points->pdata[i], .keys_max = PROBE_KEYS,
                                        .is_tried_once = true};
    fetch(bucket, asked, 1 + points->len);

    int error = check_progress(range, &asked[0]);

    if (!error)
        error = check_order(range->stretch, &asked[0]);
    listing_clear(&range->page);
    range->page = asked[0];
    range->handed = 0;
    g_mutex_lock(&map->lock);
    if (!error)
        cut_at_end(range, &range->page);
    for (guint i = points->len; i > 0; i--) {
        if (!error && range->page.next_token)
            judge_probe(range, &asked[i]);
        listing_clear(&asked[i]);
    }
    map->probes_out -= points->len;
    if (!error && range->page.next_token)
        earn_probes(map);
    g_mutex_unlock(&map->lock);
    return error;
}

static bool has_entries(const struct range *range)
{
    return range->page.entries && range->handed < range->page.entries->len;
}

static bool has_pages(const struct range *range)
{
    return !range->page.entries || range->page.next_token;
}

static void hand_over(struct range *range, struct store_page *page)
{
    while (has_entries(range) && page->count < STORE_PAGE_MAX) {
        struct store_lookup entry = *listing_entry(&range->page, range->handed++);

        if (!key_range_has(range->stretch, entry.key))
            continue;
        entry.key = g_string_chunk_insert(page->keys, entry.key);
        page->entries[page->count++] = entry;
    }
}

/* One of the forks, or NULL. It passes the others on in turn. */
static struct range *take_fork(struct range *range)
{
    struct range *fork = g_queue_pop_head(&range->forks);

    while (range->forks.length > 0)
        g_queue_push_tail(&fork->forks, g_queue_pop_head(&range->forks));
    return fork;
}

static void confine(struct range *range, const struct key_range *stretch)
{
    static const struct key_range all = {"", NULL};

    range->stretch = stretch ? stretch : &all;
    if (range->stretch->high && (!range->upper || strcmp(range->stretch->high, range->upper) < 0))
        set_upper(range, range->stretch->high);
}

int list_in_ranges(struct bucket *bucket, listings_fetch_fn *fetch, struct store_page *page)
{
    struct range *range = page->cursor ? page->cursor : range_new(NULL);

    confine(range, page->within);
    page->count = 0;
    page->cursor = page->fork = NULL;
    while (!has_entries(range) && has_pages(range)) {
        int error = advance(bucket, fetch, range, page->may_fork);

        if (error) {
            bucket_abandon_list(NULL, range);
            return error;
        }
    }
    hand_over(range, page);
    if (page->may_fork)
        page->fork = take_fork(range);
    if (has_entries(range) || has_pages(range)) {
        page->cursor = range;
        return 0;
    }
    page->cursor = take_fork(range);
    range_free(range);
    return 0;
}

int bucket_list(struct store *store, const char *directory, struct store_page *page)
{
    if (*directory) {
        page->count = 0;
        page->cursor = NULL;
        return -ENOTDIR;
    }
    return list_in_ranges(bucket_of(store), listings_fetch, page);
}
