/* One end of a stream that carries the overwrite protocol, on its steward's thread. */
#pragma once

#include "controlplane/steward/state.h"

struct channel;

/* A handler that returns false has found nonsense; the channel is then closed, and `ended` runs. */
struct channel_handlers {
    bool (*note)(struct channel *channel, const struct note *note);
    /* Offers or a piece; a piece's checksum is left to the worker. Takes over the chunk. */
    bool (*content)(struct channel *channel, struct chunk *chunk, struct message *message);
    void (*room)(struct channel *channel);
    /* The channel is closed by now. `reason` is printable. A refusal will not pass by itself. */
    void (*ended)(struct channel *channel, bool refused, const char *reason);
};

struct channel {
    struct steward *steward;
    const struct channel_handlers *handlers;
    struct stream *stream; /* NULL while closed */
    uint64_t tag;          /* new with each stream */
    GByteArray *notes;
    struct timer flush;
};

void channel_init(struct channel *channel, struct steward *steward,
                  const struct channel_handlers *handlers);
void channel_open(struct channel *channel, const char *peer, const struct greeting *greeting);
void channel_accept(struct channel *channel, struct stream *stream);
/* With a `refusal` the other end is told that trying again at once is useless. May be repeated. */
void channel_close(struct channel *channel, const char *refusal);

/* The same for a stream that no channel has taken. Any thread. */
void channel_turn_away(struct stream *stream, const char *refusal);

/* Notes gather into one message for each turn of the loop. On a closed channel they are dropped. */
void channel_note(struct channel *channel, const struct note *note);
/* Sends offers or a piece, after the notes so far. Takes a reference of its own. */
void channel_send(struct channel *channel, struct chunk *chunk);
/* Drops a received chunk and returns its credit. */
void channel_consumed(struct channel *channel, struct chunk *chunk);
