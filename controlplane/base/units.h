/* Sizes and times as operators write and read them. Units may be in any letter case. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* 512M, 1.5G, 4GiB: powers of 1024. 500MB: powers of 1000. A bare number is bytes. */
bool units_parse_size(const char *text, uint64_t *bytes, GError **error);

/* 500ms, 30s, 5m, 1.5h, 7d, 2w, 1h30m. A bare number is seconds. */
bool units_parse_time(const char *text, uint64_t *microseconds, GError **error);

struct units_text {
    char text[32];
};

struct units_text units_size(double bytes);   /* 1.5 GiB */
struct units_text units_time(double seconds); /* 2m 5s */

/* 1h30m: as units_parse_time() reads it. */
struct units_text units_exact_time(uint64_t seconds);
