/* The kernel socket: its options, its limits and sleeping on it. */
#include "nic/udp.h"

#include <errno.h>
#include <linux/sock_diag.h>
#include <netinet/udp.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

static bool set_option(int socket, int level, int name, int value)
{
    return setsockopt(socket, level, name, &value, sizeof value) == 0;
}

static int get_option(int socket, int level, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    return getsockopt(socket, level, name, &value, &size) == 0 ? value : 0;
}

static int bind_socket(const struct sockaddr_storage *address)
{
    int bound = socket(address->ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bound < 0)
        return -errno;
    if (address->ss_family == AF_INET6)
        set_option(bound, SOL_IPV6, IPV6_V6ONLY, 0);
    if (bind(bound, (const struct sockaddr *)address, sizeof *address) < 0) {
        int number = errno;
        close(bound);
        return -number;
    }
    return bound;
}

static const char *bind_advice(int number)
{
    switch (number) {
    case EADDRINUSE:
        return "; stop the program that has it, or choose another port";
    case EADDRNOTAVAIL:
        return "; choose an address of this machine";
    case EACCES:
        return "; choose a port above 1023, or grant CAP_NET_BIND_SERVICE";
    case EAFNOSUPPORT:
        return "; choose an IPv4 address, such as 0.0.0.0";
    default:
        return "";
    }
}

int udp_bind(struct sockaddr_storage *address, struct port_error error)
{
    int bound = bind_socket(address);
    if (bound < 0) {
        char text[ADDRESS_TEXT_MAX];
        address_format(address, text);
        return port_fail(error, -bound, "cannot listen on UDP %s: %s%s", text, strerror(-bound),
                         bind_advice(-bound));
    }
    socklen_t size = sizeof *address;
    getsockname(bound, (struct sockaddr *)address, &size);
    return bound;
}

static void set_buffer(int socket, int forced, int capped, int bytes)
{
    if (!set_option(socket, SOL_SOCKET, forced, bytes))
        set_option(socket, SOL_SOCKET, capped, bytes);
}

static int udp_open(struct port *port, const char *argument, struct port_error error)
{
    (void)argument;
    struct udp_port *udp = (struct udp_port *)port;
    udp->socket = udp_bind(&port->address, error);
    if (udp->socket < 0)
        return udp->socket;

    /* Never fragment, and let no ICMP message, which anyone can forge, block a size. */
    set_option(udp->socket, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_PROBE);
    bool ipv6 = port->address.ss_family == AF_INET6;
    if (ipv6) {
        set_option(udp->socket, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_PROBE);
        set_option(udp->socket, SOL_IPV6, IPV6_DONTFRAG, 1);
    }
    struct in6_addr host = address_host(&port->address);
    if (host_is_wildcard(&host))
        set_option(udp->socket, ipv6 ? SOL_IPV6 : SOL_IP, ipv6 ? IPV6_RECVPKTINFO : IP_PKTINFO, 1);

    udp->sender.segmentation = set_option(udp->socket, SOL_UDP, UDP_SEGMENT, 0);
    set_option(udp->socket, SOL_UDP, UDP_GRO, 1);
    set_buffer(udp->socket, SO_SNDBUFFORCE, SO_SNDBUF, PORT_SEND_BUFFER);
    set_buffer(udp->socket, SO_RCVBUFFORCE, SO_RCVBUF, PORT_RECEIVE_BUFFER);
    /* The kernel doubles the size, to allow for its own overhead. */
    port->socket_buffers.receive = (size_t)get_option(udp->socket, SOL_SOCKET, SO_RCVBUF) / 2;
    port->socket_buffers.send = (size_t)get_option(udp->socket, SOL_SOCKET, SO_SNDBUF) / 2;
    port->receive_capacity = port->socket_buffers.receive;
    return 0;
}

static void udp_close(struct port *port)
{
    struct udp_port *udp = (struct udp_port *)port;
    if (udp->socket >= 0)
        close(udp->socket);
}

static void udp_before_sleep(struct port *port, struct port_sleep *sleep)
{
    struct udp_port *udp = (struct udp_port *)port;
    port_sleep_watch(sleep, udp->socket, udp_has_unsent(udp) ? POLLIN | POLLOUT : POLLIN);
    if (udp_has_unread(udp) || (port->blocked && !udp_has_unsent(udp)))
        port_sleep_at_most(sleep, 0);
}

static bool udp_can_be_borrowed(const struct port *port)
{
    return !port->blocked && !udp_has_unsent((const struct udp_port *)port);
}

/* Connecting a spare socket sends nothing, and makes the kernel look the route up. */
size_t udp_datagram_limit(struct port *port, const struct sockaddr_storage *destination)
{
    if (!address_serves(&port->address, destination->ss_family))
        return 0;
    struct in6_addr host = address_host(&port->address);
    struct sockaddr_storage local = {.ss_family = destination->ss_family};
    if (!host_is_wildcard(&host))
        address_make(&local, &host, 0, address_scope(&port->address));
    int probe = bind_socket(&local);
    if (probe < 0)
        return 0;

    size_t mtu = 0;
    if (connect(probe, (const struct sockaddr *)destination, sizeof *destination) == 0)
        mtu = (size_t)(destination->ss_family == AF_INET ? get_option(probe, SOL_IP, IP_MTU)
                                                         : get_option(probe, SOL_IPV6, IPV6_MTU));
    close(probe);
    size_t overhead = address_overhead(destination);
    return mtu > overhead ? MIN(mtu - overhead, PORT_DATAGRAM_MAX) : 0;
}

static uint64_t udp_overflows(struct port *port)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof memory;
    getsockopt(((struct udp_port *)port)->socket, SOL_SOCKET, SO_MEMINFO, memory, &size);
    return memory[SK_MEMINFO_DROPS];
}

const struct port_driver udp_driver = {
    .prefix = "udp",
    .size = sizeof(struct udp_port),
    .open = udp_open,
    .close = udp_close,
    .reserve = udp_reserve,
    .commit = udp_commit,
    .flush = udp_flush,
    .receive = udp_receive,
    .vouch = udp_vouch,
    .before_sleep = udp_before_sleep,
    .can_be_borrowed = udp_can_be_borrowed,
    .datagram_limit = udp_datagram_limit,
    .overflows = udp_overflows,
};
