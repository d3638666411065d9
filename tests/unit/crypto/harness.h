/* cmocka, and what the tests of crypto/ share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <glib.h>

/* Returns the number of bytes. */
static inline size_t from_hex(const char *hex, uint8_t *bytes)
{
    size_t size = 0;

    for (; *hex; hex += 2)
        bytes[size++] = g_ascii_xdigit_value(hex[0]) << 4 | g_ascii_xdigit_value(hex[1]);
    return size;
}

static inline void fill_randomly(GRand *random, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)g_rand_int(random);
}
