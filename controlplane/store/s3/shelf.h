/* Objects that were fetched a moment before `describe` wants them. Any thread. */
#pragma once

#include "controlplane/store/s3/budget.h"
#include "controlplane/store/s3/object.h"

struct shelf *shelf_new(struct budget_account *account);
void shelf_free(struct shelf *shelf);

/* Shares the object's bytes. The oldest make room for it; it is left out if that is not enough. */
void shelf_put(struct shelf *shelf, const struct object *object);
/* Fills `object`, whose `key` is set, if that state of it is there. It stays there. */
bool shelf_get(struct shelf *shelf, const struct item *expected, struct object *object);

/* Returns whether anything is left. */
bool shelf_expire(struct shelf *shelf, int64_t now);
