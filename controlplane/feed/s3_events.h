/* S3's event notifications, as hints. */
#pragma once

#include "controlplane/feed/feed.h"
#include "controlplane/store/s3/bucket.h"

/* One thread at a time. */
struct s3_events {
    struct bucket folder; /* only its name and prefix */
    bool is_form_encoded; /* of objects' names */
    struct feed_counts *counts;
};

struct s3_events s3_events_of(const char *location, bool is_form_encoded,
                              struct feed_counts *counts);
void s3_events_clear(struct s3_events *events);

/*
 * Adds to `keys` those that one JSON text says may have changed, and counts its events. False if it
 * is no notification at all.
 */
bool s3_events_read(const struct s3_events *events, struct bytes text, GPtrArray *keys);
