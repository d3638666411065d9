#include "controlplane/volume/disk/slots.h"

#include "controlplane/base/codec.h"
#include "controlplane/volume/disk/io.h"
#include "dataplane/checksum.h"

struct sector {
    uint64_t generation;
    uint64_t length; /* of the whole content */
    uint8_t part[488];
    uint64_t check;
};

G_STATIC_ASSERT(sizeof(struct sector) == 512);

enum {
    PART = sizeof(((struct sector *)NULL)->part),
    SECTORS = SLOT_BYTES / sizeof(struct sector),
    SECTORS_A_PAGE = IO_PAGE / sizeof(struct sector),
};

struct verdict {
    enum {
        SLOT_WHOLE,
        SLOT_TORN,
        SLOT_DAMAGED
    } state;
    uint64_t generation;
    size_t length;
};

static uint64_t check_of(const struct slots *slots, const struct sector *sector, size_t index)
{
    return htole64(checksum(slots->seed + index, sector, offsetof(struct sector, check)));
}

static bool is_sound(const struct slots *slots, const struct sector *slot, size_t index)
{
    return slot[index].check == check_of(slots, &slot[index], index) &&
           le64toh(slot[index].length) <= SLOT_CONTENT_MAX;
}

static size_t sectors_for(size_t length)
{
    size_t page = PART * SECTORS_A_PAGE;

    return MAX((length + page - 1) / page, 1) * SECTORS_A_PAGE;
}

static void fill(const struct slots *slots, struct sector *slot, size_t sectors,
                 const uint8_t *content, size_t length)
{
    for (size_t i = 0; i < sectors; i++) {
        slot[i] = (struct sector){htole64(slots->generation), .length = htole64(length)};
        if (i * PART < length)
            memcpy(slot[i].part, content + i * PART, MIN(PART, length - i * PART));
        slot[i].check = check_of(slots, &slot[i], i);
    }
}

void slots_format(struct slots *slots, uint8_t *both)
{
    slots->generation = 0;
    slots->current = 0;
    fill(slots, (struct sector *)both, SECTORS, NULL, 0);
    memcpy(both + SLOT_BYTES, both, SLOT_BYTES);
}

size_t slots_pack(struct slots *slots, const uint8_t *content, size_t length, uint8_t *slot)
{
    g_assert(length <= SLOT_CONTENT_MAX);
    slots->generation++;
    slots->current ^= 1;
    fill(slots, (struct sector *)slot, sectors_for(length), content, length);
    return sectors_for(length) * sizeof(struct sector);
}

/* Every save writes the first page, so any sound sector of that tells its generation. */
static struct verdict judge(const struct slots *slots, const struct sector *slot)
{
    size_t first = 0;

    while (first < SECTORS_A_PAGE && !is_sound(slots, slot, first))
        first++;
    if (first == SECTORS_A_PAGE)
        return (struct verdict){SLOT_DAMAGED, UINT64_MAX, 0};

    struct verdict verdict = {SLOT_WHOLE, le64toh(slot[first].generation),
                              le64toh(slot[first].length)};

    for (size_t i = 0; i < sectors_for(verdict.length); i++) {
        if (!is_sound(slots, slot, i))
            verdict.state = SLOT_DAMAGED;
        else if (le64toh(slot[i].generation) != verdict.generation)
            return (struct verdict){.state = SLOT_TORN};
    }
    return verdict;
}

/* No generation is used twice, or the remains of two torn saves could pass for a whole one. */
static void note_generations(struct slots *slots, const struct sector *slot)
{
    for (size_t i = 0; i < SECTORS; i++) {
        if (is_sound(slots, slot, i))
            slots->generation = MAX(slots->generation, le64toh(slot[i].generation));
    }
}

bool slots_load(struct slots *slots, const uint8_t *both, uint8_t *content, size_t *length)
{
    const struct sector *slot[2];
    struct verdict verdicts[2];

    slots->generation = 0;
    for (size_t i = 0; i < 2; i++) {
        slot[i] = (const struct sector *)(both + i * SLOT_BYTES);
        verdicts[i] = judge(slots, slot[i]);
        note_generations(slots, slot[i]);
    }
    slots->current = verdicts[1].generation > verdicts[0].generation;
    if (verdicts[slots->current].state != SLOT_WHOLE)
        return false;
    *length = verdicts[slots->current].length;
    for (size_t i = 0; i * PART < *length; i++)
        memcpy(content + i * PART, slot[slots->current][i].part, MIN(PART, *length - i * PART));
    return true;
}
