/* Builds the checksum() of content from those of its parts, without another pass over the bytes. */
#pragma once

#include <stdint.h>

/* Of `first`'s bytes followed by `second`'s. */
uint64_t content_sum_join(uint64_t first, uint64_t second, uint64_t second_length);
/* Of `sum`'s bytes followed by a hole, which counts as zeros. */
uint64_t content_sum_skip(uint64_t sum, uint64_t hole_length);
