/* What a client asks of a volume, as the NBD server hands it to the mirror. */
#pragma once

#include "dataplane/chunk.h"

#include <stdbool.h>

enum {
    VOLUME_SECTOR = 512,  /* a volume's size is a multiple; requests need not be */
    VOLUME_TRAILER = 128, /* room after a write's bytes, where the mirror describes them */
    VOLUME_ZERO_MAX = 16 * 1024 * 1024, /* bytes in one VOLUME_ZERO */
};

enum volume_action {
    VOLUME_READ,
    VOLUME_WRITE,
    VOLUME_ZERO,  /* a trim too, so that copies stay equal */
    VOLUME_FLUSH, /* makes durable all that was answered before it; FUA is a write and then this */
};

/* The caller owns it, and keeps it until `done`, which runs exactly once and never inside a call.
 */
struct volume_request {
    enum volume_action action;
    bool keep_allocated; /* VOLUME_ZERO makes no hole */
    uint64_t offset;
    uint32_t length; /* not 0; of a read or a write, at most CHUNK_PAYLOAD */
    /*
     * The caller's reference, with room for `length` + VOLUME_TRAILER bytes. The content starts at
     * `data`. The mirror adds to a write's chunk and sends it on, so it is never used again.
     */
    struct chunk *chunk;
    /* 0, or -EIO, -ENOSPC, -EINVAL (out of range), -ESHUTDOWN (the volume is not served). */
    void (*done)(struct volume_request *request, int error);
};
