/* What a seed draws before anything runs. Each run has only some kinds of trouble, to go deep. */
#pragma once

#include "controlplane/volume/disk.h"
#include "tests/sim/volume/tally.h"

/* The simulated sector: it survives a cut whole or not at all, and its content names its write. */
typedef uint64_t cell;

enum {
    CELL = sizeof(cell),
    COPIES_MAX = 4,
    AMPLE = 64 * 1024 * 1024, /* a window, credit or backlog that is never reached */
};

enum trouble {
    TROUBLE_POWER_CUT,
    TROUBLE_KILL,
    TROUBLE_STOP,
    TROUBLE_BLACKOUT, /* of several copies at once */
    TROUBLE_AIMED_CRASH,
    TROUBLE_LINE,
    TROUBLE_PARTITION,
    TROUBLE_DISK_ERROR,
    TROUBLE_ALTERATION,
    TROUBLE_GROWTH,
    TROUBLE_TASK,
    TROUBLE_SWITCHOVER,
    TROUBLE_FAILOVER,
    TROUBLE_VERIFY,
    TROUBLES,
};

struct copy_plan {
    bool async;
    bool overwrite;
    uint64_t device_size; /* 0 for an image, which can grow */
    int64_t disk_delay;
    int64_t line_delay;
};

struct plan {
    unsigned copies; /* the first begins as the primary */
    struct copy_plan of[COPIES_MAX];
    struct volume_geometry geometry;
    uint64_t size;
    uint64_t size_max;
    bool has_content; /* the primary's image, from before */
    unsigned min_copies;
    size_t window;
    size_t credit;
    size_t backlog_max;
    unsigned depth; /* of the client's queue */
    unsigned flush_percent;
    int64_t think_time;
    unsigned troubles; /* a bit for each kind */
    unsigned storms;
    bool has_damage;
};

extern struct plan plan;

/* Sync copies on empty images, and no trouble. */
void plan_plainly(unsigned copies);
void plan_draw(void);
char *plan_describe(void);

static inline bool plan_has(enum trouble trouble)
{
    return plan.troubles >> trouble & 1;
}
