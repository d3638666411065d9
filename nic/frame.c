#include "nic/frame.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <string.h>

enum {
    HOP_LIMIT = 64,
    /* Neighbour discovery is believed only with this, which no router has lowered. */
    ICMPV6_HOP_LIMIT = 255,
};

static uint64_t add_with_carry(uint64_t sum, uint64_t word)
{
    sum += word;
    return sum + (sum < word);
}

/* RFC 1071's sum, in two chains of 64-bit words, where DPDK's takes 16 bits at a time. */
static uint64_t add_bytes(uint64_t sum, const void *bytes, size_t length)
{
    const uint8_t *next = bytes;
    uint64_t words[2];
    uint64_t other = 0;
    for (; length >= sizeof words; next += sizeof words, length -= sizeof words) {
        memcpy(words, next, sizeof words);
        sum = add_with_carry(sum, words[0]);
        other = add_with_carry(other, words[1]);
    }
    uint64_t tail[2] = {0};
    memcpy(tail, next, length);
    return add_with_carry(add_with_carry(sum, tail[0]), add_with_carry(other, tail[1]));
}

static uint16_t finish_sum(uint64_t sum)
{
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return (uint16_t)~sum;
}

static bool is_ipv4(const struct frame_path *path)
{
    return IN6_IS_ADDR_V4MAPPED(&path->destination);
}

uint16_t frame_checksum(const void *bytes, size_t length)
{
    return finish_sum(add_bytes(0, bytes, length));
}

uint16_t frame_checksum_between(const struct frame_path *path, uint8_t protocol, const void *bytes,
                                size_t length)
{
    /* The ffff of a mapped IPv4 address is a zero in this arithmetic, so one sum serves both. */
    uint64_t sum = (uint64_t)htons(length) + htons(protocol);
    sum = add_bytes(sum, &path->source, sizeof path->source);
    sum = add_bytes(sum, &path->destination, sizeof path->destination);
    return finish_sum(add_bytes(sum, bytes, length));
}

size_t frame_packet_offset(const struct frame_path *path)
{
    return sizeof(struct ether_header) +
           (is_ipv4(path) ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
}

size_t frame_headers_size(const struct frame_path *path)
{
    return frame_packet_offset(path) + sizeof(struct udphdr);
}

static void write_ipv4(uint8_t *place, const struct frame_path *path, uint8_t protocol,
                       size_t length)
{
    struct iphdr header = {
        .version = 4,
        .ihl = sizeof header / 4,
        .tot_len = htons(sizeof header + length),
        .frag_off = htons(IP_DF),
        .ttl = HOP_LIMIT,
        .protocol = protocol,
        .saddr = path->source.s6_addr32[3],
        .daddr = path->destination.s6_addr32[3],
    };
    header.check = frame_checksum(&header, sizeof header);
    memcpy(place, &header, sizeof header);
}

static void write_ipv6(uint8_t *place, const struct frame_path *path, uint8_t protocol,
                       size_t length)
{
    struct ip6_hdr header = {.ip6_src = path->source, .ip6_dst = path->destination};
    header.ip6_flow = htonl(6U << 28);
    header.ip6_plen = htons(length);
    header.ip6_nxt = protocol;
    header.ip6_hlim = protocol == IPPROTO_ICMPV6 ? ICMPV6_HOP_LIMIT : HOP_LIMIT;
    memcpy(place, &header, sizeof header);
}

void frame_write_ethernet(uint8_t *frame, const struct frame_path *path, uint16_t type)
{
    struct ether_header ethernet = {.ether_type = htons(type)};
    memcpy(ethernet.ether_dhost, &path->destination_hardware, ETH_ALEN);
    memcpy(ethernet.ether_shost, &path->source_hardware, ETH_ALEN);
    memcpy(frame, &ethernet, sizeof ethernet);
}

void frame_write_packet(uint8_t *frame, const struct frame_path *path, uint8_t protocol,
                        size_t length)
{
    frame_write_ethernet(frame, path, is_ipv4(path) ? ETHERTYPE_IP : ETHERTYPE_IPV6);
    if (is_ipv4(path))
        write_ipv4(frame + ETH_HLEN, path, protocol, length);
    else
        write_ipv6(frame + ETH_HLEN, path, protocol, length);
}

void frame_write_headers(uint8_t *frame, const struct frame_path *path, size_t payload_length,
                         bool sum)
{
    size_t length = sizeof(struct udphdr) + payload_length;
    frame_write_packet(frame, path, IPPROTO_UDP, length);
    uint8_t *place = frame + frame_packet_offset(path);
    struct udphdr udp = {
        .source = path->source_port, .dest = path->destination_port, .len = htons(length)};
    memcpy(place, &udp, sizeof udp);
    if (!sum)
        return;
    uint16_t checksum = frame_checksum_between(path, IPPROTO_UDP, place, length);
    udp.check = checksum ? checksum : 0xffff;
    memcpy(place, &udp, sizeof udp);
}

/* These return the length of what follows the IP header, all within the packet, or 0. */
static size_t parse_ipv4(const uint8_t *packet, size_t length, uint8_t protocol,
                         struct frame_path *path)
{
    struct iphdr header;
    if (length < sizeof header)
        return 0;
    memcpy(&header, packet, sizeof header);
    size_t total = ntohs(header.tot_len);
    if (header.version != 4 || header.ihl != sizeof header / 4 || header.protocol != protocol ||
        (header.frag_off & htons(IP_MF | IP_OFFMASK)) || total < sizeof header || total > length)
        return 0;
    path->source = host_from_bytes(AF_INET, &header.saddr);
    path->destination = host_from_bytes(AF_INET, &header.daddr);
    return total - sizeof header;
}

static size_t parse_ipv6(const uint8_t *packet, size_t length, uint8_t protocol,
                         struct frame_path *path)
{
    struct ip6_hdr header;
    if (length < sizeof header)
        return 0;
    memcpy(&header, packet, sizeof header);
    if (header.ip6_vfc >> 4 != 6 || header.ip6_nxt != protocol ||
        ntohs(header.ip6_plen) > length - sizeof header || IN6_IS_ADDR_V4MAPPED(&header.ip6_src) ||
        IN6_IS_ADDR_V4MAPPED(&header.ip6_dst))
        return 0;
    path->source = header.ip6_src;
    path->destination = header.ip6_dst;
    return ntohs(header.ip6_plen);
}

size_t frame_parse_packet(const uint8_t *frame, size_t length, uint8_t protocol,
                          struct frame_path *path)
{
    struct ether_header ethernet;
    if (length < sizeof ethernet)
        return 0;
    memcpy(&ethernet, frame, sizeof ethernet);
    if (ethernet.ether_type == htons(ETHERTYPE_IP))
        return parse_ipv4(frame + sizeof ethernet, length - sizeof ethernet, protocol, path);
    if (ethernet.ether_type == htons(ETHERTYPE_IPV6))
        return parse_ipv6(frame + sizeof ethernet, length - sizeof ethernet, protocol, path);
    return 0;
}

size_t frame_parse(const uint8_t *frame, size_t length, struct frame_path *path)
{
    size_t udp_length = frame_parse_packet(frame, length, IPPROTO_UDP, path);
    struct udphdr udp;
    if (udp_length <= sizeof udp)
        return 0;
    memcpy(&udp, frame + frame_packet_offset(path), sizeof udp);
    if (ntohs(udp.len) != udp_length)
        return 0;
    path->source_port = udp.source;
    path->destination_port = udp.dest;
    return udp_length - sizeof udp;
}
