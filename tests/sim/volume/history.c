#include "tests/sim/volume/history.h"

struct layer {
    struct write *write;
    struct layer *older;
};

static uint64_t moments;
static struct reign *latest;

void history_clear(void)
{
    moments = 0;
    latest = NULL;
}

uint64_t history_moment(void)
{
    return ++moments;
}

struct reign *history_latest(void)
{
    return latest;
}

static cell stamp(uint64_t id, size_t index)
{
    return id << 32 | index;
}

cell history_junk(size_t index)
{
    return stamp(history_moment(), index);
}

cell write_value(const struct write *write, size_t index)
{
    return write->is_zero ? 0 : stamp(write->id, index);
}

struct reign *reign_begin(unsigned copy, const cell *image, uint64_t size)
{
    struct reign *reign = world_allocate(sizeof(*reign));

    *reign = (struct reign){
        .copy = copy,
        .base = world_allocate(plan.size_max),
        .newest = world_allocate(plan.size_max / CELL * sizeof(struct layer *)),
        .earlier = latest,
    };
    reign_grow(reign, image, size);
    return latest = reign;
}

void reign_grow(struct reign *reign, const cell *image, uint64_t size)
{
    for (; reign->cells < size / CELL; reign->cells++)
        reign->base[reign->cells] = image[reign->cells];
}

struct write *reign_write(struct reign *reign, size_t first, size_t cells, bool is_zero)
{
    struct write *write = world_allocate(sizeof(*write));
    struct layer *layers = world_allocate((cells + 1) * sizeof(*layers));

    *write = (struct write){history_moment(), first, cells, is_zero, NEVER, NEVER};
    for (size_t i = 0; i <= cells; i++) {
        struct layer **top = i < cells ? &reign->newest[first + i] : &reign->writes;

        layers[i] = (struct layer){write, *top};
        *top = &layers[i];
    }
    return write;
}

bool reign_has_news(const struct reign *reign)
{
    for (const struct layer *layer = reign->writes; layer; layer = layer->older) {
        if (layer->write->answered != NEVER && layer->write->answered > reign->last_flush)
            return true;
    }
    return false;
}

void reign_flush(struct reign *reign, uint64_t moment, uint64_t *promised)
{
    reign->last_flush = history_moment();
    for (struct layer *layer = reign->writes; layer; layer = layer->older) {
        struct write *write = layer->write;

        if (write->answered > moment || write->flushed != NEVER)
            continue;
        write->flushed = reign->last_flush;
        for (size_t i = write->first; promised && i < write->first + write->cells; i++)
            promised[i] = MAX(promised[i], write->id);
    }
}

bool reign_includes(const struct reign *reign, const struct write *write, size_t index, cell value)
{
    for (struct layer *layer = reign->newest[index]; layer && layer->write->id >= write->id;
         layer = layer->older) {
        if (write_value(layer->write, index) == value)
            return true;
    }
    return value == DAMAGE;
}

bool reign_was_written(const struct reign *reign, uint64_t moment, size_t index)
{
    for (struct layer *layer = reign->newest[index]; layer; layer = layer->older) {
        if (layer->write->answered <= moment)
            return true;
    }
    return false;
}

bool reign_is_current(const struct reign *reign, uint64_t moment, size_t index, cell value)
{
    for (struct layer *layer = reign->newest[index]; layer; layer = layer->older) {
        if (write_value(layer->write, index) == value)
            return true;
        if (layer->write->answered <= moment)
            return value == DAMAGE;
    }
    return value == reign->base[index] || value == DAMAGE;
}

bool history_is_as_new(uint64_t id, size_t index, cell value)
{
    for (const struct reign *reign = latest; reign; reign = reign->earlier) {
        if (reign_includes(reign, &(struct write){.id = id}, index, value))
            return true;
    }
    return false;
}

/* A value can be found from when it is submitted until a later one is flushed. */
static uint64_t first_chance(const struct reign *reign, uint64_t moment, size_t index, cell value)
{
    uint64_t first = NEVER;
    uint64_t until = NEVER;

    for (struct layer *layer = reign->newest[index]; layer; layer = layer->older) {
        if (write_value(layer->write, index) == value && layer->write->id < until)
            first = MAX(moment, layer->write->id);
        until = MIN(until, layer->write->flushed);
        if (until <= moment)
            return first;
    }
    return value == reign->base[index] ? moment : first;
}

bool reign_could_leave(const struct reign *reign, uint64_t moment, const cell *image, uint64_t size)
{
    size_t cells = size / CELL;

    /* Goes round until all cells in a row agree on one moment. */
    for (size_t i = 0, agreeing = 0; agreeing < reign->cells; i = (i + 1) % reign->cells) {
        cell value = i < cells ? image[i] : reign->base[i];
        uint64_t first = value == DAMAGE ? moment : first_chance(reign, moment, i, value);

        if (first == NEVER)
            return false;
        agreeing = first == moment ? agreeing + 1 : 1;
        moment = first;
    }
    return true;
}

bool history_could_leave(const cell *image, uint64_t size)
{
    for (const struct reign *reign = latest; reign; reign = reign->earlier) {
        if (reign_could_leave(reign, 0, image, size))
            return true;
    }
    return false;
}

/* As runs of OFFSET:ID. */
void history_trace_image(const char *who, const cell *image, uint64_t size)
{
    g_autoptr(GString) text = g_string_new(NULL);

    for (size_t i = 0; world.tracing && i < size / CELL; i++) {
        if (i > 0 && image[i] >> 32 == image[i - 1] >> 32)
            continue;
        g_string_append_printf(text, image[i] == DAMAGE ? " %zu:damage" : " %zu:#%u", i * CELL,
                               (unsigned)(image[i] >> 32));
    }
    trace(who, "holds%s", text->str);
}
