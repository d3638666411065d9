#pragma once

#include <isa-l/crc64.h>
#include <stddef.h>
#include <stdint.h>

/* CRC-64/XZ. Begin with 0, or go on from an earlier result. Finds damage; proves no equality. */
static inline uint64_t checksum(uint64_t so_far, const void *data, size_t length)
{
    return crc64_ecma_refl(so_far, data, length);
}
