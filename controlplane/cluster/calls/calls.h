/*
 * Calls from one member of a cluster to another, or to itself. At the member that is called, each
 * is a `struct rpc_call` like those of the control socket. Control thread only; nothing blocks.
 *
 * A call is delivered once at most. Both ends show every so often that they are still there: the
 * caller gives up on a member that falls silent, and that member cancels the call of such a caller.
 */
#pragma once

#include "controlplane/cluster/leases/leases.h"
#include "controlplane/rpc/rpc.h"

enum {
    CALL_TEXT_MIB_MAX = 64, /* of the parameters, of a notification and of an answer */
};

struct calls;
struct member_call;

struct calls_options {
    struct event_base *base;
    const struct hub *hub;
    struct leases *leases;
    rpc_handler_fn *handler; /* of what is asked of this member */
    void *context;
};

/* Waits for no server. The handler runs only from the event loop. */
struct calls *calls_new(const struct calls_options *options);
/* After rpc_close(), and before leases_stop(). Cancels what other members have asked for. */
void calls_free(struct calls *calls);

/*
 * After each configuration has been applied. A call is handled only once the member has reached
 * its caller's revision, so that both mean the same by a task or a store.
 */
void calls_set_revision(struct calls *calls, uint64_t revision);

/* Valid during the callback. */
struct call_outcome {
    json_t *result;      /* NULL if it failed */
    const char *failure; /* printable */
    bool is_unanswered;  /* the member did not refuse: it may have done all of it, or nothing */
};

struct call_request {
    uint64_t member;
    const char *method;
    json_t *parameters;   /* an object, which stays the caller's */
    unsigned patience_ms; /* for how long the member may be silent */
    /*
     * May be NULL. Is given a notification's parameters, or the result of rpc_subscribe(). With
     * false, the member counts this one and those that follow as its backlog, until call_resume().
     */
    bool (*notified)(void *context, json_t *parameters);
    /* Runs once, later. The call is then gone. */
    void (*done)(void *context, const struct call_outcome *outcome);
    void *context;
};

struct member_call *call_member(struct calls *calls, const struct call_request *request);
void call_resume(struct member_call *call);
/* No callback will run. It may be called from `notified`. */
void call_cancel(struct member_call *call);
