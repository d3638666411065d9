/* Shares a budget between channels. A holding up to WIRE_INITIAL_CREDIT costs the budget nothing.
 */
#pragma once

#include "dataplane/link/connection.h"

/* What a channel that holds `held`, and cannot fill its path with less than `needed`, is due. */
size_t budget_share(const struct budget *budget, size_t held, size_t floor, size_t needed);

/* The same for one that has no path, and cannot give back. Never less than `held`. */
size_t budget_allows(const struct budget *budget, size_t held, size_t floor);

/* Changes a channel's holding; to less than asked if another thread has just taken the rest. */
void budget_hold(struct budget *budget, size_t *held, size_t new_held);
