#include "tests/sim/sim_path.h"

#include "dataplane/link/tuning.h"
#include "dataplane/memory.h"
#include "tests/sim/chance.h"

#include <math.h>
#include <string.h>

static bool precedes(const struct sim_datagram *a, const struct sim_datagram *b)
{
    return a->arrival != b->arrival ? a->arrival < b->arrival : a->order < b->order;
}

static uint8_t *schedule(struct sim_path *path, uint64_t arrival, const uint8_t *bytes,
                         size_t length, size_t hollow)
{
    if (path->count == path->capacity) {
        path->capacity = 2 * path->capacity + 64;
        path->heap = memory_checked(realloc(path->heap, path->capacity * sizeof(*path->heap)));
    }
    struct sim_datagram added = {arrival, path->scheduled++, length, hollow,
                                 memory_checked(malloc(length))};
    memcpy(added.bytes, bytes, length);
    size_t place = path->count++;
    for (; place > 0 && precedes(&added, &path->heap[(place - 1) / 2]); place = (place - 1) / 2)
        path->heap[place] = path->heap[(place - 1) / 2];
    path->heap[place] = added;
    return added.bytes;
}

struct sim_datagram sim_path_take(struct sim_path *path)
{
    struct sim_datagram *heap = path->heap;
    struct sim_datagram first = heap[0];
    struct sim_datagram last = heap[--path->count];
    size_t place = 0;
    for (size_t child = 1; child < path->count; place = child, child = 2 * child + 1) {
        child += child + 1 < path->count && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[place] = heap[child];
    }
    heap[place] = last;
    return first;
}

uint64_t sim_path_next_arrival(const struct sim_path *path)
{
    return path->count == 0 ? NEVER : path->heap[0].arrival;
}

void sim_path_clear(struct sim_path *path)
{
    for (size_t i = 0; i < path->count; i++)
        free(path->heap[i].bytes);
    free(path->heap);
}

static void change_shape(struct sim_path_shape *shape)
{
    if (shape->later_longest > 0)
        shape->longest = shape->later_longest;
    if (shape->later_bits_per_second > 0)
        shape->bits_per_second = shape->later_bits_per_second;
    if (shape->later_delay > 0)
        shape->delay = shape->later_delay;
}

static bool pass_bottleneck(struct sim_path *path, uint64_t now, size_t length)
{
    double bytes_per_nanosecond = path->shape.bits_per_second / 8e9;
    double start = fmax(path->busy_until, (double)now);
    double wait = start - (double)now;
    path->offered++;
    if (wait * bytes_per_nanosecond > (double)path->shape.queue_bytes) {
        path->overflowed++;
        return false;
    }
    path->busy_until = start + (double)(length + path->shape.framing) / bytes_per_nanosecond;
    path->waits.count++;
    path->waits.total += (uint64_t)wait;
    path->waits.longest = greater(path->waits.longest, (uint64_t)wait);
    return true;
}

/* Runs of loss follow Gilbert's model: two states, in one of which all is lost. */
static bool is_lost(struct sim_path *path)
{
    const struct sim_path_shape *shape = &path->shape;
    double chance = shape->loss;
    if (shape->loss_run > 1)
        chance = path->losing ? 1 - 1 / shape->loss_run : chance / (1 - chance) / shape->loss_run;
    path->losing = chance_of(&path->chance, chance);
    return path->losing;
}

uint64_t sim_path_carry(struct sim_path *path, uint64_t now, size_t length)
{
    struct sim_path_shape *shape = &path->shape;
    if (now >= shape->change_at)
        change_shape(shape);
    bool cut = now >= shape->outage_start && now - shape->outage_start < shape->outage_length;
    if (cut || (shape->longest > 0 && length > shape->longest))
        return NEVER;
    struct sim_path *bottleneck = path->bottleneck != NULL ? path->bottleneck : path;
    if (!pass_bottleneck(bottleneck, now, length) || is_lost(path))
        return NEVER;

    uint64_t arrival = (uint64_t)bottleneck->busy_until + shape->delay;
    if (shape->jitter == 0)
        return arrival;
    /* Drawn only once a hold-up is over, or a busy path would always have nearly all of it. */
    if (arrival > path->last_arrival)
        path->last_arrival = arrival + chance_between(&path->chance, 0, shape->jitter);
    return path->last_arrival;
}

void sim_path_send(struct sim_path *path, uint64_t now, const uint8_t *bytes, size_t length)
{
    sim_path_send_hollow(path, now, bytes, length, 0);
}

void sim_path_send_hollow(struct sim_path *path, uint64_t now, const uint8_t *bytes, size_t length,
                          size_t hollow)
{
    const struct sim_path_shape *shape = &path->shape;
    uint64_t *chance = &path->chance;
    uint64_t arrival = sim_path_carry(path, now, length + hollow);
    if (arrival == NEVER)
        return;
    if (chance_of(chance, shape->duplication))
        schedule(path, arrival, bytes, length, hollow);
    if (chance_of(chance, shape->replay))
        schedule(path, arrival + chance_between(chance, 1, 3 * SECOND), bytes, length, hollow);
    if (chance_of(chance, shape->reordering))
        arrival += chance_between(chance, 0, shape->reorder_delay);
    if (chance_of(chance, shape->truncation))
        length = chance_between(chance, 1, length);
    uint8_t *copy = schedule(path, arrival, bytes, length, hollow);
    if (chance_of(chance, shape->corruption)) {
        /* Half of the damage is to the first header, which steers where a packet is opened. */
        size_t reach = chance_of(chance, 0.5) ? lesser(length, 24) : length;
        copy[chance_next(chance) % reach] ^= 1 << chance_between(chance, 0, 7);
    }
}
