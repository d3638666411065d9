/* What the feeds that read JetStream share: a thread, its state, and the giving of batches. */
#pragma once

#include "controlplane/feed/kind.h"
#include "controlplane/nats/mailbox.h"

/* The first member of such a feed. */
struct spout {
    struct feed feed;
    char *store;
    struct mailbox *mailbox; /* shut when the feed closes */
    _Atomic uint64_t kept;
    GThread *thread;

    /* The thread's. */
    GPtrArray *keys; /* gathered, and not yet given */
    bool is_behind;  /* as of the last of them */
    uint64_t given;
    int64_t quiet_until;

    GMutex lock;
    GCond settled;
    bool has_settled;
    struct feed_state state;
};

void spout_init(struct spout *spout, struct feed feed, const char *store, const char *name);
/* Waits a little for the first state, so that the store's first scan need not be made twice. */
void spout_start(struct spout *spout, GThreadFunc run);
/* Ends the thread, if there is one. */
void spout_stop(struct spout *spout);
void spout_clear(struct spout *spout);

/* For struct feed_calls. */
struct feed_state spout_state(struct feed *feed);
void spout_kept(struct feed *feed, uint64_t ticket);

/* The rest is for the thread. This takes over the reason, and keeps the name. */
void spout_set_state(struct spout *spout, struct feed_state state);

/* Reports a gap, and logs its cause. */
void spout_lose(struct spout *spout, const char *cause);

/* Waits for room, and gives what was gathered. Takes over `position`. False if the feed closes. */
bool spout_give(struct spout *spout, GBytes *position, bool is_doubted);

/* While a batch is being committed the next one grows, so that load makes them large. */
static inline bool spout_is_idle(const struct spout *spout)
{
    return spout->kept == spout->given;
}
