/*
 * Left to itself, DPDK's driver reads the filter from a file, attaches it so that it outlives a
 * killed process, and on closing removes whatever program it finds. The hooks here give it the
 * filter from memory and attach it by a BPF link, which the kernel removes when the process ends.
 */
#include "nic/xdp_attach.h"

#include "nic/address.h"
#include "nic/filter.h"
#include "nic/hooks.h"
#include "nic/runtime.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/capability.h>
#include <linux/ethtool.h>
#include <linux/if_link.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <net/if_arp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <xdp/libxdp.h>

enum {
    BUFFER_SIZE = 4096,
    SEND_BUFFERS = 1024,
    MTU_MAX = FILTER_FRAME_MAX - ETH_HLEN,
    /* The kernel frees a dead process's queues a little after it has gone. */
    BUSY_ATTEMPTS = 200,
    BUSY_PAUSE_MICROSECONDS = 10000,
};

_Static_assert(FILTER_FRAME_MAX == BUFFER_SIZE - POOL_BUFFER_OVERHEAD - XDP_PACKET_HEADROOM,
               "the filter must pass on what no buffer holds");
_Static_assert((int)FILTER_QUEUES_MAX == (int)DEVICE_QUEUES_MAX, "one map entry for each queue");

extern const char filter_image[];
extern const size_t filter_image_size;

/* What the hooks work on while xdp_attach runs on this thread. */
static __thread struct {
    struct xdp_attachment *attachment;
    int load_errno, link_errno, socket_errno;
} attaching;

struct bpf_object *hook_bpf_object__open_file(const char *path,
                                              const struct bpf_object_open_opts *options)
{
    (void)path;
    attaching.attachment->filter = bpf_object__open_mem(filter_image, filter_image_size, options);
    return attaching.attachment->filter;
}

int hook_bpf_object__load(struct bpf_object *object)
{
    int result = bpf_object__load(object);
    if (result < 0)
        attaching.attachment->filter = NULL; /* the driver closes it */
    attaching.load_errno = -result;
    return result;
}

int hook_bpf_xdp_attach(int interface, int program, __u32 flags,
                        const struct bpf_xdp_attach_opts *options)
{
    (void)flags, (void)options;
    /* Generic mode is slower than a socket, and shows a local sender's GSO bundle as one frame. */
    LIBBPF_OPTS(bpf_link_create_opts, native, .flags = XDP_FLAGS_DRV_MODE);
    int link = bpf_link_create(program, interface, BPF_XDP, &native);
    if (link < 0) {
        attaching.link_errno = -link;
        return link;
    }
    attaching.attachment->link = link;
    attaching.attachment->linked = true;
    return 0;
}

int hook_bpf_xdp_detach(int interface, __u32 flags, const struct bpf_xdp_attach_opts *options)
{
    (void)interface, (void)flags, (void)options;
    return 0;
}

int hook_xsk_socket__create(struct xsk_socket **socket, const char *interface, __u32 queue,
                            struct xsk_umem *memory, struct xsk_ring_cons *receive,
                            struct xsk_ring_prod *transmit, const struct xsk_socket_config *config)
{
    int result = xsk_socket__create(socket, interface, queue, memory, receive, transmit, config);
    for (int attempt = 1; result == -EBUSY && attempt < BUSY_ATTEMPTS; attempt++) {
        usleep(BUSY_PAUSE_MICROSECONDS);
        result = xsk_socket__create(socket, interface, queue, memory, receive, transmit, config);
    }
    if (result == 0)
        attaching.attachment->sockets[queue] =
            (struct xdp_socket){xsk_socket__fd(*socket), *socket, memory};
    attaching.socket_errno = -result;
    return result;
}

/* The driver frees only its first socket, and none of their memory: xdp_detach frees them all. */
void hook_xsk_socket__delete(struct xsk_socket *socket)
{
    (void)socket;
}

/* Memory that never got a socket is still the driver's to free. The rest refuses while in use. */
int hook_xsk_umem__delete(struct xsk_umem *memory)
{
    return attaching.attachment ? xsk_umem__delete(memory) : 0;
}

/* The driver opens only combined channels. A receive and a send queue, as on a veth, do as well. */
int hook_ioctl(int socket, unsigned long command, ...)
{
    va_list arguments;
    va_start(arguments, command);
    struct ifreq *request = va_arg(arguments, struct ifreq *);
    va_end(arguments);
    int result = ioctl(socket, command, request);
    if (result < 0 || command != SIOCETHTOOL)
        return result;
    struct ethtool_channels *channels = (struct ethtool_channels *)request->ifr_data;
    if (channels->cmd == ETHTOOL_GCHANNELS && channels->combined_count == 0)
        channels->max_combined = channels->combined_count =
            MIN(channels->rx_count, channels->tx_count);
    return result;
}

static int check_capabilities(const char *interface, struct port_error error)
{
    if (port_is_capable(CAP_NET_RAW) && port_is_capable(CAP_NET_ADMIN) &&
        port_is_capable(CAP_IPC_LOCK) &&
        (port_is_capable(CAP_BPF) || port_is_capable(CAP_SYS_ADMIN)))
        return 0;
    return port_fail(error, EPERM,
                     "xdp:%s needs CAP_NET_RAW, CAP_NET_ADMIN, CAP_BPF and CAP_IPC_LOCK: grant "
                     "them, run as root, or use the udp port",
                     interface);
}

/* Fills in the interface's index, flags, MTU and queues. */
static int inspect_interface(struct xdp_attachment *attachment, int socket, const char *name,
                             struct port_error error)
{
    struct ifreq request = {0};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    /* The kernel ignores an alias after a colon, and DPDK's arguments end at the others. */
    if (strlen(name) >= IFNAMSIZ || strpbrk(name, ":,=[") ||
        ioctl(socket, SIOCGIFINDEX, &request) < 0)
        return port_fail(error, ENODEV, "there is no interface '%s': 'ip link' lists them", name);
    attachment->interface = (unsigned)request.ifr_ifindex;
    if (ioctl(socket, SIOCGIFHWADDR, &request) < 0 || request.ifr_hwaddr.sa_family != ARPHRD_ETHER)
        return port_fail(error, ENOTSUP, "%s is not an Ethernet interface: use the udp port", name);
    if (ioctl(socket, SIOCGIFFLAGS, &request) < 0 || !(request.ifr_flags & IFF_UP))
        return port_fail(error, ENETDOWN, "%s is down: run 'ip link set %s up'", name, name);
    attachment->promiscuous = request.ifr_flags & IFF_PROMISC;
    if (ioctl(socket, SIOCGIFMTU, &request) < 0 || request.ifr_mtu > MTU_MAX)
        return port_fail(error, EMSGSIZE,
                         "%s has an MTU of %d, and AF_XDP takes at most %d: lower it, or use the "
                         "udp port",
                         name, request.ifr_mtu, MTU_MAX);
    attachment->mtu = (unsigned)request.ifr_mtu;

    struct ethtool_channels channels = {.cmd = ETHTOOL_GCHANNELS};
    request.ifr_data = (char *)&channels;
    hook_ioctl(socket, SIOCETHTOOL, &request);
    attachment->queues = MAX(1, MIN(channels.combined_count, DEVICE_QUEUES_MAX));
    return 0;
}

static int explain_failure(const char *name, struct port_error error)
{
    if (attaching.link_errno == EBUSY || attaching.link_errno == EEXIST)
        return port_fail(error, EBUSY,
                         "%s already has an XDP program, of another daemon or another tool: stop "
                         "that one ('ip link show %s' names it), or use the udp port",
                         name, name);
    if (attaching.socket_errno == EBUSY)
        return port_fail(error, EBUSY,
                         "another program has an AF_XDP socket on %s: stop it, or use the udp port",
                         name);
    int number = attaching.load_errno   ? attaching.load_errno
                 : attaching.link_errno ? attaching.link_errno
                                        : attaching.socket_errno;
    if (number == EOPNOTSUPP)
        return port_fail(error, ENOTSUP, "the driver of %s has no native XDP: use the udp port",
                         name);
    return port_fail(error, EIO, "cannot start AF_XDP on %s (%s): use the udp port", name,
                     number ? strerror(number) : runtime_take_error());
}

static void take_endpoint(int map, const struct sockaddr_storage *address, const struct port *port)
{
    struct in6_addr host = address_host(address);
    struct filter_ports ports = {ntohs(address_port(&port->address)), port->group_size};
    bpf_map_update_elem(map, &host, &ports, BPF_ANY);
}

/*
 * A wildcard takes this machine's own addresses, and not traffic that it forwards. An address that
 * is missed here, or added later, is served by the kernel socket.
 */
static void take_endpoints(struct bpf_object *filter, const struct port *port)
{
    const struct sockaddr_storage *listen = &port->address;
    int map = bpf_object__find_map_fd_by_name(filter, "endpoints");
    struct in6_addr host = address_host(listen);
    if (!host_is_wildcard(&host)) {
        take_endpoint(map, listen, port);
        return;
    }
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0)
        return;
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        int family = entry->ifa_addr ? entry->ifa_addr->sa_family : AF_UNSPEC;
        if ((family == AF_INET || family == AF_INET6) && address_serves(listen, family)) {
            struct sockaddr_storage address = {0};
            memcpy(&address, entry->ifa_addr,
                   family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6));
            take_endpoint(map, &address, port);
        }
    }
    freeifaddrs(all);
}

static int open_driver(struct xdp_attachment *attachment, struct device *device, struct port *port,
                       const char *interface)
{
    /* The driver wants a path that exists before it asks the hook for the filter. */
    char arguments[128];
    snprintf(arguments, sizeof arguments, "iface=%s,queue_count=%u,busy_budget=0,xdp_prog=/",
             interface, attachment->queues);
    struct device_config config = {
        .port = port,
        .stations = port->group_size,
        .queues = attachment->queues,
        .ring_size = XDP_RING_FRAMES,
        .driver_buffers = XDP_RING_FRAMES,
        .send_buffers = SEND_BUFFERS,
        .buffer_size = BUFFER_SIZE,
        .checksums = DEVICE_CHECKSUMS_COMPUTED,
        .promiscuous = attachment->promiscuous,
        .scope = attachment->interface,
    };
    libbpf_set_print(NULL);
    libxdp_set_print(NULL);
    memset(&attaching, 0, sizeof attaching);
    attaching.attachment = attachment;
    errno = 0; /* the driver reads it after a call that succeeded */
    int result = device_create_virtual(device, "net_af_xdp", arguments);
    if (result == 0)
        result = device_configure(device, &config);
    attaching.attachment = NULL;
    return result < 0 ? result : device_start(device);
}

int xdp_attach(struct xdp_attachment *attachment, struct device *device, struct port *port,
               const char *interface, struct port_error error)
{
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (probe < 0)
        return port_fail(error, errno, "cannot inspect %s: %s", interface, strerror(errno));
    int result = inspect_interface(attachment, probe, interface, error);
    close(probe);
    if (result == 0)
        result = check_capabilities(interface, error);
    if (result < 0)
        return result;
    if (open_driver(attachment, device, port, interface) < 0)
        return explain_failure(interface, error);
    take_endpoints(attachment->filter, port);
    return 0;
}

void xdp_detach(struct xdp_attachment *attachment, struct device *device)
{
    if (attachment->linked)
        close(attachment->link);
    /* The sockets go first: they refer to ring structures that the driver owns. */
    for (unsigned queue = 0; queue < attachment->queues; queue++) {
        xsk_socket__delete(attachment->sockets[queue].socket);
        xsk_umem__delete(attachment->sockets[queue].memory);
    }
    device_close(device);
    bpf_object__close(attachment->filter);
}
