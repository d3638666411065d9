/* How a peer's link stands, in a form that code can act on. Its reason is the same for people. */
#pragma once

#include "controlplane/config/config.h"
#include "dataplane/stream.h"

#include <sys/socket.h>

enum link_fault {
    LINK_SOUND,
    LINK_CONNECTING, /* no attempt has ended yet */
    LINK_LOST,       /* and none has since */
    LINK_NOT_DIALLED,
    LINK_NAME_UNKNOWN,
    LINK_NO_ROUTE,
    LINK_TCP_REFUSED,
    LINK_TCP_DROPPED,
    LINK_NO_HANDSHAKE,
    LINK_THEIR_KEY_REFUSED,
    LINK_OUR_KEY_REFUSED,
    LINK_OTHER_VERSION,
    LINK_UDP_BLOCKED,
};

/* What an attempt at a link came to. */
struct link_verdict {
    enum link_fault fault;
    /* Where TCP went; for LINK_UDP_BLOCKED, the first port that UDP must reach. Or zeroes. */
    struct sockaddr_storage address;
    unsigned udp_ports;
    bool is_inbound; /* so that those ports are this site's */
};

struct link_diagnosis {
    enum link_fault fault;
    char reason[STREAM_REASON_MAX]; /* printable */
    struct link_verdict verdict;    /* unless it is sound */
    int64_t judged_at;              /* by the monotonic clock */
    bool is_confirming;             /* TCP has passed since, and UDP is being tried */

    /* Over all links to the peer since the start. */
    uint64_t sent_packets;
    uint64_t lost_packets;

    /* Of a link that is up. */
    char link_name[CONFIG_NAME_MAX + sizeof("/1024")]; /* as the data plane knows it */
    struct sockaddr_storage udp_address;
    unsigned connections;
    uint32_t packet_size;
    bool is_sizing; /* longer packets are still being tried */
};
