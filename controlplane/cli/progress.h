/* A progress bar on standard error, which is a terminal. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    /* A key costs about as much as this many bytes, so that small files count as work too. */
    KEY_WEIGHT = 16 * 1024
};

/* Summed over the targets in a status. */
struct totals {
    double done_keys;
    double done_bytes;
    double pending_keys;
    double pending_bytes;
    bool has_keys; /* not all are volumes */
};

/* Starts zeroed. */
struct progress {
    struct totals first;
    struct totals latest;
    int64_t first_time;
    int64_t latest_time;
    double rate; /* bytes a second, smoothed */
    bool drawn;
};

bool progress_is_wanted(void);
void progress_show(struct progress *progress, const json_t *status);
/* Any printable line in place of the last, cut to the terminal's width. */
void progress_draw(const char *line);
void progress_erase(void);
