/* The key "config" in the site's key-value bucket SPATE_<token>_CONFIG. Calls block. */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/config/shared_record.h"

/*
 * Returns what stands in NATS, which is `own` if that was newer or there was nothing, and its
 * sequence number. An error that is no outage means that this daemon cannot be a member.
 */
struct shared_record *shared_bucket_reconcile(const struct hub *hub, struct shared_record *own,
                                              uint64_t *sequence, GError **error);

enum swap_outcome {
    SWAP_DONE,
    SWAP_OVERTAKEN, /* what stood at `sequence` has been replaced */
    SWAP_REFUSED,
    SWAP_UNKNOWN,
};

/* The last two set `error`. */
enum swap_outcome shared_bucket_swap(const struct hub *hub, uint64_t sequence,
                                     const struct shared_record *record, GError **error);

/* Whoever has swapped says so on this subject. The caller g_free()s it. */
char *shared_bucket_news_subject(const struct hub *hub);
