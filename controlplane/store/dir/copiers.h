/* Threads that copy a restore's files, while the one that owns them finds the next. */
#pragma once

#include "controlplane/store/dir/memo.h"

struct copiers;

struct copied {
    uint64_t bytes;
    unsigned dropped;
    int error;        /* of the first file that failed; none is begun after it */
    char *failed_key; /* the caller frees it */
};

struct copiers *copiers_new(const atomic_bool *cancelled);

/*
 * These two make the key's last part in `parent`, and take `content`. The first may return before
 * it is made, and needs a flush before `parent` is another. Both return the error so far.
 */
int copiers_add(struct copiers *copiers, int parent, const char *key, const struct memo *memo,
                int content);
int copiers_copy_now(struct copiers *copiers, int parent, const char *key, const struct memo *memo,
                     int content);

/* After this, the caller may close the parent. */
void copiers_flush(struct copiers *copiers);

/* Waits for every file, and frees the copiers. */
struct copied copiers_finish(struct copiers *copiers);

/* Gives what was made the attributes that it had. Adds to `dropped` what it cannot hold. */
int copiers_dress(struct node node, struct attributes attributes, struct bytes xattrs,
                  unsigned *dropped);
