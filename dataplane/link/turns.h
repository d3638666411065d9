/*
 * Whose turn it is to send, and how much the operator's limits let it send.
 *
 * The channels of one task form a tenant, and those of no task form one more. Of the tenants that
 * can send, the one that has had the fewest bytes goes next; within it, priority decides. A limit
 * counts whole IP packets. Rates are in bytes a second, and 0 is no limit.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct channel;
struct channels;
struct connection;
struct flight;
struct tenant;
struct throttle_clock;
struct turns;

/* For the connection's owner, who plans again afterwards. */

/* `header_size` is what IP and UDP add to a datagram. It counts for the tasks' limits too. */
void connection_set_limit(struct connection *connection, uint64_t now, uint64_t rate,
                          size_t header_size);

/* Once for a channel, before it is sent on. `task` is not 0. */
void channel_join_task(struct channel *channel, uint64_t task);

/* Limits the task that the channel has joined, for as long as any of its channels is open. */
void channel_set_task_limit(struct channel *channel, uint64_t now, uint64_t rate);

/* Before the limit is set: it then holds for all connections with this clock together. */
void connection_share_limit(struct connection *connection, struct throttle_clock *clock);
void channel_share_task_limit(struct channel *channel, struct throttle_clock *clock);

/* The rest is for the transport. */

/* A channel's part. Zeroed at first. */
struct channel_turn {
    struct tenant *tenant; /* NULL if it is of no task */
    size_t used;
    size_t recent_cost; /* of its last few messages */
    size_t recent_bytes;
};

struct turns *turns_new(void);
/* Every channel must have left. */
void turns_free(struct turns *turns);

/* After whatever may have changed whether the channel can send. */
void turns_review(struct channel *channel);
/* It will send no more. May be repeated. */
void turns_leave(struct channel *channel);

/* Before each plan. */
void turns_advance(struct connection *connection);
/* When a limit that holds something back will let it go, or NEVER. */
uint64_t turns_deadline(const struct connection *connection);

/* Whose turn it is, or NULL if none can or may send. */
struct channel *channels_next_turn(const struct channels *channels);

/* How many of `most` bytes, in packets of `stride`, the one whose turn it is may send. Never 0. */
size_t turns_allowance(struct channel *channel, size_t stride, size_t most);
void channel_took_turn(struct channel *channel, const struct flight *flight, size_t message_length,
                       bool begins_datagram);

size_t turns_longest_probe(const struct connection *connection);
bool turns_allow_probe(const struct connection *connection);
/* After each burst, with all of its bytes. */
void turns_sent(struct connection *connection, unsigned datagrams, size_t bytes, bool is_probe);

/* Whether a limit keeps the channel from sending now. */
bool turns_limit_holds(const struct channel *channel);

/* The most that is worth queueing under the limits, in chunk_cost() units; or SIZE_MAX. */
size_t turns_window_limit(const struct channel *channel);
