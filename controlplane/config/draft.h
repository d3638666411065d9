/* The configuration that `apply` asks for, as far as it can be judged without a look at a store. */
#pragma once

#include "controlplane/config/entry.h"

/*
 * From the parameters of `apply`. An entry that `current` has too keeps what the file cannot say,
 * such as its id. Not yet validated as a whole. NULL after a failure.
 */
struct config *draft_read(const json_t *parameters, const struct config *current, GError **error);

/* Once its locations are resolved: tidies its entries, and checks each change as `set` does. */
bool draft_check_changes(struct config *draft, const struct config *current, GError **error);

/* Each entry that is added, changed or removed, as `apply` reports it. */
json_t *draft_list_changes(const struct config *draft, const struct config *current);
