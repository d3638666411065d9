/* Carries the letters of calls between members, over plain NATS subjects. Control thread only. */
#pragma once

#include "controlplane/cluster/hub.h"

#include <event2/event.h>

enum call_letter_kind {
    /* From the caller. */
    LETTER_ASK,   /* the text has "method", "params" and "revision" */
    LETTER_PROBE, /* is the call still known? */
    LETTER_TAKEN, /* `count` bytes of notifications have been taken so far */
    LETTER_CANCEL,
    /* From the member that was called. */
    LETTER_TEXT,    /* a JSON-RPC notification or answer; `count` texts came before it */
    LETTER_ALIVE,   /* `count` texts have been sent */
    LETTER_UNKNOWN, /* there is no such call */
    LETTER_KINDS,
    /* From the post itself: a caller's letter did not arrive, for the reason in its text. */
    LETTER_RETURNED,
};

struct call_letter {
    enum call_letter_kind kind;
    uint64_t member; /* to whom it goes, or from whom it came */
    uint64_t call;
    uint64_t count;
    const char *text; /* never NULL in one that is read */
};

struct calls_post;

/* `read` runs from the event loop. Its letter is valid during the call. */
struct calls_post *calls_post_open(struct event_base *base, const struct hub *hub,
                                   void (*read)(void *context, const struct call_letter *letter),
                                   void *context);
/* What has been sent still leaves, if NATS takes it. */
void calls_post_close(struct calls_post *post);

/* Letters to one member keep their order, but any may be lost, except those to this member. */
void calls_post_send(struct calls_post *post, const struct call_letter *letter);
