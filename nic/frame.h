/* The Ethernet, IP and UDP headers round a datagram. */
#pragma once

#include "nic/address.h"

#include <net/ethernet.h>

/* One direction between two endpoints. Hosts are as in address.h, and ports in network order. */
struct frame_path {
    struct ether_addr source_hardware, destination_hardware;
    struct in6_addr source, destination;
    in_port_t source_port, destination_port;
};

enum {
    FRAME_HEADERS_MAX = 14 + 40 + 8
};

size_t frame_headers_size(const struct frame_path *path);

/* Writes the headers in front of a payload that is in place. The UDP checksum is 0 unless `sum`. */
void frame_write_headers(uint8_t *frame, const struct frame_path *path, size_t payload_length,
                         bool sum);

/*
 * Fills the hosts and ports of `path`, and returns the length of the payload, which starts
 * frame_headers_size() in. Returns 0 unless the frame holds one whole datagram with no IP options.
 * Checksums are not checked: senders on virtual interfaces leave them unfilled.
 */
size_t frame_parse(const uint8_t *frame, size_t length, struct frame_path *path);

/* The same for any protocol over IP, whose header starts frame_packet_offset() in. */
size_t frame_packet_offset(const struct frame_path *path);
void frame_write_packet(uint8_t *frame, const struct frame_path *path, uint8_t protocol,
                        size_t length);
size_t frame_parse_packet(const uint8_t *frame, size_t length, uint8_t protocol,
                          struct frame_path *path);

void frame_write_ethernet(uint8_t *frame, const struct frame_path *path, uint16_t type);

/* What goes into a zeroed checksum field of `bytes`; 0 if the field is filled and right. */
uint16_t frame_checksum(const void *bytes, size_t length);
/* The same with the pseudo-header of UDP and ICMPv6. */
uint16_t frame_checksum_between(const struct frame_path *path, uint8_t protocol, const void *bytes,
                                size_t length);
