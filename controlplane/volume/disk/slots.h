/*
 * Two slots that take turns in holding a small content. Each sector carries its own checksum and
 * the generation of its save. A disk writes a sector whole or not at all, so a save that was cut
 * short leaves sound sectors of several generations, and a sector that fails its checksum is
 * damage. Only the former may fall back on the other slot: that save was never answered.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SLOT_BYTES = 64 * 1024,
    SLOTS_BYTES = 2 * SLOT_BYTES,
    SLOT_CONTENT_MAX = SLOT_BYTES / 512 * 488,
};

struct slots {
    uint64_t seed;       /* of the checksums; it ties them to one file */
    uint64_t generation; /* the highest that was ever begun */
    unsigned current;
};

/* Fills SLOTS_BYTES so that they hold no content. */
void slots_format(struct slots *slots, uint8_t *both);
/* Finds the newest content, of at most SLOT_CONTENT_MAX bytes. False if that may be damaged. */
bool slots_load(struct slots *slots, const uint8_t *both, uint8_t *content, size_t *length);
/* Makes the other slot current. Returns how many bytes of `slot` to write there: whole pages. */
size_t slots_pack(struct slots *slots, const uint8_t *content, size_t length, uint8_t *slot);
