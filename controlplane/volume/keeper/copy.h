/* Opens and closes a keeper's image and mirror, and serves the volume when the mirror allows. */
#pragma once

#include "controlplane/volume/keeper/state.h"

/* Does what is due: opening, serving, reopening after a failure, closing for a stop. */
void copy_advance(struct keeper *keeper);
/* Closes it, and opens it again at once. */
void copy_reopen(struct keeper *keeper);
/* Ends a pause after a failure, since an operator is asking. */
void copy_try_now(struct keeper *keeper);

/* An export's `submit`, with the keeper as its context. */
void copy_submit(void *context, struct volume_request *request);

/* Why it neither serves nor follows a primary until something is mended; or NULL. */
const char *copy_trouble(const struct keeper *keeper);
/* Whether it is about to be open or, as a primary, served. */
bool copy_is_settling(const struct keeper *keeper);
