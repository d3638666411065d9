/* What a copy stores about itself, besides its records. The active regions are stored after it. */
#pragma once

#include "controlplane/volume/mirror.h"
#include "controlplane/volume/mirror/epochs.h"

/* A replica that is in sync holds every flush that was answered, whatever its number. */
#define HOLDS_ALL UINT64_MAX

/* What a primary knows of a replica. */
struct holder {
    uint64_t name; /* a checksum of its target's */
    uint64_t copy;
    uint64_t held; /* it has the answered flushes up to this write */
    /* For status after a restart. They are as of the last saving, and decide nothing. */
    uint64_t lacking_bytes;
    uint64_t lacking_since; /* as mirror_options.wall_time */
};

struct copy_state {
    uint64_t volume; /* random; 0 in a replica that no primary has reached */
    uint64_t copy;   /* random */
    uint64_t size;
    uint64_t watermark;
    uint64_t unknown_from; /* a replica: from this block on the records say nothing; or DISK_NONE */
    uint64_t newest_count; /* of the epochs that it has heard of */
    bool is_primary;
    bool is_consistent;
    bool is_open;     /* a primary: if found so, it stopped uncleanly */
    bool is_fenced;   /* a primary */
    bool is_blocked;  /* a primary, or one that was demoted */
    bool may_promote; /* a replica: its primary was demoted, and it had everything */
    struct epochs epochs;

    /* A primary's. One that was demoted keeps them until it follows another. */
    uint64_t flushed; /* no answered flush covers a later write; see copy_state_counts_flushes() */
    uint64_t flushed_run;
    unsigned holder_count;
    struct holder holders[MIRROR_TARGETS_MAX];
};

/* Whether `flushed` is stored before each flush is answered: only if some replica may lack one. */
bool copy_state_counts_flushes(const struct copy_state *state);
/* Whether a primary with the history `theirs` may lack a flush that this copy answered. */
bool copy_state_is_ahead(const struct copy_state *state, const struct epochs *theirs);

void copy_state_encode(struct encoder *out, const struct copy_state *state,
                       struct volume_geometry geometry);
/* Damage shows in `in`. False with `error` if the state is whole and cannot be used. */
bool copy_state_decode(struct decoder *in, struct copy_state *state,
                       struct volume_geometry geometry, GError **error);
