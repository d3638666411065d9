/* Grow, promote and demote, one at a time, and closing. Each is a few steps with waits between. */
#pragma once

#include "controlplane/volume/mirror.h"

struct orders {
    GQueue queue;
    mirror_done_fn *closed;
    void *closed_context;
};

void orders_advance(struct mirror *mirror);
/* Whether mirror_close() has come to its end. */
bool orders_have_closed(struct mirror *mirror);
void orders_destroy(struct orders *orders);
