/* The history of a copy: who numbered which writes. Two histories say where the copies part. */
#pragma once

#include "controlplane/base/codec.h"

enum {
    EPOCHS_MAX = 64, /* older ones are forgotten, and a copy that is as old is compared whole */
    EPOCHS_ENCODED_MAX = 1 + EPOCHS_MAX * 6 * CODEC_NUMBER_MAX,
};

/* Far beyond any real count or sequence number, and far from overflow. */
#define SEQUENCE_MAX (UINT64_C(1) << 62)

struct epoch {
    uint64_t count;
    uint64_t id;
    uint64_t run;    /* random; tells restarts apart, and stands in the version of each write */
    uint64_t author; /* the copy that began it */
    uint64_t first;
    /* From this block on, the content was not made by numbered writes. Or DISK_NONE. */
    uint64_t unknown_from;
};

struct epochs {
    unsigned length;
    struct epoch list[EPOCHS_MAX];
};

struct parting {
    unsigned shared;       /* my epochs up to the last that they know too */
    uint64_t sequence;     /* the histories agree up to here */
    uint64_t theirs_from;  /* they left the last shared epoch after this write */
    uint64_t successor;    /* the author of the epoch for which they left it, or 0 */
    uint64_t unknown_from; /* the lowest in the epochs that are not shared */
};

/* All zeros if there is none. */
struct epoch epochs_last(const struct epochs *epochs);
void epochs_append(struct epochs *epochs, struct epoch epoch);
/* By the count of the last, then its id. Negative if `a` is older. */
int epochs_compare(const struct epochs *a, const struct epochs *b);
struct parting epochs_part(const struct epochs *mine, const struct epochs *theirs);
/* The place of that run counted from 1, or 0. */
unsigned epochs_find(const struct epochs *epochs, uint64_t run);
/* Whether the block may have changed, without a record, since a write of that run. */
bool epochs_hide_change(const struct epochs *epochs, uint64_t block, uint64_t run);

void epochs_encode(struct encoder *out, const struct epochs *epochs);
void epochs_decode(struct decoder *in, struct epochs *epochs);
