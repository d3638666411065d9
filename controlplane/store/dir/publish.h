/* Giving a key to something, in place of whatever has it. */
#pragma once

#include "controlplane/store/dir/swap.h"

enum {
    PUBLISH_ATTEMPTS = 8, /* against a user who keeps making and removing the key */
};

/* Enters the op's parent, making what is missing of the way there. */
int publish_reach_parent(struct visit *visit, struct store_op *op);

/* Sees that there is a directory at a key whose parent exists. */
int publish_directory(struct visit *visit, struct store_op *op, const char *key, bool clear);

/* Gives `staged` the op's key, and discards it whether that works or not. */
int publish(struct visit *visit, struct store_op *op, struct staged *staged);

/* Makes the op's key another name of an open file. */
int publish_link(struct visit *visit, struct store_op *op, int original, const struct statx *state);

/* What becomes of `found` when the op takes its key from it. */
enum fate publish_fate(const struct visit *visit, const struct store_op *op,
                       const struct statx *found);

/* The op takes over `kept`, which may be empty. */
void publish_note_kept(struct store_op *op, struct kept kept);

/* Comes before `found` is displaced: if it has to go back, it has a new ctime. */
void publish_note_touched(const struct visit *visit, struct store_op *op,
                          const struct statx *found);

/* Describes something in the tree as if it had been staged. */
struct staged publish_stand_in(const struct statx *state);

/* With the op's parent entered. What a user has done since it became visible does not pass for
 * ours. */
void publish_note_landed(struct visit *visit, struct store_op *op, const struct staged *staged);
