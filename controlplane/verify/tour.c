#include "controlplane/verify/tour.h"

#include "controlplane/feed/survey.h"
#include "controlplane/store/key_stretch.h"

#include <errno.h>

enum {
    DIRECTORIES_PER_LEG = 64,
    NAMES_BLOCK = 16 * 1024,
};

/* One job's listing. */
struct leg {
    struct job job;
    struct tour *tour; /* NULL once that is freed */
    struct store *store;
    bool types_only;
    GQueue unlisted;
    GStringChunk *names;
    GArray *found; /* struct store_lookup */
    guint passed;
};

struct tour {
    struct steward *steward;
    struct timer *wake;
    bool types_only;
    GSequence *unlisted;
    struct leg *under_way;
    GQueue ready;
};

static size_t depth_of(const char *key)
{
    size_t depth = key[0] != '\0';

    for (; *key; key++)
        depth += *key == '/';
    return depth;
}

/* At one depth, a listing that is open goes first, so that few are. */
static int deepest_first(const void *a, const void *b, void *unused)
{
    const struct unlisted *one = a;
    const struct unlisted *other = b;
    size_t rank = 2 * depth_of(one->key) + (one->cursor != NULL);
    size_t other_rank = 2 * depth_of(other->key) + (other->cursor != NULL);

    (void)unused;
    return (rank < other_rank) - (rank > other_rank);
}

static void add_failure(struct leg *leg, const char *directory, int error)
{
    struct store_lookup failure = {
        g_string_chunk_insert(leg->names, directory), {.type = ITEM_DIRECTORY}, .error = error};

    if (!store_directory_has_vanished(directory, error))
        g_array_append_val(leg->found, failure);
}

/*
 * A name that is too long to be a key can only be told of by its directory. So is a look that
 * failed by chance: a second may succeed, and what is beneath the name would go unseen.
 */
static void add_page(struct leg *leg, const char *directory, const struct store_page *page)
{
    int failure = 0;

    for (size_t i = 0; i < page->count; i++) {
        struct store_lookup entry = {page->entries[i].key, .item = page->entries[i].item};
        int error = page->entries[i].error;

        if (error && error != -EACCES && !leg->store->is_flat)
            failure = error;
        if (strlen(entry.key) > KEY_MAX)
            failure = -ENAMETOOLONG;
        else
            g_array_append_val(leg->found, entry);
    }
    if (failure)
        add_failure(leg, directory, failure);
}

static void list(struct job *job)
{
    struct leg *leg = CONTAINER_OF(job, struct leg, job);
    struct store_page *page = g_new0(struct store_page, 1);

    page->keys = leg->names;
    page->types_only = leg->types_only;
    page->may_fork = false;
    while (leg->found->len < STORE_PAGE_MAX && leg->unlisted.length > 0) {
        struct unlisted *directory = g_queue_peek_head(&leg->unlisted);

        page->cursor = directory->cursor;
        page->within = directory->stretch;
        page->count = 0;

        int error = leg->store->calls->list(leg->store, directory->key, page);

        if (error < 0)
            add_failure(leg, directory->key, error);
        else
            add_page(leg, directory->key, page);
        directory->cursor = page->cursor;
        if (!directory->cursor)
            unlisted_free(g_queue_pop_head(&leg->unlisted), leg->store);
    }
    g_free(page);
}

static void free_unlisted(void *unlisted, void *store)
{
    unlisted_free(unlisted, store);
}

static void leg_free(void *data)
{
    struct leg *leg = data;

    g_queue_foreach(&leg->unlisted, free_unlisted, leg->store);
    g_queue_clear(&leg->unlisted);
    g_string_chunk_free(leg->names);
    g_array_unref(leg->found);
    g_free(leg);
}

static void listed(struct job *job)
{
    struct leg *leg = CONTAINER_OF(job, struct leg, job);
    struct tour *tour = leg->tour;

    if (tour) {
        while (leg->unlisted.length > 0)
            g_sequence_insert_sorted(tour->unlisted, g_queue_pop_head(&leg->unlisted),
                                     deepest_first, NULL);
        tour->under_way = NULL;
        timer_start(tour->wake, 0);
    }
    if (tour && leg->found->len > 0)
        g_queue_push_tail(&tour->ready, leg);
    else
        leg_free(leg);
}

static void list_ahead(struct tour *tour)
{
    if (tour->under_way || tour->ready.length > 1 || g_sequence_is_empty(tour->unlisted))
        return;

    struct leg *leg = tour->under_way = g_new0(struct leg, 1);

    leg->tour = tour;
    leg->types_only = tour->types_only;
    leg->store = tour->steward->store;
    leg->names = g_string_chunk_new(NAMES_BLOCK);
    leg->found = g_array_new(false, false, sizeof(struct store_lookup));
    while (leg->unlisted.length < DIRECTORIES_PER_LEG && !g_sequence_is_empty(tour->unlisted)) {
        GSequenceIter *first = g_sequence_get_begin_iter(tour->unlisted);

        g_queue_push_tail(&leg->unlisted, g_sequence_get(first));
        g_sequence_remove(first);
    }
    workers_submit(tour->steward->lookers, &leg->job, list, listed);
}

static void enter_range(struct tour *tour, const struct key_range *range)
{
    g_autoptr(GArray) stretches = key_stretches(range);

    for (guint i = 0; i < stretches->len; i++)
        g_sequence_append(tour->unlisted,
                          unlisted_of_stretch(&g_array_index(stretches, struct key_range, i)));
}

struct tour *tour_start(struct steward *steward, struct timer *wake, bool types_only,
                        const GArray *keys)
{
    struct tour *tour = g_new(struct tour, 1);

    *tour = (struct tour){steward, wake, types_only, .unlisted = g_sequence_new(NULL)};
    if (!keys || !steward->store->is_flat) {
        tour_enter(tour, "");
        return tour;
    }
    for (guint i = 0; i < keys->len; i++)
        enter_range(tour, &g_array_index(keys, struct key_range, i));
    return tour;
}

void tour_free(struct tour *tour)
{
    if (tour->under_way)
        tour->under_way->tour = NULL;
    g_queue_clear_full(&tour->ready, leg_free);
    g_sequence_foreach(tour->unlisted, free_unlisted, tour->steward->store);
    g_sequence_free(tour->unlisted);
    g_free(tour);
}

void tour_enter(struct tour *tour, const char *directory)
{
    g_sequence_insert_sorted(tour->unlisted, unlisted_new(directory), deepest_first, NULL);
}

const struct store_lookup *tour_peek(struct tour *tour)
{
    const struct leg *leg = g_queue_peek_head(&tour->ready);

    list_ahead(tour);
    return leg ? &g_array_index(leg->found, struct store_lookup, leg->passed) : NULL;
}

void tour_pass(struct tour *tour)
{
    struct leg *leg = g_queue_peek_head(&tour->ready);

    if (++leg->passed == leg->found->len)
        leg_free(g_queue_pop_head(&tour->ready));
}

bool tour_is_over(const struct tour *tour)
{
    return !tour->under_way && tour->ready.length == 0 && g_sequence_is_empty(tour->unlisted);
}
