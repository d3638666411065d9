/* What a bucket's reading calls keep between them. */
#pragma once

#include "controlplane/store/s3/budget.h"
#include "controlplane/store/s3/object.h"

/* What a server's reply to a HEAD means if it says nothing of tags. */
enum tag_silence {
    SILENCE_UNTRIED,
    SILENCE_MEANS_NOTHING,
    SILENCE_MEANS_NO_TAGS,
};

struct bucket_reads {
    struct budget_account account;
    struct shelf *shelf;
    struct downloads *downloads;
    _Atomic enum tag_silence tag_silence;

    GMutex lock; /* of the rest */
    GCond changed;
    GThread *janitor;
    bool needs_tending;
    bool is_closing;
};

/* Something is held from now on that must go even if no further call comes. */
void reads_tend(struct bucket_reads *reads);
