/*
 * What a member should do with its ranges of one source, given what all members report. Each
 * decides for itself, by rules that pair givers and takers alike everywhere. Pure.
 */
#pragma once

#include "controlplane/engine_ranges.h"

enum activity {
    ACTIVITY_STOPPED, /* it cannot reach the source, or as many targets as another */
    ACTIVITY_IDLE,
    ACTIVITY_BUSY,
    ACTIVITY_SWAMPED, /* it has more history to send or list than it will soon get through */
};

struct sharer {
    uint64_t member;
    enum activity activity;
    uint64_t keys;
    uint64_t work;
};

/* One of this member's ranges. */
struct share {
    struct range_load load;
    bool is_pinned;    /* it came in sync, and what seems pending is only being confirmed */
    bool touches_next; /* no keys lie between it and the next of the array */
    bool is_like_next; /* and they have the same lease, so that merging them costs nothing */
};

/* How fast a member gets through its work. It begins as zeros, and so again when ranges shift. */
struct pace {
    bool is_busy;
    int64_t since_ms; /* busy, or not */
    struct {
        int64_t at_ms;
        uint64_t work;
    } older, newer;
    int64_t lasted_ms;
    double seconds_left;
};

/* Notes how things stand at `now_ms`, which is positive. Returns all but the member's id. */
struct sharer sharing_observe(struct pace *pace, const struct share *shares, size_t count,
                              int64_t now_ms);

struct situation {
    const struct share *shares; /* in the order of their keys */
    size_t share_count;
    const struct pace *pace;
    /* Where the store runs. This member is the first. One that is about to get more is busy. */
    const struct sharer *sharers;
    size_t sharer_count;
    size_t range_count; /* of all members */
};

enum shift_kind {
    SHIFT_GIVE,  /* a whole range */
    SHIFT_CUT,   /* the upper part of what is left of one, which stays here if there is no heir */
    SHIFT_MERGE, /* with the next */
};

struct shift {
    enum shift_kind kind;
    size_t share;
    uint64_t heir;
    enum range_measure measure;
    double kept; /* by a cut */
};

/* A new array of struct shift, to be made in that order. */
GArray *sharing_plan(const struct situation *situation);

/* Whether a taker would do more of the pending work than of confirming what has been sent. */
bool sharing_is_worth_moving(const struct range_load *load);
