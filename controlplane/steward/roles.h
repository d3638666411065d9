/*
 * A steward's part in `promote` and `demote`. These calls are the control thread's.
 *
 * Each step checks the root first, and ends with one report, once all that it did is durable. The
 * report is a JSON object with "done", and with "failure": null, or printable text.
 */
#pragma once

#include "controlplane/steward/steward.h"

enum role_step {
    /* Only that. */
    ROLE_CHECK,
    /*
     * Readies a replica for promotion. Reports "whole", "foreign", "last_heard", "last_received",
     * and the sites that are "connected".
     */
    ROLE_PREPARE_PROMOTION,
    /*
     * Mints every change so far, and counts those that are "unsent", and those of them that are
     * "stranded": no task would send them. A source is readied to accept, and gets an "identity".
     */
    ROLE_PREPARE_DEMOTION,
    /* In a replica whose tasks are held; see discard.h. Reports "discarded" and "kept_aside". */
    ROLE_DISCARD,
    /* Only of a keeper, whose other steps are in volume/keeper/chores.h: the volume takes `size`.
     */
    ROLE_GROW,
};

struct role_request {
    enum role_step step;
    bool force;      /* stranded changes and a scan's failures are no reason to refuse, */
    bool discarding; /* and nor is a missing root that has its identity already */
    uint64_t size;

    uint64_t number; /* the caller's name for it; never used again */
    /* On the steward's thread. Takes over `report`, which comes even if the steward is stopped. */
    void (*deliver)(void *context, uint64_t number, json_t *report);
    void *context;
};

void role_step_begin(struct steward *steward, const struct store_config *store,
                     const struct role_request *request);
/* Once it returns, nothing more is delivered. Does nothing to a step that has ended. */
void role_step_cancel(struct steward *steward, uint64_t number);
