/* A limit as operators write it: a rate, or rates that follow the local clock. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SCHEDULE_RULES_MAX = 32,
    SCHEDULE_TEXT_MAX = 4095,
};

/* Rates are in bytes a second, and 0 is no limit. */
struct schedule_rule {
    uint8_t days;    /* on which it begins; bit 0 is Sunday */
    uint16_t start;  /* in minutes after midnight */
    uint16_t length; /* in minutes on the clock's face; up to a day */
    uint64_t rate;
};

/* Zeroed, it is no limit. */
struct schedule {
    struct schedule_rule rules[SCHEDULE_RULES_MAX];
    unsigned rule_count;
    uint64_t default_rate;
};

/* "200Mbit", or "Mon-Fri 08:00-18:00=200Mbit, Sat,Sun=none, 1Gbit". NULL is no limit. */
bool schedule_parse(const char *text, struct schedule *schedule, GError **error);

bool schedule_equal(const struct schedule *one, const struct schedule *other);

/* The rate of the first rule that covers this second since 1970 in the local zone. */
uint64_t schedule_rate_at(const struct schedule *schedule, int64_t moment);
