/* Puts DPDK's AF_XDP driver and Spate's filter on an interface. */
#pragma once

#include "nic/device.h"

enum {
    XDP_RING_FRAMES = 2048
};

/* The driver's socket on one queue. */
struct xdp_socket {
    int descriptor;
    struct xsk_socket *socket;
    struct xsk_umem *memory;
};

/* Starts zeroed. */
struct xdp_attachment {
    unsigned interface;
    unsigned mtu;
    unsigned queues;
    bool promiscuous;
    struct xdp_socket sockets[DEVICE_QUEUES_MAX];
    struct bpf_object *filter;
    int link; /* holds the filter on the interface, if `linked` */
    bool linked;
};

/* Opens and starts `device`, to take the datagrams for the addresses of the port's group. */
int xdp_attach(struct xdp_attachment *attachment, struct device *device, struct port *port,
               const char *interface, struct port_error error);

/* Undoes as much as xdp_attach did, even if it failed. */
void xdp_detach(struct xdp_attachment *attachment, struct device *device);
