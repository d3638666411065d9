/* Sizes, times and rates as operators write and read them. Units may be in any letter case. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* 512M, 1.5G, 4GiB: powers of 1024. 500MB: powers of 1000. A bare number is bytes. */
bool units_parse_size(const char *text, uint64_t *bytes, GError **error);

/* 500ms, 30s, 5m, 1.5h, 7d, 2w, 1h30m. A bare number is seconds. */
bool units_parse_time(const char *text, uint64_t *microseconds, GError **error);

/*
 * 200Mbit, 200Mbps, 1.5 Gbit/s, 50MB/s, 4MiB/s; in bytes a second. Here B is a byte and b a bit,
 * and what could be either, such as 200M or 50mb/s, is refused.
 */
bool units_parse_rate(const char *text, uint64_t *rate, GError **error);

struct units_text {
    char text[32];
};

struct units_text units_size(double bytes);   /* 1.5 GiB */
struct units_text units_time(double seconds); /* 2m 5s */
struct units_text units_rate(double bits);    /* 200 Mbit/s */

/* 1h30m: as units_parse_time() reads it. */
struct units_text units_exact_time(uint64_t seconds);
/* 100G, or 1536M: as units_parse_size() reads it. */
struct units_text units_exact_size(uint64_t bytes);
