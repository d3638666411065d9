/* A connection's channels: their ids and lives, and what the peer must hear. */
#pragma once

#include "dataplane/link/frames.h"
#include "dataplane/link/inflow.h"
#include "dataplane/link/outflow.h"
#include "dataplane/link/turns.h"

#include <sys/queue.h>

TAILQ_HEAD(channel_queue, channel_place);

/* A channel's place in one queue at a time. */
struct channel_place {
    TAILQ_ENTRY(channel_place) entry;
    struct channel_queue *queue; /* NULL if in none */
    struct channel *channel;
};

/* It is freed once both ends have closed it and the peer has heard so. */
struct channel {
    struct connection *connection;
    uint32_t id; /* as this end writes it */
    enum stream_priority priority;
    void *owner;
    struct inflow inflow;
    struct outflow outflow;

    bool announced; /* the caller knows of it */
    bool is_loose;  /* see channel_adopt() */
    bool closed_here;
    bool close_heard;
    bool closed_by_peer;
    bool peer_close_reported;
    char *reason; /* ours once closed here; until then the peer's */

    size_t released; /* and not yet reported */
    bool room_changed;
    struct channel_turn turn;
    uint64_t news_packet; /* that carries its last frame */

    struct channel_place in_all;
    struct channel_place in_turns;
    struct channel_place in_news;
    struct channel_place in_events;
};

struct channel_slot {
    struct channel *channel;
    uint32_t generation; /* the last used, in its place in an id */
};

struct channels {
    struct channel_slot slots[WIRE_GENERATION_STEP];
    unsigned count;
    bool admits_loose;
    uint64_t loose_cost; /* all that the loose ones have been charged */
    struct channel_queue all;
    struct turns *turns;
    struct channel_queue news_unsent;
    struct channel_queue news_in_flight; /* by `news_packet` */
    struct channel_queue events;
    struct chunk *greeting; /* of the last event */
    char reason[WIRE_REASON_MAX + 1];
};

static inline struct channel *channel_queue_first(const struct channel_queue *queue)
{
    return TAILQ_EMPTY(queue) ? NULL : TAILQ_FIRST(queue)->channel;
}

static inline struct channel *channel_queue_next(const struct channel_place *place)
{
    return TAILQ_NEXT(place, entry) == NULL ? NULL : TAILQ_NEXT(place, entry)->channel;
}

/* Moves to the back of `queue`, or out of any if that is NULL. One that is there stays put. */
void channel_queue_join(struct channel_place *place, struct channel_queue *queue);

/* The channel with this id, if neither end has closed it. */
static inline struct channel *channels_find_open(const struct channels *channels, uint32_t id)
{
    struct channel *channel = channels->slots[id % WIRE_GENERATION_STEP].channel;
    bool open =
        channel != NULL && channel->id == id && !channel->closed_here && !channel->closed_by_peer;
    return open ? channel : NULL;
}

static inline bool channel_is_ours(const struct channel *channel)
{
    return !(channel->id & WIRE_OPENED_BY_RECEIVER);
}

/* Nothing counts until the greeting has arrived: an owner that closed then would lose it all. */
static inline size_t channel_released(const struct channel *channel)
{
    return channel_is_ours(channel) && channel->outflow.first == 0 ? 0 : channel->released;
}

/* channels.c: the lives of channels. */

void channels_init(struct channels *channels);
void channels_clear(struct channels *channels);

/*
 * Finds the channel that an authentic packet names, and makes it if the peer has just opened it.
 * `channel` is NULL for one that is gone. Returns 0, or -EPROTO if its slot is still in use.
 */
int channels_admit(struct connection *connection, uint32_t id, struct channel **channel);
void channel_hear_close(struct channel *channel, const char *reason);

/* Writes frames of news, as many as fit, into the packet `number`. Says whether there were any. */
bool channels_write_news(struct channels *channels, struct cursor *cursor, uint64_t number);
void channels_settle_news(struct channels *channels, uint64_t number, bool acknowledged);

bool channels_next_event(struct connection *connection, struct link_event *event);

/* flow.c: credit and windows of open channels. */

/* Returns 0, or -EDQUOT. */
int channel_hear_credit(struct channel *channel, const struct wire_credit *credit);
/* Takes note that one of the peer's messages has become whole. */
void channel_hear_message(struct channel *channel);
/* Takes what became of a piece that it sent. */
void channel_settle(struct channel *channel, struct piece piece, bool acknowledged);

/* Gives back credit and windows that went unused since the last call. False if all are idle. */
bool channels_sweep(struct channels *channels);
