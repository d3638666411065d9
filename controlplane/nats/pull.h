/*
 * Reads a JetStream pull consumer, and asks for more while what has come is worked on. Unlike
 * libnats' fetch, it notices a consumer that has gone, and other threads can end its wait.
 */
#pragma once

#include "controlplane/nats/mailbox.h"

struct pull_limits {
    int64_t messages; /* in one request; up to one and a half are under way */
    int64_t bytes;
};

/* One thread's. */
struct pull {
    struct mailbox *mailbox;
    natsConnection *connection;
    struct pull_limits limits;
    char *subject;
    char *inbox;  /* other subjects below it come to the mailbox too */
    char *latest; /* where the end of the latest request is told */
    uint64_t requests;
    int64_t owed;
    int64_t expired_by;    /* the latest request */
    int64_t unheard_since; /* the first request after the last sign of life; or 0 */
    uint64_t serial;
    char *failure; /* printable; once set, the pull is fit only to be ended */
};

struct pulled {
    natsMsg *message;  /* for the caller to destroy; NULL if none came */
    uint64_t sequence; /* in the stream; 0 for a message to pull->inbox */
    uint64_t pending;  /* messages that the consumer has yet to deliver */
    int64_t time;      /* when the stream stored it */
    bool follows_on;   /* it is delivered for the first time, and right after the last that came */
};

void pull_begin(struct pull *pull, struct mailbox *mailbox, natsConnection *connection,
                const jsConsumerInfo *consumer, struct pull_limits limits);
/* Waits as mailbox_take() does, and for a second at most. */
struct pulled pull_next(struct pull *pull, int64_t until);
void pull_end(struct pull *pull);
