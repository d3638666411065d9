/* Keeps a target's stream full: reads no further ahead than its window, so no worker ever waits. */
#pragma once

#include "controlplane/task/parcel.h"
#include "controlplane/task/target.h"

/* Sends the parcels that are ready, and has as many more filled as there is room for. */
void transmit(struct lane *lane);

/* The slave could not use a patch, and wants the content from there on. False for nonsense. */
bool transmit_again(struct flight *flight, const struct note *want);

/* Drops the parcels that are not sent. */
void transmit_cancel(struct lane *lane);
