/*
 * The relay's streams, one for each source. The leader publishes on one subject, so that its last
 * bulletin can be found; all else goes on another. Any thread. Calls block for a few seconds at
 * most.
 */
#pragma once

#include "controlplane/cluster/hub.h"
#include "controlplane/cluster/relay/format.h"

struct relay_streams;

struct relay_streams *relay_streams_new(const struct hub *hub);
void relay_streams_free(struct relay_streams *streams);

/* These do not block. Only a source of the last configuration gets a stream. */
void relay_streams_apply(struct relay_streams *streams, const struct config *config,
                         uint64_t revision);
bool relay_streams_have(struct relay_streams *streams, uint64_t store);
struct nats_link *relay_streams_link(const struct relay_streams *streams);
/* Where the leader is asked, if it follows the same feed. The caller g_free()s it. */
char *relay_leader_subject(const struct relay_streams *streams, const struct store_config *store);
/* Differs when the store's feed does. */
uint64_t relay_feed_digest(const struct store_config *store);

static inline bool relay_needs_leader(const struct store_config *store)
{
    return store->feed == FEED_MINIO || store->feed == FEED_MONGODB || store->feed == FEED_NATS;
}

struct relay_extent {
    uint64_t identity; /* random, and new when the stream is made anew */
    uint64_t first;
    uint64_t next; /* the sequence after the last */
};

/* Makes the stream if it is missing. */
bool relay_stream_measure(struct relay_streams *streams, uint64_t store,
                          struct relay_extent *extent, GError **error);
/* A consumer that the server removes when nobody reads it. The caller destroys the result. */
jsConsumerInfo *relay_stream_read_from(struct relay_streams *streams, uint64_t store,
                                       uint64_t sequence, GError **error);

/* When a message was stored, or 0 if it is not there. */
bool relay_stream_time_of(struct relay_streams *streams, uint64_t store, uint64_t sequence,
                          int64_t *time, GError **error);

/* The last bulletin of any leader. */
struct relay_last {
    uint64_t sequence; /* 0 if there is none */
    GBytes *position;  /* if it is of the store's feed; for the caller to release */
};

bool relay_stream_find_last(struct relay_streams *streams, const struct store_config *store,
                            struct relay_last *last, GError **error);

/*
 * Publishes `keys`, which may be NULL, in as many messages as they need; all but the last have
 * the `earlier` position, and no counts or gap. Once all are durable it returns the last one's
 * sequence, else 0. A bulletin with `feed` set is the leader's.
 */
uint64_t relay_stream_publish(struct relay_streams *streams, uint64_t store,
                              const struct bulletin *bulletin, GBytes *earlier,
                              const GPtrArray *keys, GError **error);

/* Deletes the streams of sources that have gone. */
bool relay_streams_sweep(struct relay_streams *streams);
