#pragma once

#include "controlplane/cli/command.h"
#include "controlplane/cli/complete/offer.h"

/* Goes by the argument's type and placeholder, and asks the daemon for names. */
void offer_values(struct offer *offer, const struct command *command,
                  const struct argument *argument);
