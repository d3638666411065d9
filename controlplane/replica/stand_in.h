/*
 * The members of a cluster share a bucket, and each catalogs only what it has put there itself. For
 * the rest an object's imprint stands in for its record. Pure.
 */
#pragma once

#include "controlplane/catalog/record.h"
#include "controlplane/store/store.h"

/* Does an exact look show an object as some member has copied it from that source? */
bool stand_in_is_of_family(const struct store_lookup *found, uint64_t family);

/* The record to judge an offer by: `held`, unless that is missing or stale. */
struct record stand_in_record(const struct record *held, const struct store_lookup *found,
                              const struct pedigree *offered);
