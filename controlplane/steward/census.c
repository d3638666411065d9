#include "controlplane/steward/census.h"

#include "controlplane/catalog/ranges.h"
#include "controlplane/steward/holding.h"
#include "controlplane/task/target.h"

enum {
    SAMPLE_MOST = 8192,
    SAMPLE_LEAST = SAMPLE_MOST / 8,
    BYTES_PER_LOT = 1 << 20, /* a key has one lot in the draw, and one more for so many bytes */
    BYTES_PER_KEY = 4096,    /* what a key adds to the work, besides its content */
    FRONTS = 16,             /* as many as a listing has parts */
    ROWS_PER_DRAW = 65536,
};

struct census {
    struct steward *steward;
    GTree *sample;  /* key to struct record */
    unsigned level; /* one lot in 2^level wins */
    char *fronts[FRONTS];
    size_t fronts_noted;

    /* Going through the catalog, on a worker: */
    struct job job;
    GArray *undrawn; /* NULL unless the job is out */
    unsigned draw_level;
    GPtrArray *drawn;
};

/* A place among the keys, and what is estimated to be there. */
struct point {
    const char *key;
    double weight;
};

static double chance_of(const struct record *record, unsigned level)
{
    uint64_t lots = 1 + item_bytes(&record->item) / BYTES_PER_LOT;

    return MIN((double)lots / (double)(UINT64_C(1) << level), 1);
}

static bool wins(const char *key, const struct record *record, unsigned level)
{
    return (double)key_hash(key) <= chance_of(record, level) * (double)UINT64_MAX;
}

static const struct record *record_at(GTreeNode *node)
{
    return g_tree_node_value(node);
}

static void halve(struct census *census)
{
    g_autoptr(GPtrArray) losers = g_ptr_array_new();

    census->level++;
    for (GTreeNode *node = g_tree_node_first(census->sample); node; node = g_tree_node_next(node)) {
        if (!wins(g_tree_node_key(node), record_at(node), census->level))
            g_ptr_array_add(losers, g_tree_node_key(node));
    }
    for (guint i = 0; i < losers->len; i++)
        g_tree_remove(census->sample, losers->pdata[i]);
}

void census_observe(struct census *census, const char *key, const struct record *after)
{
    if (after && wins(key, after, census->level))
        g_tree_insert(census->sample, g_strdup(key), g_memdup2(after, sizeof(*after)));
    else
        g_tree_remove(census->sample, key);
    if (g_tree_nnodes(census->sample) > SAMPLE_MOST && census->level < 63)
        halve(census);
}

void census_note_front(struct census *census, const char *key)
{
    char **oldest = &census->fronts[census->fronts_noted++ % FRONTS];

    g_free(*oldest);
    *oldest = g_strdup(key);
}

static void draw_record(void *context, const char *key, const struct record *record)
{
    struct census *census = context;

    if (wins(key, record, census->draw_level))
        g_ptr_array_add(census->drawn, g_strdup(key));
}

static void draw(struct job *job)
{
    struct census *census = CONTAINER_OF(job, struct census, job);

    catalog_walk_keys(census->steward->catalog, census->undrawn, ROWS_PER_DRAW, draw_record,
                      census);
}

/* What the worker saw may have changed since. */
static void take_drawn(struct job *job)
{
    struct census *census = CONTAINER_OF(job, struct census, job);
    struct steward *steward = census->steward;

    for (guint i = 0; i < census->drawn->len; i++) {
        struct record record = catalog_get(steward->catalog, census->drawn->pdata[i]);

        census_observe(census, census->drawn->pdata[i], record.number != 0 ? &record : NULL);
    }
    g_ptr_array_set_size(census->drawn, 0);
    census->draw_level = census->level;
    if (census->undrawn->len > 0 && !steward->stopping)
        workers_submit(steward->hashers, job, draw, take_drawn);
    else
        g_clear_pointer(&census->undrawn, g_array_unref);
}

static unsigned level_for(const struct catalog_totals *totals)
{
    uint64_t samples = (totals->keys + totals->bytes / BYTES_PER_LOT) / SAMPLE_MOST;

    return samples > 0 ? g_bit_storage(samples) : 0;
}

static void begin_drawing(struct census *census)
{
    struct steward *steward = census->steward;

    catalog_commit(steward->catalog);
    census->level = census->draw_level = level_for(&steward->catalog->totals);
    census->undrawn = key_ranges_all();
    workers_submit(steward->hashers, &census->job, draw, take_drawn);
}

void census_refresh(struct census *census)
{
    if (!census->undrawn && g_tree_nnodes(census->sample) < SAMPLE_LEAST &&
        level_for(&census->steward->catalog->totals) < census->level)
        begin_drawing(census);
}

static bool is_pending_for(const struct target *target, const char *key,
                           const struct record *record)
{
    const struct lane *lane = &target->lanes[LANE_HISTORY];

    return lane->state == LANE_OPEN &&
           (record->number >= lane->subtask.next || flights_find(&lane->flights, record->number)) &&
           lane_carries(lane, key, record);
}

static bool is_pending(const struct census *census, GTreeNode *node)
{
    const GPtrArray *targets = census->steward->outflow->targets;

    for (guint i = 0; i < targets->len; i++) {
        if (is_pending_for(targets->pdata[i], g_tree_node_key(node), record_at(node)))
            return true;
    }
    return false;
}

/* NULL past the range's end. */
static GTreeNode *within(const struct key_range *keys, GTreeNode *node)
{
    return node && key_range_has(keys, g_tree_node_key(node)) ? node : NULL;
}

static GTreeNode *first_of(const struct census *census, const struct key_range *keys)
{
    return within(keys, g_tree_lower_bound(census->sample, keys->low));
}

static double keys_behind(const struct census *census, GTreeNode *node)
{
    return 1 / chance_of(record_at(node), census->level);
}

static bool holds_deletes(const struct census *census)
{
    const GPtrArray *targets = census->steward->outflow->targets;

    for (guint i = 0; i < targets->len; i++) {
        if (((const struct target *)targets->pdata[i])->held.count > 0)
            return true;
    }
    return false;
}

struct range_load census_weigh(const struct census *census, const struct key_range *keys)
{
    double live = 0;
    double pending = 0;
    double bytes = 0;

    for (GTreeNode *node = first_of(census, keys); node;
         node = within(keys, g_tree_node_next(node))) {
        double count = keys_behind(census, node);

        live += record_is_tombstone(record_at(node)) ? 0 : count;
        if (!is_pending(census, node))
            continue;
        pending += count;
        bytes += count * (double)item_bytes(&record_at(node)->item);
    }
    return (struct range_load){(uint64_t)live, (uint64_t)pending, (uint64_t)bytes,
                               holding_is_listing(census->steward->holding, keys),
                               holds_deletes(census)};
}

static double work_at(const struct census *census, GTreeNode *node)
{
    return keys_behind(census, node) * (double)(BYTES_PER_KEY + item_bytes(&record_at(node)->item));
}

static bool is_front_in(const struct census *census, const struct key_range *keys, const char *key)
{
    const struct tenure *tenure =
        key ? tenures_find(holding_tenures(census->steward->holding), key) : NULL;

    return tenure && !(tenure->marks & TENURE_SCANNED) && key_range_has(keys, key);
}

/* Nothing tells how much is yet to be listed. The best guess is as much again as has been. */
static void add_fronts(const struct census *census, const struct key_range *keys, double listed,
                       GArray *points)
{
    guint first = points->len;

    for (size_t i = 0; i < FRONTS; i++) {
        if (is_front_in(census, keys, census->fronts[i]))
            g_array_append_val(points, (struct point){.key = census->fronts[i]});
    }
    for (guint i = first; i < points->len; i++)
        g_array_index(points, struct point, i).weight = listed / (points->len - first);
}

static int compare_points(const void *a, const void *b)
{
    return strcmp(((const struct point *)a)->key, ((const struct point *)b)->key);
}

/* In order. Each has some weight. */
static GArray *points_of(const struct census *census, const struct key_range *keys,
                         enum range_measure measure)
{
    GArray *points = g_array_new(false, false, sizeof(struct point));
    double listed = BYTES_PER_KEY;

    for (GTreeNode *node = first_of(census, keys); node;
         node = within(keys, g_tree_node_next(node))) {
        struct point point = {g_tree_node_key(node), measure == MEASURE_KEYS
                                                         ? keys_behind(census, node)
                                                         : work_at(census, node)};

        listed += point.weight;
        if (measure == MEASURE_KEYS ? !record_is_tombstone(record_at(node))
                                    : is_pending(census, node))
            g_array_append_val(points, point);
    }
    if (measure == MEASURE_WORK)
        add_fronts(census, keys, listed, points);
    g_array_sort(points, compare_points);
    return points;
}

/* The shortest beginning of `above` that is after `below`; NULL if that is no text, or none is. */
static char *bound_between(const char *below, const char *above)
{
    size_t length = 0;

    while (above[length] != '\0' && above[length] == below[length])
        length++;
    if (above[length] == '\0')
        return NULL;
    length = (size_t)(g_utf8_find_next_char(above + length, NULL) - above);
    return g_utf8_validate_len(above, length, NULL) ? g_strndup(above, length) : NULL;
}

char *census_find_split(const struct census *census, const struct key_range *keys,
                        enum range_measure measure, double share)
{
    g_autoptr(GArray) list = points_of(census, keys, measure);
    const struct point *points = (const struct point *)list->data;
    double wanted = 0;
    double below = 0;
    char *bound = NULL;

    for (guint i = 0; i < list->len; i++)
        wanted += points[i].weight * share;
    /* The last place will do if no better one comes. */
    for (guint i = 1; i < list->len && !bound; i++) {
        below += points[i - 1].weight;
        if (below + points[i].weight / 2 >= wanted || i == list->len - 1)
            bound = bound_between(points[i - 1].key, points[i].key);
    }
    return bound;
}

GPtrArray *census_pick_keys(const struct census *census, size_t most)
{
    if (census->undrawn)
        return NULL;

    g_autoptr(GArray) list = points_of(census, &(struct key_range){"", NULL}, MEASURE_KEYS);
    const struct point *points = (const struct point *)list->data;
    GPtrArray *keys = g_ptr_array_new_with_free_func(g_free);
    double total = 0;
    double below = 0;

    for (guint i = 0; i < list->len; i++)
        total += points[i].weight;
    for (guint i = 0; i < list->len && keys->len < most; i++) {
        below += points[i].weight;
        if (below * (double)most >= total * (keys->len + 0.5))
            g_ptr_array_add(keys, g_strdup(points[i].key));
    }
    return keys;
}

static int compare_keys(const void *a, const void *b, void *unused)
{
    (void)unused;
    return strcmp(a, b);
}

struct census *census_new(struct steward *steward)
{
    struct census *census = g_new0(struct census, 1);

    census->steward = steward;
    census->sample = g_tree_new_full(compare_keys, NULL, g_free, g_free);
    census->drawn = g_ptr_array_new_with_free_func(g_free);
    begin_drawing(census);
    return census;
}

void census_free(struct census *census)
{
    for (size_t i = 0; i < FRONTS; i++)
        g_free(census->fronts[i]);
    g_ptr_array_unref(census->drawn);
    g_tree_unref(census->sample);
    g_free(census);
}
