/*
 * How a source's keys are divided, and who holds each part. It is stored as one value and replaced
 * by compare-and-swap, so every key is in exactly one range whatever step a member dies at. Pure.
 */
#pragma once

#include "controlplane/store/lease.h"

enum {
    RANGES_MAX = 4096,
    RANGE_BOUND_MAX = 2048,
    RANGE_MAP_BYTES_MAX = 900 * 1024, /* NATS takes messages of 1 MiB by default */
};

struct range {
    uint64_t id; /* names its job */
    struct lease lease;
    uint64_t holder; /* the member that holds it, or was the last to; 0: none has */
    uint64_t seat;   /* under which it holds it; 0: the range is vacant */
    uint64_t heir;   /* the member that it is being handed to, or 0 */
    /* If it was handed on in sync, 1 + the configuration's revision at that time; else 0. */
    uint64_t in_sync_at;
};

struct range_map {
    GArray *ranges;     /* struct range, in order; never empty */
    uint64_t seeded_at; /* a revision of the configuration that has the source */
    uint64_t last_id;
    uint64_t last_epoch;
    bool holds_deletes; /* see inquest.h */
};

static inline struct range *range_map_at(const struct range_map *map, guint index)
{
    return &g_array_index(map->ranges, struct range, index);
}

/* With one vacant range. */
struct range_map *range_map_new(uint64_t seeded_at);
struct range_map *range_map_copy(const struct range_map *map);
void range_map_free(struct range_map *map);

GBytes *range_map_encode(const struct range_map *map);
struct range_map *range_map_decode(GBytes *value, GError **error);

/* NULL if it has been merged into another. */
struct range *range_map_find(const struct range_map *map, uint64_t id);

/* `epoch` is above the map's last. A member that was the last to hold it keeps its `since`. */
void range_map_claim(struct range_map *map, struct range *range, uint64_t member, uint64_t seat,
                     uint64_t epoch);

/* The upper part follows as a new range. False if the map is full, or `bound` is not inside. */
bool range_map_split(struct range_map *map, guint index, const char *bound);

/*
 * With the next, which has the same holder. Unless their leases are the same, the whole begins anew
 * at `epoch`, and so is scanned.
 */
void range_map_merge(struct range_map *map, guint index, uint64_t epoch);

/*
 * Sums up the keys that a member holds or is about to, so that others can tell whether its report
 * is out of date. Splits and merges of its own leave it as it is.
 */
uint64_t range_map_digest(const struct range_map *map, uint64_t member);
