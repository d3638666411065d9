/* What `spate events` shows. They are gathered for a turn of the loop, and only if anyone listens.
 */
#pragma once

#include "controlplane/steward/state.h"

/* All but the first may be NULL. */
struct event_fields {
    const char *event;
    const char *key;
    const char *task;
    const char *target;
    const char *reason;
    const char *from;
    const char *kept_as;
};

void event_emit(struct steward *steward, const struct event_fields *fields);
void events_pass_on(struct steward *steward);
