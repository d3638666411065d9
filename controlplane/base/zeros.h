#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

static inline bool is_all_zeros(const void *data, size_t length)
{
    const uint8_t *bytes = data;

    return length == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, length - 1) == 0);
}
