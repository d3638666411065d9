/* `spate conflicts`, for a store that accepts. These calls are the control thread's. */
#pragma once

#include "controlplane/steward/steward.h"

enum {
    CONFLICT_PAGE = 256
};

/*
 * The newest of the `left` oldest conflicts, as docs/commands.md describes the page. New conflicts
 * thus do not shift the pages. `location` is the store's.
 */
json_t *conflict_list_page(struct steward *steward, const char *location, uint64_t left);

/* Returns how many there were. Durable after the next database_sync(). */
uint64_t conflict_list_clear(struct steward *steward);

/* Where a store keeps them, printable. The caller g_free()s it. */
char *conflict_list_folder(const char *location);
