/* How fast the counters of a status rose, from each reading to the next. */
#pragma once

#include <glib.h>
#include <jansson.h>

enum {
    TREND_LENGTH = 240
};

struct trend;
struct trends;

struct trends *trends_new(void);
void trends_free(struct trends *trends);

/* Comes before the counters of each status. Frees the trends that the last one did not have. */
void trends_advance(struct trends *trends, const json_t *status);
/* Notes a counter, once for each status. The format makes its name. */
const struct trend *trends_note(struct trends *trends, double counter, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* How many rates it has. */
size_t trend_length(const struct trend *trend);
/* For each second. The latest has `age` 0. */
double trend_rate_at(const struct trend *trend, size_t age);
/* Of the latest `count` rates, or of as many as there are. 0 if there is none. */
double trend_mean(const struct trend *trend, size_t count);
