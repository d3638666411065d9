/* A core's part of a link: it joins a connection to the port, and its channels to streams. */
#pragma once

#include "dataplane/bond.h"

/* The connection's channels are the transmit queue of this target. */
struct link {
    TAILQ_ENTRY(link) in_core;
    struct core *core;
    struct bond *bond;
    uint32_t id;
    size_t their_datagram_limit;
    uint64_t next_route_look;
    uint64_t vouched_at;
    struct connection *connection;
    struct ledger_page *page;
    struct stream_list streams;
    uint64_t deadline; /* when it next needs a turn; 0 if something has happened to it */
};

enum link_turn {
    LINK_RESTS, /* until its deadline */
    LINK_HAS_MORE,
    LINK_WAITS_FOR_PORT,
    LINK_IS_GONE, /* and freed */
};

/* The core has no other link to that peer. */
void link_start(struct core *core, struct bond *bond, const struct link_setup *setup);

/* Both lose the streams and free the link. The first tells the peer. */
void link_close(struct link *link, const char *reason);
void link_free(struct link *link, const char *reason);

/* NULL if there is none. */
struct link *link_to_peer(const struct core *core, const char *peer);
struct link *link_with_id(const struct core *core, uint32_t id);

void link_open_stream(struct link *link, struct stream *stream,
                      const struct stream_opening *opening);

void link_receive(struct link *link, const struct port_datagram *datagram);

/* Passes on what has happened, and sends one burst. */
enum link_turn link_take_turn(struct link *link);
