/*
 * Reading objects in long GETs on behalf of callers who each ask for a little, nearly in order.
 *
 * A *download* is one pass over one state of an object, cut into *slots* of the size of its
 * callers' pieces. A caller claims its slots and waits; a *fetch* is one GET that fills a row of
 * them. From a near server it writes straight into the callers' pieces, and pauses where nobody has
 * asked yet. From a distant one, several run ahead of the callers, into memory from the budget.
 */
#pragma once

#include "controlplane/store/s3/budget.h"
#include "controlplane/store/s3/object.h"

struct downloads *downloads_new(struct bucket *bucket, struct budget_account *account);
/* Waits for the requests that are under way, so the client must still be there. */
void downloads_free(struct downloads *all);

/* Lets the first GET of that object have an If-Match too: a fingerprint does not spell its ETag. */
void downloads_note_etag(struct downloads *all, const char *etag);

/* Fills pieces that are consecutive, not empty and inside the object. Blocks. */
int downloads_read(struct downloads *all, const struct store_reading *reading,
                   const struct store_piece *pieces, size_t count);

/* Ends what no caller has come back for. Returns whether anything is left. */
bool downloads_expire(struct downloads *all, int64_t now);
