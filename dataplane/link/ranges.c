#include "dataplane/link/ranges.h"

#include "dataplane/link/tuning.h"
#include "dataplane/memory.h"

#include <string.h>

/* How many ranges start at or before `number`. */
static uint32_t count_started(const struct ranges *ranges, uint64_t number)
{
    uint32_t count = ranges->count;
    while (count > 0 && ranges->items[count - 1].start > number)
        count--;
    return count;
}

static void insert(struct ranges *ranges, uint32_t index, struct range range)
{
    if (ranges->count == ranges->capacity) {
        ranges->capacity = 2 * ranges->capacity + 1;
        ranges->items = memory_checked(realloc(ranges->items, ranges->capacity * sizeof(range)));
    }
    struct range *place = &ranges->items[index];
    memmove(place + 1, place, (ranges->count++ - index) * sizeof(range));
    *place = range;
}

void ranges_add(struct ranges *ranges, struct range added)
{
    if (ranges->count > 0 && ranges->items[ranges->count - 1].end == added.start) {
        ranges->items[ranges->count - 1].end = added.end;
        return;
    }
    uint32_t end = count_started(ranges, added.end);
    uint32_t first = end;
    while (first > 0 && ranges->items[first - 1].end >= added.start)
        first--;
    if (first == end) {
        insert(ranges, first, added);
        return;
    }
    ranges->items[first].start = lesser(added.start, ranges->items[first].start);
    ranges->items[first].end = greater(added.end, ranges->items[end - 1].end);
    ranges_remove(ranges, first + 1, end - first - 1);
}

bool ranges_overlap(const struct ranges *ranges, struct range range)
{
    uint32_t count = count_started(ranges, range.end - 1);
    return count > 0 && ranges->items[count - 1].end > range.start;
}

bool ranges_touch(const struct ranges *ranges, struct range range)
{
    uint32_t count = count_started(ranges, range.end);
    return count > 0 && ranges->items[count - 1].end >= range.start;
}

void ranges_remove(struct ranges *ranges, uint32_t index, uint32_t count)
{
    if (count == 0)
        return;
    ranges->count -= count;
    struct range *place = &ranges->items[index];
    memmove(place, place + count, (ranges->count - index) * sizeof(*place));
}

void ranges_clear(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){0};
}
