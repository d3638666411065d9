/* What a thread waits on: messages from NATS, and nudges from other threads. */
#pragma once

#include <glib.h>
#include <nats/nats.h>

struct mailbox;

struct mailbox *mailbox_new(void);
void mailbox_free(struct mailbox *mailbox);

/* Replaces its subscription, and drops what has come. With no connection, it has none. */
natsStatus mailbox_subscribe(struct mailbox *mailbox, natsConnection *connection,
                             const char *subject);

/*
 * The next message, for the caller to destroy. NULL after a nudge, or at `until` on the monotonic
 * clock. What comes while 65,536 are waiting is dropped.
 */
natsMsg *mailbox_take(struct mailbox *mailbox, int64_t until);

/* These two: any thread, and they do not block. Once it is shut, nothing waits on it any more. */
void mailbox_nudge(struct mailbox *mailbox);
void mailbox_shut(struct mailbox *mailbox);

bool mailbox_is_shut(struct mailbox *mailbox);
/* Until a nudge or `until`, whatever messages come. False if it is shut. */
bool mailbox_rest(struct mailbox *mailbox, int64_t until);
