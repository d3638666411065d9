/* ARP is RFC 826, and neighbour discovery RFC 4861. Headers are copied: frames are not aligned. */
#include "nic/responder.h"

#include <netinet/icmp6.h>
#include <netinet/if_ether.h>
#include <netinet/ip6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

enum {
    OPTION_UNIT = 8,
    UNROUTED_HOP_LIMIT = 255,
    CHECKSUM_OFFSET = 2, /* in both kinds of ICMP */
};

/* A solicitation or an advertisement, with the one option that matters. */
struct discovery {
    struct nd_neighbor_advert header;
    struct nd_opt_hdr option;
    struct ether_addr hardware;
};

static const struct identity everyone_ipv4 = {.hardware = {{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}}};
static const struct identity everyone_ipv6 = {{.s6_addr = {0xff, 2, [15] = 1}},
                                              {{0x33, 0x33, 0, 0, 0, 1}}};

static bool is_one_nic(const struct ether_addr *hardware)
{
    static const struct ether_addr none;
    return !(hardware->ether_addr_octet[0] & 1) && memcmp(hardware, &none, sizeof none) != 0;
}

static bool is_another_machine(const struct identity *self, const struct identity *other)
{
    return host_is_unicast(&other->host) && !host_equal(&other->host, &self->host) &&
           is_one_nic(&other->hardware);
}

static struct frame_path path_to(const struct identity *self, const struct identity *other)
{
    return (struct frame_path){.source_hardware = self->hardware,
                               .destination_hardware = other->hardware,
                               .source = self->host,
                               .destination = other->host};
}

static size_t write_arp(const struct identity *self, uint16_t operation,
                        const struct identity *target, uint8_t *frame)
{
    struct ether_arp arp = {.ea_hdr = {htons(ARPHRD_ETHER), htons(ETHERTYPE_IP), ETH_ALEN,
                                       sizeof(struct in_addr), htons(operation)}};
    memcpy(arp.arp_sha, &self->hardware, sizeof arp.arp_sha);
    memcpy(arp.arp_spa, host_bytes(&self->host), sizeof arp.arp_spa);
    memcpy(arp.arp_tha, &target->hardware, sizeof arp.arp_tha);
    memcpy(arp.arp_tpa, host_bytes(&target->host), sizeof arp.arp_tpa);
    struct frame_path path = path_to(self, operation == ARPOP_REPLY ? target : &everyone_ipv4);
    memset(frame, 0, ETH_ZLEN);
    frame_write_ethernet(frame, &path, ETHERTYPE_ARP);
    memcpy(frame + ETH_HLEN, &arp, sizeof arp);
    return ETH_ZLEN;
}

static size_t answer_arp(const struct identity *self, const uint8_t *packet, size_t length,
                         uint8_t *answer, struct identity *neighbour)
{
    struct ether_arp arp;
    if (length < sizeof arp || host_family(&self->host) != AF_INET)
        return 0;
    memcpy(&arp, packet, sizeof arp);
    struct identity sender = {.host = host_from_bytes(AF_INET, arp.arp_spa)};
    memcpy(&sender.hardware, arp.arp_sha, sizeof sender.hardware);
    bool asks = arp.arp_op == htons(ARPOP_REQUEST);
    if (arp.arp_hrd != htons(ARPHRD_ETHER) || arp.arp_pro != htons(ETHERTYPE_IP) ||
        arp.arp_hln != ETH_ALEN || arp.arp_pln != sizeof(struct in_addr) ||
        !(asks || arp.arp_op == htons(ARPOP_REPLY)) || !is_one_nic(&sender.hardware))
        return 0;
    if (is_another_machine(self, &sender))
        *neighbour = sender;
    else if (!host_is_wildcard(&sender.host)) /* which probes whether an address is free */
        return 0;
    struct in6_addr target = host_from_bytes(AF_INET, arp.arp_tpa);
    return asks && host_equal(&target, &self->host) ? write_arp(self, ARPOP_REPLY, &sender, answer)
                                                    : 0;
}

static uint8_t icmp_protocol(const struct identity *self)
{
    return host_family(&self->host) == AF_INET ? IPPROTO_ICMP : IPPROTO_ICMPV6;
}

static uint16_t icmp_checksum(const struct frame_path *path, const uint8_t *message, size_t length)
{
    return host_family(&path->source) == AF_INET
               ? frame_checksum(message, length)
               : frame_checksum_between(path, IPPROTO_ICMPV6, message, length);
}

/* Writes `message` with another type. */
static size_t write_icmp(const struct identity *self, const struct identity *to, uint8_t type,
                         const void *message, size_t length, uint8_t *frame)
{
    struct frame_path path = path_to(self, to);
    frame_write_packet(frame, &path, icmp_protocol(self), length);
    uint8_t *place = frame + frame_packet_offset(&path);
    memcpy(place, message, length);
    place[0] = type;
    memset(place + CHECKSUM_OFFSET, 0, sizeof(uint16_t));
    uint16_t checksum = icmp_checksum(&path, place, length);
    memcpy(place + CHECKSUM_OFFSET, &checksum, sizeof checksum);
    return frame_packet_offset(&path) + length;
}

static size_t write_advertisement(const struct identity *self, const struct identity *to,
                                  uint8_t *frame)
{
    struct discovery message = {
        {.nd_na_target = self->host}, {ND_OPT_TARGET_LINKADDR, 1}, self->hardware};
    message.header.nd_na_flags_reserved =
        ND_NA_FLAG_OVERRIDE | (to == &everyone_ipv6 ? 0 : ND_NA_FLAG_SOLICITED);
    return write_icmp(self, to, ND_NEIGHBOR_ADVERT, &message, sizeof message, frame);
}

struct identity responder_group(const struct in6_addr *host)
{
    const uint8_t *end = host->s6_addr + 13;
    return (struct identity){{.s6_addr = {0xff, 2, [11] = 1, 0xff, end[0], end[1], end[2]}},
                             {{0x33, 0x33, 0xff, end[0], end[1], end[2]}}};
}

static size_t write_solicitation(const struct identity *self, const struct in6_addr *host,
                                 uint8_t *frame)
{
    struct identity group = responder_group(host);
    struct discovery message = {
        {.nd_na_target = *host}, {ND_OPT_SOURCE_LINKADDR, 1}, self->hardware};
    return write_icmp(self, &group, ND_NEIGHBOR_SOLICIT, &message, sizeof message, frame);
}

/* False if the options are malformed. Leaves `hardware` alone if none is of that type. */
static bool read_options(const uint8_t *options, size_t length, uint8_t type,
                         struct ether_addr *hardware)
{
    while (length >= OPTION_UNIT) {
        size_t size = (size_t)options[1] * OPTION_UNIT;
        if (size == 0 || size > length)
            return false;
        if (options[0] == type && size == OPTION_UNIT)
            memcpy(hardware, options + sizeof(struct nd_opt_hdr), sizeof *hardware);
        options += size;
        length -= size;
    }
    return length == 0;
}

static size_t answer_discovery(const struct identity *self, const struct identity *sender,
                               const uint8_t *message, size_t length, uint8_t *answer,
                               struct identity *neighbour)
{
    struct nd_neighbor_advert header;
    if (length < sizeof header)
        return 0;
    memcpy(&header, message, sizeof header);
    bool asks = header.nd_na_type == ND_NEIGHBOR_SOLICIT;
    struct identity claim = {.host = asks ? sender->host : header.nd_na_target};
    if (!read_options(message + sizeof header, length - sizeof header,
                      asks ? ND_OPT_SOURCE_LINKADDR : ND_OPT_TARGET_LINKADDR, &claim.hardware))
        return 0;
    if (is_another_machine(self, &claim))
        *neighbour = claim;
    if (!asks || !host_equal(&header.nd_na_target, &self->host))
        return 0;
    if (host_is_wildcard(&sender->host)) /* it probes whether the address is free */
        return write_advertisement(self, &everyone_ipv6, answer);
    return is_another_machine(self, sender) ? write_advertisement(self, sender, answer) : 0;
}

static size_t answer_icmp(const struct identity *self, const uint8_t *frame, size_t frame_length,
                          uint8_t *answer, struct identity *neighbour)
{
    struct frame_path path;
    size_t length = frame_parse_packet(frame, frame_length, icmp_protocol(self), &path);
    if (length < sizeof(struct icmphdr) || host_family(&path.source) != host_family(&self->host))
        return 0;
    bool ipv4 = host_family(&self->host) == AF_INET;
    const uint8_t *message = frame + frame_packet_offset(&path);
    if (message[1] != 0 || icmp_checksum(&path, message, length) != 0 ||
        (ipv4 && frame_checksum(frame + ETH_HLEN, sizeof(struct iphdr)) != 0))
        return 0;

    struct identity sender = {.host = path.source};
    memcpy(&sender.hardware, frame + offsetof(struct ether_header, ether_shost), ETH_ALEN);
    if (message[0] == (ipv4 ? ICMP_ECHO : ICMP6_ECHO_REQUEST) &&
        host_equal(&path.destination, &self->host) && is_another_machine(self, &sender))
        return write_icmp(self, &sender, ipv4 ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY, message, length,
                          answer);
    if (!ipv4 && (message[0] == ND_NEIGHBOR_SOLICIT || message[0] == ND_NEIGHBOR_ADVERT) &&
        frame[ETH_HLEN + offsetof(struct ip6_hdr, ip6_hlim)] == UNROUTED_HOP_LIMIT)
        return answer_discovery(self, &sender, message, length, answer, neighbour);
    return 0;
}

size_t responder_ask(const struct identity *self, const struct in6_addr *host, uint8_t *frame)
{
    return host_family(host) == AF_INET
               ? write_arp(self, ARPOP_REQUEST, &(struct identity){.host = *host}, frame)
               : write_solicitation(self, host, frame);
}

size_t responder_announce(const struct identity *self, uint8_t *frame)
{
    return host_family(&self->host) == AF_INET ? responder_ask(self, &self->host, frame)
                                               : write_advertisement(self, &everyone_ipv6, frame);
}

size_t responder_answer(const struct identity *self, const uint8_t *frame, size_t length,
                        uint8_t *answer, struct identity *neighbour)
{
    *neighbour = (struct identity){0};
    struct ether_header ethernet;
    if (length < sizeof ethernet || length > RESPONDER_FRAME_MAX)
        return 0;
    memcpy(&ethernet, frame, sizeof ethernet);
    return ethernet.ether_type == htons(ETHERTYPE_ARP)
               ? answer_arp(self, frame + ETH_HLEN, length - ETH_HLEN, answer, neighbour)
               : answer_icmp(self, frame, length, answer, neighbour);
}
