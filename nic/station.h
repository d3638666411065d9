/* One core's place at a device: bursts of frames each way. */
#pragma once

#include "nic/device.h"
#include "nic/frame.h"

/* It belongs to its port's thread. */
struct station {
    struct device *device;
    struct port *port;
    unsigned index;

    /* If set, only datagrams for the port's host are taken, and this is shown all other frames. */
    void (*on_other_frame)(struct port *port, const uint8_t *frame, size_t length);

    /* `unsent` frames, then `reserved` ones of `reserved_size` bytes for `path`. */
    struct rte_mbuf *outgoing[DEVICE_SEND_FRAMES];
    unsigned unsent, reserved;
    size_t reserved_size;
    struct frame_path path;

    /* The frames that the caller of port_receive has. */
    struct rte_mbuf *lent[PORT_BURST_MAX];
    struct sockaddr_storage sources[PORT_BURST_MAX];
    struct in6_addr locals[PORT_BURST_MAX];
    unsigned lent_count;

    /* Frames for this station that are not yet lent. */
    struct rte_mbuf *fetched[PORT_BURST_MAX];
    unsigned fetched_count;
};

/* For a zeroed station. It needs no closing: its frames go with the device's pools. */
void station_open(struct station *station, struct device *device, struct port *port);

/* As port_reserve and port_commit, but they never transmit. */
unsigned station_reserve(struct station *station, const struct frame_path *path, size_t size,
                         unsigned count, uint8_t **buffers);
void station_commit(struct station *station, unsigned count, size_t last_length);
/* Offers the unsent frames to the driver, and returns how many it took. */
unsigned station_transmit(struct station *station);
void station_drop_unsent(struct station *station, enum port_drop reason);
/* Sends a copy of a frame that is no datagram at once, if there is room. */
void station_send_frame(struct station *station, const uint8_t *frame, size_t length);

/* Takes back the frames that were lent. Fetches those handed over, up to half of `wanted`. */
void station_begin_receiving(struct station *station, unsigned wanted);
/*
 * Takes frames from one of the station's queues, until `wanted` are fetched, and hands over those
 * that are for other stations. Returns how many the driver gave.
 */
unsigned station_fetch(struct station *station, unsigned queue, unsigned wanted);
/* Lends fetched frames as datagrams, once after each station_begin_receiving. */
unsigned station_lend(struct station *station, struct port_datagram *datagrams, unsigned capacity);

/* Round a sleep, so that a frame that is handed over ends it. */
void station_before_sleep(struct station *station, struct port_sleep *sleep);
void station_after_sleep(struct station *station, const struct port_sleep *sleep);
/* The frames for this station that were dropped in handing them over. */
uint64_t station_overflows(const struct station *station);
