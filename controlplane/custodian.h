/*
 * What the engine asks of whoever looks after a store: a steward for a directory or a bucket, a
 * keeper for a volume. The calls are the control thread's, with the contracts of their namesakes
 * in steward/steward.h, steward/roles.h and verify/verify.h; but a keeper may still report on
 * what has been cancelled.
 */
#pragma once

#include "controlplane/steward/roles.h"
#include "controlplane/steward/status.h"
#include "controlplane/verify/verify.h"

struct custodian_calls {
    /* `share_memory`: for the reads that targets share, or all that a volume gets. */
    void (*configure)(void *self, const struct config *config, size_t share_memory);
    /* May be NULL. Waits until what was started or configured has taken effect, or `deadline`. */
    void (*settle)(void *self, int64_t deadline);
    /* The stream may be of any purpose that suits this kind of store. */
    void (*admit)(void *self, struct stream *stream, const char *sender,
                  const struct greeting *greeting);
    void (*count_refused_sender)(void *self);
    void (*link_up)(void *self, const char *peer);
    /* In two steps, so that all stores answer at once. */
    void (*ask_status)(void *self, struct status_request *request);
    void (*take_status)(void *self, struct status_request *request);

    void (*begin_wait)(void *self, uint64_t wait, const char *task, bool cascade);
    void (*begin_verify)(void *self, const struct verify_request *request);
    void (*resume_verify)(void *self, uint64_t number);
    void (*begin_role_step)(void *self, const struct store_config *store,
                            const struct role_request *request);
    /* A wait, a verify or a role step; no two have the same number. */
    void (*cancel)(void *self, uint64_t number);

    void (*stop)(void *self, const char *reason);
    void (*free)(void *self);
};

extern const struct custodian_calls steward_calls;
