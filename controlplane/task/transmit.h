/* Keeps a target's stream full: reads no further ahead than its window, so no worker ever waits. */
#pragma once

#include "controlplane/task/parcel.h"
#include "controlplane/task/target.h"

/* Sends the parcels that are ready, and has as many more filled as there is room for. */
void transmit(struct lane *lane);

/* Drops the parcels that are not sent. */
void transmit_cancel(struct lane *lane);
