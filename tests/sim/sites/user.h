/* Users, who change trees and sync what they have done. */
#pragma once

#include "tests/sim/sites/site.h"

/* `writers` has a bit for each source or writable store in which users work from now on. */
void users_work_at(unsigned writers);
/* In a plain replica they meddle only now and then, if the plan says so. */
bool user_may_change(const struct site *site);

/* One random change, at or near `slot` unless that is NO_SLOT. False if none was possible. */
bool user_change(struct site *site, int slot);

/* These three are for stories, which know that the change is possible. ITEM_ABSENT deletes. */
void user_put(struct site *site, const char *key, enum item_type type);
void user_link(struct site *site, const char *from, const char *to);
void user_chmod(struct site *site, const char *key);
