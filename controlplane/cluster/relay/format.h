/* What the relay keeps in a source's stream, and what members and the leader say to each other. */
#pragma once

#include "controlplane/feed/feed.h"

#define RELAY_ABOUT_NEWER "another member runs a newer Spate; upgrade this one"

/* Never 0. */
static inline uint64_t relay_random(void)
{
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

enum relay_reading {
    RELAY_READ,
    RELAY_MALFORMED,
    RELAY_NEWER,
};

enum bulletin_flag {
    BULLETIN_GAP = 1,
    BULLETIN_OVERFLOW = 2, /* of a gap */
    BULLETIN_DOUBTED = 4,
    BULLETIN_POSTED = 8, /* its keys came by a webhook */
};

/* One message of the stream. */
struct bulletin {
    unsigned flags;
    uint64_t mark;                      /* a member that flushes reads until it meets its own */
    uint64_t taken, ignored, malformed; /* events since the sender's last */
    uint64_t feed;                      /* which one the position is of */
    GBytes *position; /* covers the keys of this bulletin and of those before; or NULL */
};

/* Moves the counts into the bulletin. */
void bulletin_take_counts(struct bulletin *bulletin, struct feed_counts *counts);
/* With `count` keys from the `first`; `keys` may be NULL if there are none. */
GBytes *bulletin_encode(const struct bulletin *bulletin, const GPtrArray *keys, guint first,
                        guint count);
/* Only if it is read, it adds to `keys`, and the caller has a position to release. */
enum relay_reading bulletin_decode(struct bytes message, struct bulletin *bulletin,
                                   GPtrArray *keys);

/* The leader's answer. A question has the same form, and only `flush` set. */
struct relay_word {
    uint64_t flush;  /* asked for, or done and published; or 0 */
    uint64_t leader; /* random, and new whenever the feed is opened */
    struct feed_state state;
};

GBytes *relay_word_encode(const struct relay_word *word);
/* If it is read, the caller frees the state's reason. */
enum relay_reading relay_word_decode(struct bytes message, struct relay_word *word);
