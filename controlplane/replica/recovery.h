/* After a crash: takes what the intents show to be Spate's own writes into the catalog. */
#pragma once

#include "controlplane/steward/state.h"

/* Nothing may be arriving. `done` gets 0 or the store's error, on the steward's thread. */
void recovery_start(struct steward *steward, void (*done)(struct steward *steward, int error));
