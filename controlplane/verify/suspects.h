/*
 * The keys that seemed wrong at one target. Each is looked at again after a pause, and is then
 * reported, or repaired and looked at once more.
 */
#pragma once

#include "controlplane/verify/audit.h"

struct suspects *suspects_new(void);
/* Those that are in a request are dropped when it ends. */
void suspects_free(struct suspects *suspects);

void suspects_add(struct party *party, const char *key, const struct portrait *source);
/* The target holds `name`, for which the source should hold `key`. */
void suspects_add_extra(struct party *party, const char *key, const char *name);
/* Of a live party. `all_found`: no more will be added. */
void suspects_advance(struct party *party, bool all_found);

bool suspects_have_room(const struct suspects *suspects);
bool suspects_are_done(const struct suspects *suspects);
