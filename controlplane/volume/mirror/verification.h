/* A verify: a survey of all data on either copy, its report, and mending the primary. */
#pragma once

#include "controlplane/volume/mirror/survey.h"

struct verification {
    struct mirror_verifier verifier;
    enum mirror_repair repair;
    enum {
        VERIFICATION_WAITING, /* for one that was cancelled to drain */
        VERIFICATION_COMPARING,
        VERIFICATION_SETTLING,
    } stage;
    uint64_t range_offset; /* differs, and may go on */
    uint64_t range_length;
    bool range_is_left;
    uint64_t compared_bytes;
    uint64_t unmended; /* blocks */
    uint64_t first_unmended;
    uint64_t replica_settling;
    uint64_t own_settling;
};

void verification_advance(struct mirror_target *target);
void verification_abandon(struct mirror_target *target, const char *reason);

/* Sets `damaged`, from the primary's content of the span. */
void verification_find_damage(struct span *span, const uint8_t *content);
/* Reports what differs, and leaves in `differing` what is to be copied to the replica. */
void verification_judge(struct span *span);
/* With the replica's content of a SPAN_MEND. */
void verification_mend(const struct span *span, struct chunk *content);
