/* Bounds what one sender makes a store hold, over all its streams. On the steward's thread. */
#pragma once

#include "controlplane/replica/slave.h"

/* These give a refusal for exchange_close(), or NULL. */
const char *burden_bars_stream(const struct inflow *inflow, const char *sender);
const char *burden_bars_message(const struct slave *slave);

/* Would it take of the home's last room, which all the site's stores need to go on? */
bool burden_bars_offer(struct inflow *inflow, const struct offer *offer);
