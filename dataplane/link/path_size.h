/* Finds the longest datagram that the path carries, after RFC 8899. */
#pragma once

#include "dataplane/link/recovery.h"

struct path_size {
    size_t size; /* in use */
    size_t limit;
    size_t too_long; /* the search is between `size` and this */
    size_t probe;    /* the size that is being tried, or 0 */
    bool probe_in_flight;
    unsigned probe_losses;
    uint64_t search_ended_at;
    uint64_t doubted_at; /* when probes of the least size began */

    unsigned strikes; /* rounds with loss, since a full datagram got through */
    uint64_t struck_at;
    bool is_too_narrow; /* short datagrams get through, and those of the least size do not */
};

/* Starts a search. */
void path_size_init(struct path_size *path, size_t limit);

/* For a path that has changed: falls back to the least size, and searches from there. */
void path_size_start_over(struct path_size *path);

/* Searches anew if `limit` is higher than before. */
void path_size_raise_limit(struct path_size *path, size_t limit);

/* Goes on as if longer probes had been lost. The next search tries them again. */
void path_size_forgo_above(struct path_size *path, uint64_t now, size_t longest);

/* The size of the probe to send now, or 0. */
size_t path_size_probe_due(const struct path_size *path);

/* Takes the fate of every packet. */
void path_size_observe(struct path_size *path, uint64_t now, const struct fate *fate);

/* Whether a search has ended below the limit, so that another may be worth it. */
bool path_size_fell_short(const struct path_size *path);
void path_size_search(struct path_size *path);
