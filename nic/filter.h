/* What the BPF filter and the daemon agree on. */
#pragma once

#include <linux/types.h>

enum {
    FILTER_QUEUES_MAX = 16,
    FILTER_ENDPOINTS_MAX = 256,
    /* A page, less DPDK's overhead and the kernel's headroom. */
    FILTER_FRAME_MAX = 3520,
};

/* A key of the map "endpoints": where datagrams are taken. IPv4 is in its IPv6-mapped form. */
struct filter_endpoint {
    __be32 host[4];
    __u32 port; /* the header's 16 bits, not swapped */
};
