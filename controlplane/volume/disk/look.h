/* What a medium looked like when its records last described it. These calls block. */
#pragma once

#include "controlplane/base/codec.h"
#include "controlplane/volume/disk/device.h"
#include "controlplane/volume/disk/medium.h"

enum {
    LOOK_BYTES_MAX = 96
};

struct look {
    bool is_at_rest;  /* nothing was to write to it afterwards */
    bool was_altered; /* and no state has been saved since that was found */
    uint64_t size;
    /* Of a file. Times are in nanoseconds. The number of its file system changes across boots. */
    uint64_t inode;
    uint64_t born;
    uint64_t modified;
    uint64_t changed;
    /* Of a device. */
    uint64_t samples;
    struct device_wear wear;
};

enum likeness {
    LOOK_SAME,
    LOOK_TOUCHED, /* the same file and time of modification, but renamed, say, or given away */
    LOOK_EDITED,
    LOOK_COPIED, /* another file, with the same size and time of modification */
    LOOK_OTHER,
};

struct look look_of(const struct medium *medium);
/* The medium has been synced. Returns once any further change would show. */
struct look look_at_rest(const struct medium *medium);
enum likeness look_compare(const struct look *earlier, const struct medium *medium);

void look_encode(struct encoder *out, const struct look *look);
struct look look_decode(struct decoder *in);
