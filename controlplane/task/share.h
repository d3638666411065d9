/*
 * One read for all: a parcel is kept while a target that keeps pace has yet to send it.
 *
 * Equal targets drift apart by chance. So when the cache is full the leader pauses for the others,
 * for a small part of its time at most. A target that falls behind all the same reads for itself,
 * and is not waited for again until it has caught up.
 */
#pragma once

#include "controlplane/task/outflow.h"
#include "controlplane/task/parcel.h"

struct share *share_new(struct outflow *outflow);
void share_free(struct share *share);
void share_set_budget(struct share *share, size_t budget);

/* The cache keeps its reference. */
struct parcel *share_find(const struct share *share, uint64_t number, uint64_t offset);

/*
 * Keeps a parcel that `maker` has planned, if others will want it and there is room. Returns false
 * if the maker should pause instead of filling it; it is woken when the pause is over.
 */
bool share_offer(struct share *share, struct parcel *parcel, const struct lane *maker);

/* A parcel, which the cache may or may not hold, takes so much more memory from now on. */
void share_grew(struct share *share, struct parcel *parcel, size_t cost);

/* A target has queued the parcel, and its flights say so. */
void share_taken(struct share *share, struct parcel *parcel);
