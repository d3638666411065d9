/* What the BPF filter and the daemon agree on. */
#pragma once

#include <linux/types.h>

enum {
    FILTER_QUEUES_MAX = 16,
    FILTER_ENDPOINTS_MAX = 256,
    /* A page, less DPDK's overhead and the kernel's headroom. */
    FILTER_FRAME_MAX = 3520,
};

/* The map "endpoints" says where datagrams are taken. In its keys IPv4 is IPv6-mapped. */
struct filter_endpoint {
    __be32 host[4];
};

struct filter_ports {
    __u32 first, count;
};
