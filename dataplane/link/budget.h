/* Shares a budget between channels. A holding up to WIRE_INITIAL_CREDIT costs the budget nothing.
 */
#pragma once

#include "dataplane/link/connection.h"

/* The most that a channel which holds `held` may hold now. Never less than `held`. */
size_t budget_allows(const struct budget *budget, size_t held, size_t floor);

/* Changes a channel's holding. */
void budget_hold(struct budget *budget, size_t *held, size_t new_held);
