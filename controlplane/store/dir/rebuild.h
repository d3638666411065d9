/* Copying a past tree into an empty directory. */
#pragma once

#include "controlplane/store/dir/past.h"

struct rebuild {
    struct past *past;
    const char
        *prefix; /* a directory's children go straight into `to`; anything else by its name */
    int to;
    const atomic_bool *cancelled;
    struct store_restored *restored;

    /* Files whose content is gone or unreadable are left out, and counted. */
    uint64_t missing;
    int missing_error;
    char *failed_key; /* the one that ended it, else the first missing; the caller frees it */
};

int rebuild_tree(struct rebuild *job);
