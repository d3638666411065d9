#pragma once

#include "dataplane/link/connection.h"

/* What keeps the channel from sending faster at this instant. */
enum hindrance channel_hindrance(const struct channel *channel);
