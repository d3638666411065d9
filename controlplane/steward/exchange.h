/* One end of a stream that carries the overwrite protocol, on its steward's thread. */
#pragma once

#include "controlplane/overwrite/packed.h"
#include "controlplane/steward/state.h"

struct exchange;

/* A handler that returns false has found nonsense; the exchange is then closed, and `ended` runs.
 */
struct exchange_handlers {
    bool (*note)(struct exchange *exchange, const struct note *note);
    /* Offers or a piece; a piece's checksum is left to the worker. Takes over the chunk. */
    bool (*content)(struct exchange *exchange, struct chunk *chunk, struct message *message);
    void (*room)(struct exchange *exchange);
    /* The exchange is closed by now. `reason` is printable. A refusal will not pass by itself. */
    void (*ended)(struct exchange *exchange, bool refused, const char *reason);
};

struct exchange {
    struct steward *steward;
    const struct exchange_handlers *handlers;
    struct stream *stream;        /* NULL while closed */
    uint64_t tag;                 /* new with each stream */
    struct unpacker *unpacker;    /* NULL until a slice has come */
    bool unpacks;                 /* its owner takes compressed messages, which reach it plain */
    bool may_be_invited;          /* it has sent a slice since its last signal */
    bool has_seat;                /* among the few that may keep precedents */
    struct precedents precedents; /* of what a master has sent, or a slave received */
    GByteArray *notes;
    struct timer flush;
    size_t overdraft; /* when notes were last sent; see exchange_overdraft() */
    const char *objection;
};

void exchange_init(struct exchange *exchange, struct steward *steward,
                   const struct exchange_handlers *handlers);
void exchange_open(struct exchange *exchange, const char *peer, const struct greeting *greeting);
void exchange_accept(struct exchange *exchange, struct stream *stream);
/* A refusal that begins with this is none: the rest says why the store is away for now. */
#define EXCHANGE_OUTAGE "~"

/* With a `refusal` the other end is told that trying again at once is useless. May be repeated. */
void exchange_close(struct exchange *exchange, const char *refusal);

/* For a handler to return: false, with a reason other than nonsense. The text is not copied. */
bool exchange_object(struct exchange *exchange, const char *objection);

/* exchange_close() for a stream that no exchange has taken. Any thread. */
void exchange_turn_away(struct stream *stream, const char *refusal);

/* The reason to show for a stream's last event, which `told` came with and must outlive. */
const char *exchange_explain_end(enum stream_event_kind kind, const char *told, bool *refused);

/* Notes gather into one message for each turn of the loop. On a closed exchange they are dropped.
 */
void exchange_note(struct exchange *exchange, const struct note *note);
/* The cost of the notes that wait beyond a full window. Too many end the exchange. */
size_t exchange_overdraft(const struct exchange *exchange);
/* Sends offers or a piece, after the notes so far. Takes a reference of its own. */
void exchange_send(struct exchange *exchange, struct chunk *chunk);
/* The same for the slices of `plain`. The precedents that they refer to must be the exchange's. */
void exchange_send_packed(struct exchange *exchange, const struct packed *packed,
                          struct chunk *plain);
/* A master's: both ends let go of their precedents, if they keep any. */
void exchange_drop_precedents(struct exchange *exchange);
/* Drops a received chunk and returns its credit. */
void exchange_consumed(struct exchange *exchange, struct chunk *chunk);
