/*
 * A server that keeps folders destroys the object `x` when `x/y` is put. This refuses such a put,
 * at the cost of one look a minute for each folder that is written in. Any thread.
 */
#pragma once

#include "controlplane/store/s3/bucket.h"

struct nesting *nesting_new(struct bucket *bucket);
void nesting_free(struct nesting *nesting);

/* Before a key is put. Blocks. -STORE_ENAME if it would be beneath an object, or above one. */
int nesting_enter(struct nesting *nesting, const char *key);
/* After the put, unless nesting_enter() has failed. */
void nesting_leave(struct nesting *nesting, const char *key);
