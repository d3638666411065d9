/* Gathers keys into arrays of hints, and holds back those of open files. One thread at a time. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* Times are microseconds of g_get_monotonic_time(). */
enum {
    DEBOUNCE_CREATE = 10 * 1000,
    DEBOUNCE_ENTRIES = 250 * 1000, /* else a busy directory would travel as often as its files */
    DEBOUNCE_WRITE = 1000 * 1000,
    DEBOUNCE_WRITE_MAX = 60 * 1000 * 1000,
    DEBOUNCE_BYTES_PER_MICROSECOND = 50,
    DEBOUNCE_WAITS_MAX = 16384, /* further keys are hinted at once */
};

struct debouncer;

/* Sizes are looked up beneath `location`. */
struct debouncer *debouncer_new(const char *location);
void debouncer_free(struct debouncer *debouncer);

/* These two hint at once, and end the keys' waits. */
void debouncer_hint(struct debouncer *debouncer, const char *key);
void debouncer_rename(struct debouncer *debouncer, const char *from, const char *to);
/* Hints what waits beneath `from`, by its key beneath `to`. */
void debouncer_move_beneath(struct debouncer *debouncer, const char *from, const char *to);

/* These three begin a wait, or join the one that is pending. */
void debouncer_entries_changed(struct debouncer *debouncer, const char *directory, int64_t now);
void debouncer_created(struct debouncer *debouncer, const char *key, int64_t now);
void debouncer_written(struct debouncer *debouncer, const char *key, int64_t now);
bool debouncer_is_waiting(const struct debouncer *debouncer, const char *key);

/* When the next wait may end; INT64_MAX if there is none. */
int64_t debouncer_due(const struct debouncer *debouncer);
/* Hints the keys whose waits are over: with INT64_MAX, all. */
void debouncer_expire(struct debouncer *debouncer, int64_t now);

bool debouncer_has_hints(const struct debouncer *debouncer);
/* Hands over the arrays of keys, oldest first. No array holds a key twice. */
GQueue debouncer_take(struct debouncer *debouncer);
