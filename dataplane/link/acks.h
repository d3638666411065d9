/* What has been received, and when to say so. */
#pragma once

#include "dataplane/link/frames.h"

/* A range is repeated in about so many acknowledgements, in case some are lost. */
enum {
    ACK_REPEATS = 16
};

/* Zeroed is empty. */
struct acks {
    struct ranges received;
    bool owed;
    bool urgent;
    size_t owed_bytes;
    uint64_t owed_since;
    uint64_t newest_end; /* after the newest packet that had to be acknowledged */
    uint64_t newest_at;
    uint64_t reported_ends[ACK_REPEATS];
    unsigned reports;
};

/* `flags` are the packet's, and `bytes` is its length. */
void acks_record(struct acks *acks, uint64_t now, uint64_t number, unsigned flags, size_t bytes);

/* Fills in the acknowledgement that is owed. */
void acks_report(struct acks *acks, uint64_t now, struct ack *ack);
