/* Which keys a verify is about: in a cluster, those of one member. A NULL set is all keys. */
#pragma once

#include "controlplane/verify/sheet.h"

/* A SHEET_BOUNDS that has all of `keys`, and more if they do not fit. */
struct sheet *scope_to_sheet(const GArray *keys);
/* A new set. What is no range is left out. */
GArray *scope_from_sheet(const struct sheet *sheet);

/* Is all of `keys` in the set? */
bool scope_is_within(const GArray *keys, const GArray *set);

enum scope_claim {
    SCOPE_OUTSIDE,
    SCOPE_SHARED, /* a directory beneath which lie others' keys too: it is entered, but not judged
                   */
    SCOPE_INSIDE,
};

/* Of a row that a target has listed, which stands for the source's `key`, or for none if "". */
enum scope_claim scope_claim(const GArray *keys, const struct store_lookup *row, const char *key);
