#pragma once

#include <stdio.h>
#include <stdlib.h>

/* Budgets bound what is allocated, so a refusal leaves no way on. As in GLib, it ends the process.
 */
static inline void *memory_checked(void *allocated)
{
    if (allocated == NULL) {
        (void)fputs("spate: out of memory\n", stderr);
        abort();
    }
    return allocated;
}

static inline void *memory_zeroed(size_t size)
{
    return memory_checked(calloc(1, size));
}
