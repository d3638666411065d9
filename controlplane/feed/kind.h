/* What a kind of feed provides. feed.h states what the calls do. */
#pragma once

#include "controlplane/feed/feed.h"

struct feed_calls {
    void (*close)(struct feed *feed);
    struct feed_state (*state)(struct feed *feed);
    /* These may be NULL. Without `flush`, a feed holds no hint back. */
    void (*flush)(struct feed *feed, uint64_t ticket);
    void (*watch)(struct feed *feed, const char *directory);
    void (*seen)(struct feed *feed, const char *key);
    bool (*receive)(struct feed *feed, struct bytes message, GPtrArray *keys);
    void (*kept)(struct feed *feed, uint64_t ticket); /* an outside oplog has it */
};

/* The first member of each kind's own state. */
struct feed {
    const struct feed_calls *calls;
    struct feed_listener listener;
};

struct feed *directory_feed_open(const struct store_config *store, struct feed_listener listener);
struct feed *minio_feed_open(const struct store_config *store, struct feed_listener listener);
struct feed *webhook_feed_open(const struct store_config *store, struct feed_listener listener);
struct feed *mongodb_feed_open(const struct store_config *store, struct feed_listener listener);
struct feed *nats_feed_open(const struct store_config *store, struct feed_listener listener);
