#include "tests/sim/world.h"

#include "dataplane/checksum.h"
#include "tests/sim/chance.h"

#include <stdio.h>

/* Over a hundred times what a run needs. */
enum {
    EVENTS_MAX = 3 * 1000 * 1000
};

struct event {
    int64_t due;
    uint64_t serial;
    void (*run)(void *context);
    void *context;
};

struct world world;

static uint64_t chance;
static uint64_t scheduled;
static GArray *agenda; /* struct event, the next one last */
static GPtrArray *allocations;

void world_begin(uint64_t seed, bool tracing)
{
    g_clear_pointer(&world.failure, g_free);
    world.now = SECONDS(1);
    world.tracing = tracing;
    world.digest = 0;
    chance = chance_next(&seed);
    scheduled = 0;
    agenda = g_array_new(false, false, sizeof(struct event));
    allocations = g_ptr_array_new_with_free_func(g_free);
}

void world_end(void)
{
    g_array_unref(agenda);
    g_ptr_array_unref(allocations);
}

void *world_allocate(size_t size)
{
    void *memory = g_malloc0(MAX(size, 1));

    g_ptr_array_add(allocations, memory);
    return memory;
}

void *world_copy(const void *data, size_t size)
{
    return size > 0 ? memcpy(world_allocate(size), data, size) : world_allocate(0);
}

void world_schedule(int64_t delay, void (*run)(void *context), void *context)
{
    struct event event = {world.now + MAX(delay, 0), scheduled++, run, context};
    guint place = agenda->len;

    while (place > 0 && g_array_index(agenda, struct event, place - 1).due <= event.due)
        place--;
    g_array_insert_val(agenda, place, event);
    if (scheduled == EVENTS_MAX)
        world_fail("restless: the sites never come to rest");
}

bool world_step(int64_t until)
{
    if (agenda->len == 0 || g_array_index(agenda, struct event, agenda->len - 1).due > until)
        return false;

    struct event event = g_array_index(agenda, struct event, agenda->len - 1);

    g_array_set_size(agenda, agenda->len - 1);
    world.now = MAX(world.now, event.due);
    world.digest = world.digest * 31 + (event.serial ^ (uint64_t)world.now);
    event.run(event.context);
    return true;
}

void world_run_for(int64_t duration)
{
    int64_t until = world.now + duration;

    while (!world.failure && world_step(until))
        continue;
    world.now = MAX(world.now, until);
}

uint64_t roll(void)
{
    return chance_next(&chance);
}

unsigned roll_below(unsigned count)
{
    return (unsigned)(roll() % count);
}

bool roll_percent(unsigned percent)
{
    return roll_below(100) < percent;
}

int64_t roll_delay(int64_t longest)
{
    uint64_t bound = (uint64_t)longest >> roll_below(MIN(g_bit_storage(longest), 12));

    return (int64_t)(roll() % (bound + 1));
}

void world_absorb(const void *data, size_t length)
{
    world.digest = checksum(world.digest, data, length);
}

void trace(const char *who, const char *format, ...)
{
    va_list arguments;

    if (!world.tracing || world.failure)
        return;
    printf("%11.6f %-4s ", (double)world.now / SECONDS(1), who);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

void world_fail(const char *format, ...)
{
    va_list arguments;

    if (world.failure)
        return;
    va_start(arguments, format);
    world.failure = g_strdup_vprintf(format, arguments);
    va_end(arguments);
}
