#include "controlplane/volume/mirror/copy.h"

enum {
    STREAK_MIN = 2,
    STREAK_GAP_MAX = 8, /* so many sequential writers can be told apart */
    AHEAD_PER_STREAK = 4,
    CROWD_MIN = 4,
};

void regions_init(struct regions *regions)
{
    regions->by_index = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free);
}

void regions_destroy(struct regions *regions)
{
    g_hash_table_destroy(regions->by_index);
}

static struct region *find(const struct regions *regions, uint64_t index)
{
    return g_hash_table_lookup(regions->by_index, &index);
}

static uint64_t regions_in_volume(const struct mirror *mirror)
{
    return (mirror->state.size + mirror->geometry.region - 1) / mirror->geometry.region;
}

static struct region *add(struct regions *regions, uint64_t index)
{
    struct region *region = g_new0(struct region, 1);

    region->index = index;
    region->link.data = region;
    g_hash_table_insert(regions->by_index, &region->index, region);
    g_queue_push_tail_link(&regions->by_use, &region->link);
    return region;
}

static bool unmark_oldest(struct mirror *mirror)
{
    struct regions *regions = &mirror->regions;
    struct region *oldest = g_queue_peek_head(&regions->by_use);

    if (!oldest || oldest->pins > 0)
        return false;
    if (oldest->clean_at > mirror->durable.settled)
        return false;
    g_queue_unlink(&regions->by_use, &oldest->link);
    g_hash_table_remove(regions->by_index, &oldest->index);
    durable_change_state(mirror);
    return true;
}

static struct region *mark(struct mirror *mirror, uint64_t index)
{
    struct regions *regions = &mirror->regions;
    unsigned cap = mirror->geometry.active_regions_max;

    if (regions->by_use.length >= cap && !unmark_oldest(mirror))
        return NULL;

    struct region *region = add(regions, index);

    region->marked_by = durable_change_state(mirror);
    /* One half is made durable while the other half fills. */
    if (++regions->marks_since_settling > cap / 2 && regions_in_volume(mirror) > cap)
        durable_settle(mirror);
    return region;
}

/* A sequential writer finds its next regions marked, many at a time. */
static void mark_ahead(struct mirror *mirror, struct region *region)
{
    struct regions *regions = &mirror->regions;
    const struct region *before = find(regions, region->index - 1);

    region->ordinal = ++regions->first_uses;
    if (before && before->ordinal > 0 && region->ordinal - before->ordinal <= STREAK_GAP_MAX)
        region->streak = MIN(before->streak + 1, mirror->geometry.active_regions_max);
    if (region->streak < STREAK_MIN)
        return;

    unsigned ahead =
        MIN(region->streak * AHEAD_PER_STREAK, mirror->geometry.active_regions_max / 8);
    uint64_t end = MIN(region->index + 1 + ahead, regions_in_volume(mirror));

    if (find(regions, region->index + 1 + ahead / 2))
        return;
    for (uint64_t index = region->index + 1; index < end; index++)
        if (!find(regions, index) && !mark(mirror, index))
            return;
}

/*
 * Scattered writes that crowd in one part of the volume would each wait for a mark of their own.
 * The whole part is marked instead, if that takes no other region's place.
 */
static void mark_around(struct mirror *mirror, const struct region *region)
{
    struct regions *regions = &mirror->regions;
    unsigned cap = mirror->geometry.active_regions_max;
    unsigned part = MAX(cap / 8, 1);
    uint64_t first = region->index - region->index % part;
    uint64_t end = MIN(first + part, regions_in_volume(mirror));
    unsigned marked = 0;

    if (regions->by_use.length == cap || region->streak >= STREAK_MIN)
        return;
    for (uint64_t index = first; index < end; index++)
        marked += find(regions, index) != NULL;
    if (marked < CROWD_MIN || regions->by_use.length + (end - first - marked) > cap)
        return;
    for (uint64_t index = first; index < end; index++)
        if (!find(regions, index))
            mark(mirror, index);
}

static void note_use(struct regions *regions, struct region *region)
{
    g_queue_unlink(&regions->by_use, &region->link);
    g_queue_push_tail_link(&regions->by_use, &region->link);
}

struct region *regions_pin(struct mirror *mirror, uint64_t offset)
{
    struct regions *regions = &mirror->regions;
    uint64_t index = offset / mirror->geometry.region;
    struct region *region = find(regions, index);

    if (!region)
        region = mark(mirror, index);
    if (!region) {
        const struct region *oldest = g_queue_peek_head(&regions->by_use);

        if (oldest->pins == 0 && oldest->clean_at > mirror->durable.settlings_begun)
            durable_settle(mirror);
        return NULL;
    }
    region->pins++;
    note_use(regions, region);
    if (region->ordinal == 0)
        mark_ahead(mirror, region);
    if (!regions_is_marked(mirror, region) && region->pins == 1)
        mark_around(mirror, region);
    return region;
}

bool regions_is_marked(const struct mirror *mirror, const struct region *region)
{
    return durable_is_stored(mirror, region->marked_by);
}

void regions_unpin(struct mirror *mirror, struct region *region)
{
    region->pins--;
    region->clean_at = mirror->durable.settlings_begun + 1;
    note_use(&mirror->regions, region);
}

void regions_clear(struct mirror *mirror)
{
    while (unmark_oldest(mirror))
        continue;
}

void regions_encode(struct encoder *out, const struct regions *regions)
{
    encode_number(out, regions->by_use.length);
    for (const GList *link = regions->by_use.head; link; link = link->next)
        encode_number(out, ((const struct region *)link->data)->index);
}

void regions_decode(struct decoder *in, struct mirror *mirror)
{
    uint64_t count = decode_at_most(in, mirror->geometry.active_regions_max);

    for (; count > 0 && !in->failed; count--) {
        uint64_t index = decode_number(in);

        if (index >= regions_in_volume(mirror) || find(&mirror->regions, index))
            in->failed = true;
        else
            add(&mirror->regions, index)->clean_at = 1;
    }
}
