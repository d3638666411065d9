/*
 * Steers whole UDP datagrams for Spate's address and ports to its AF_XDP sockets. Everything else
 * is the kernel's, and what of that is Spate's (a VLAN tag, IP options, a queue with no socket)
 * reaches its kernel socket.
 */
#include "nic/filter.h"

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

enum {
    MORE_FRAGMENTS_AND_OFFSET = 0x3fff
};

/* DPDK's driver finds this map by its name. */
struct {
    __uint(type, BPF_MAP_TYPE_XSKMAP);
    __uint(max_entries, FILTER_QUEUES_MAX);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(__u32));
} xsks_map SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, FILTER_ENDPOINTS_MAX);
    __uint(key_size, sizeof(struct filter_endpoint));
    __uint(value_size, sizeof(struct filter_ports));
} endpoints SEC(".maps");

/* Fills the destination host, and returns where the UDP header should be, or NULL. */
static __always_inline const struct udphdr *find_udp(const struct ethhdr *ethernet, const void *end,
                                                     struct filter_endpoint *endpoint)
{
    if ((const void *)(ethernet + 1) > end)
        return NULL;
    if (ethernet->h_proto == bpf_htons(ETH_P_IP)) {
        const struct iphdr *ip = (const void *)(ethernet + 1);
        if ((const void *)(ip + 1) > end || ip->ihl != sizeof *ip / 4 ||
            ip->protocol != IPPROTO_UDP || (ip->frag_off & bpf_htons(MORE_FRAGMENTS_AND_OFFSET)))
            return NULL;
        endpoint->host[2] = bpf_htonl(0xffff);
        endpoint->host[3] = ip->daddr;
        return (const void *)(ip + 1);
    }
    if (ethernet->h_proto == bpf_htons(ETH_P_IPV6)) {
        const struct ipv6hdr *ip = (const void *)(ethernet + 1);
        if ((const void *)(ip + 1) > end || ip->nexthdr != IPPROTO_UDP)
            return NULL;
        __builtin_memcpy(endpoint->host, &ip->daddr, sizeof endpoint->host);
        return (const void *)(ip + 1);
    }
    return NULL;
}

SEC("xdp")
int spate_filter(struct xdp_md *context)
{
    const void *frame = (const void *)(long)context->data;
    const void *end = (const void *)(long)context->data_end;
    struct filter_endpoint endpoint = {0};
    const struct udphdr *udp = find_udp(frame, end, &endpoint);
    if (!udp || (const void *)(udp + 1) > end || frame + FILTER_FRAME_MAX < end)
        return XDP_PASS;
    __u32 port = bpf_ntohs(udp->dest);
    const struct filter_ports *ports = bpf_map_lookup_elem(&endpoints, &endpoint);
    if (!ports || port - ports->first >= ports->count)
        return XDP_PASS;
    return (int)bpf_redirect_map(&xsks_map, context->rx_queue_index, XDP_PASS);
}

char program_license[] SEC("license") = "BSD-3-Clause";
