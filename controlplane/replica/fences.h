/*
 * The latest lease that each sender has told of for each range of a family's keys. Pure.
 *
 * They need not be stored. A member offers nothing once its term has ended, which is before a later
 * lease is told of; so only an offer that is already in a stream can come late.
 */
#pragma once

#include "controlplane/overwrite/message.h"

struct fences *fences_new(void);
void fences_free(struct fences *fences);

void fences_raise(struct fences *fences, const char *sender, const struct title *title);
/* Is a version of this key from a lease that has been succeeded? */
bool fences_bar(const struct fences *fences, const char *sender, const char *key,
                const struct origin *origin);
/* Have the latest leases on all of the family's keys said that their first copy is done? */
bool fences_are_whole(const struct fences *fences, const char *sender, uint64_t family);
