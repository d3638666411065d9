/* The master's end of a cascading wait: asks one target to wait for its own tasks. */
#pragma once

#include "controlplane/task/cascade_findings.h"
#include "controlplane/task/target.h"

enum probe_state {
    PROBE_WAITING,
    PROBE_ANSWERED, /* or refused, which counts as a failure there */
    PROBE_LOST,
};

struct probe {
    struct exchange exchange;
    enum probe_state state;
    struct findings findings; /* the latest report */
};

/* Wakes the store's barriers when its state changes. */
struct probe *probe_open(const struct target *target, uint64_t round);
/* Cancels the wait there, if it still goes on. */
void probe_free(struct probe *probe);
