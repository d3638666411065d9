/*
 * The slave's part when a range of a cluster's source changes hands: it fences off earlier leases,
 * and names the keys that it holds there. See task/stock.h. On the steward's thread.
 */
#pragma once

#include "controlplane/replica/slave.h"

void inventory_hear_title(struct slave *slave, const struct title *title);
/* False if one is under way. */
bool inventory_begin(struct slave *slave, const struct title *title);
/* These two do nothing if none is. It goes on as the stream has room. */
void inventory_go_on(struct slave *slave);
void inventory_cancel(struct slave *slave);

/* For a write that came late and was never doubted, as its member died. */
void inventory_hear_want_scan(struct slave *slave, bool is_demanded);
void inventory_store_scanned(struct inflow *inflow, bool was_demanded);
