/*
 * An offer from a tree to a bucket, or the reverse, put in the slave's own terms: see
 * store/forms.h. A key of the tree has a name in the bucket for each form, and each of those has a
 * version.
 */
#pragma once

#include "controlplane/replica/arrival.h"

/* Rewrites `offer`, which then points into the crossing. Sets `error` if it has no counterpart. */
struct crossing *crossing_new(const struct steward *steward, struct offer *offer, int *error);
void crossing_free(struct crossing *crossing);

/*
 * In a bucket, before the key is claimed: settles which name the offer is about, and which it
 * vacates. Returns an arrival that holds one of the names and must be waited for, or NULL.
 */
struct arrival *crossing_choose_form(struct arrival *arrival);

/* The key as its master knows it. The caller g_free()s these two. */
char *crossing_name_of_arrival(const struct arrival *arrival);
/* The object that a record of a tree stands for. */
char *crossing_name_of_record(const char *key, const struct record *record);

/* In a tree: whether the record stands for an object of the offer's form. */
bool crossing_is_same_form(const struct arrival *arrival, const struct record *record);

/*
 * In a tree, where the key may stand for another object than the offer's. Returns 0 if the rule can
 * judge it, 1 if it is no news, or -STORE_ETAKEN. On the worker that examines it.
 */
int crossing_meet(struct arrival *arrival, const struct record *held);

/*
 * For mending, whether or not the master is of the other kind: the names that a key of this store
 * may have there, and the reverse. The caller g_strfreev()s them.
 */
GStrv crossing_names_at_master(const struct slave *slave, const char *key);
GStrv crossing_keys_here(const struct slave *slave, const char *name);
