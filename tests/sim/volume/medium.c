#include "tests/sim/volume/medium.h"

void medium_begin(struct medium *medium, size_t count, size_t width)
{
    *medium = (struct medium){
        .width = width,
        .cached = world_allocate(count * width),
        .durable = world_allocate(count * width),
        .unsynced = g_array_new(false, false, sizeof(struct medium_change)),
    };
}

void medium_end(struct medium *medium)
{
    g_array_unref(medium->unsynced);
}

static void store(const struct medium *medium, uint8_t *values, size_t index, const void *value)
{
    memcpy(values + index * medium->width, value, medium->width);
}

void medium_write(struct medium *medium, size_t index, const void *values, size_t count,
                  const uint64_t *completed)
{
    const uint8_t *kept = world_copy(values, count * medium->width);
    guint first = medium->unsynced->len;

    memcpy(medium->cached + index * medium->width, kept, count * medium->width);
    g_array_set_size(medium->unsynced, first + count);
    for (size_t i = 0; i < count; i++)
        g_array_index(medium->unsynced, struct medium_change, first + i) =
            (struct medium_change){index + i, kept + i * medium->width, completed};
}

void medium_set(struct medium *medium, size_t index, const void *value)
{
    store(medium, medium->cached, index, value);
    store(medium, medium->durable, index, value);
}

void medium_sync(struct medium *medium, uint64_t moment)
{
    struct medium_change *changes = (struct medium_change *)(void *)medium->unsynced->data;
    guint left = 0;

    for (guint i = 0; i < medium->unsynced->len; i++) {
        struct medium_change change = changes[i];
        guint earlier = left;

        if (*change.completed == 0 || *change.completed > moment) {
            changes[left++] = change;
            continue;
        }
        store(medium, medium->durable, change.index, change.value);
        /* What it wrote over cannot come back. */
        left = 0;
        for (guint j = 0; j < earlier; j++) {
            if (changes[j].index != change.index)
                changes[left++] = changes[j];
        }
    }
    g_array_set_size(medium->unsynced, left);
}

void medium_draw_survivors(const struct medium *medium, enum survival survival, void *values)
{
    for (guint i = 0; i < medium->unsynced->len && survival != SURVIVE_NONE; i++) {
        const struct medium_change *change = medium_change(medium, i);

        if (survival == SURVIVE_ALL || roll() & 1)
            store(medium, values, change->index, change->value);
    }
}

void medium_cut(struct medium *medium, enum survival survival)
{
    medium_draw_survivors(medium, survival, medium->durable);
    for (guint i = 0; i < medium->unsynced->len; i++) {
        size_t index = medium_change(medium, i)->index;

        store(medium, medium->cached, index, medium->durable + index * medium->width);
    }
    g_array_set_size(medium->unsynced, 0);
}
