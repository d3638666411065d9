#include "nic/route.h"

#include "nic/driver.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <string.h>
#include <unistd.h>

enum {
    DIRECT_MILLISECONDS = 200,
    INDIRECT_MILLISECONDS = 10,
};

/* A request, and then its reply. */
struct message {
    struct nlmsghdr header;
    union {
        struct rtmsg route;
        struct ndmsg neighbour;
        struct ifinfomsg link;
        char bytes[8192];
    };
    size_t fixed_size; /* of the structure in front of the attributes */
};

int route_table_open(struct route_table *table, unsigned interface, in_port_t port)
{
    table->interface = interface;
    table->port = port;
    table->netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_ROUTE);
    return table->netlink < 0 ? -errno : 0;
}

void route_table_close(struct route_table *table)
{
    if (table->interface && table->netlink >= 0)
        close(table->netlink);
}

static void begin_request(struct message *message, uint16_t type, size_t fixed_size)
{
    message->header = (struct nlmsghdr){
        .nlmsg_len = NLMSG_LENGTH(fixed_size), .nlmsg_type = type, .nlmsg_flags = NLM_F_REQUEST};
    memset(message->bytes, 0, fixed_size);
    message->fixed_size = fixed_size;
}

static void add_attribute(struct message *message, uint16_t type, const void *data, size_t size)
{
    char *place = (char *)message + message->header.nlmsg_len;
    struct rtattr attribute = {.rta_len = RTA_LENGTH(size), .rta_type = type};
    memset(place, 0, RTA_SPACE(size));
    memcpy(place, &attribute, sizeof attribute);
    memcpy(place + RTA_LENGTH(0), data, size);
    message->header.nlmsg_len += RTA_SPACE(size);
}

/* The kernel has answered by the time that send returns. False if it had no such entry. */
static bool ask(struct route_table *table, struct message *message)
{
    message->header.nlmsg_seq = ++table->sequence;
    if (send(table->netlink, message, message->header.nlmsg_len, 0) < 0)
        return false;
    ssize_t length;
    do
        length = recv(table->netlink, message, offsetof(struct message, fixed_size), 0);
    while (length > 0 && message->header.nlmsg_seq != table->sequence);
    return length >= (ssize_t)NLMSG_LENGTH(message->fixed_size) &&
           message->header.nlmsg_len <= length && message->header.nlmsg_type != NLMSG_ERROR;
}

static const struct rtattr *find_attribute(const struct message *message, uint16_t type)
{
    int length = (int)NLMSG_PAYLOAD(&message->header, message->fixed_size);
    const struct rtattr *attribute = (const void *)(message->bytes + message->fixed_size);
    for (; RTA_OK(attribute, length); attribute = RTA_NEXT(attribute, length))
        if (attribute->rta_type == type)
            return attribute;
    return NULL;
}

/* Leaves `value` alone unless the attribute is there, with that size. */
static bool read_attribute(const struct message *message, uint16_t type, void *value, size_t size)
{
    const struct rtattr *attribute = find_attribute(message, type);
    if (!attribute || RTA_PAYLOAD(attribute) != size)
        return false;
    memcpy(value, RTA_DATA(attribute), size);
    return true;
}

static void read_host(const struct message *message, uint16_t type, struct in6_addr *host)
{
    struct in6_addr bytes;
    if (read_attribute(message, type, &bytes, sizeof(struct in_addr)))
        *host = host_from_bytes(AF_INET, &bytes);
    else
        read_attribute(message, type, host, sizeof *host);
}

/* Fills the path's source, if it is a wildcard, and gives the next hop. */
static bool ask_route(struct route_table *table, struct frame_path *path, uint32_t scope,
                      struct in6_addr *next_hop)
{
    struct message message;
    size_t size = host_size(&path->destination);
    uint8_t protocol = IPPROTO_UDP;
    begin_request(&message, RTM_GETROUTE, sizeof message.route);
    message.route.rtm_family = host_family(&path->destination);
    message.route.rtm_dst_len = size * 8;
    add_attribute(&message, RTA_DST, host_bytes(&path->destination), size);
    add_attribute(&message, RTA_IP_PROTO, &protocol, sizeof protocol);
    add_attribute(&message, RTA_SPORT, &path->source_port, sizeof path->source_port);
    add_attribute(&message, RTA_DPORT, &path->destination_port, sizeof path->destination_port);
    if (scope)
        add_attribute(&message, RTA_OIF, &scope, sizeof scope);
    if (!host_is_wildcard(&path->source)) {
        message.route.rtm_src_len = size * 8;
        add_attribute(&message, RTA_SRC, host_bytes(&path->source), size);
    }

    uint32_t interface = 0;
    if (!ask(table, &message) || message.route.rtm_type != RTN_UNICAST ||
        !read_attribute(&message, RTA_OIF, &interface, sizeof interface) ||
        interface != table->interface || find_attribute(&message, RTA_VIA) ||
        find_attribute(&message, RTA_ENCAP))
        return false;
    if (host_is_wildcard(&path->source))
        read_host(&message, RTA_PREFSRC, &path->source);
    *next_hop = path->destination;
    read_host(&message, RTA_GATEWAY, next_hop);
    return !host_is_wildcard(&path->source);
}

static bool ask_neighbour(struct route_table *table, const struct in6_addr *host,
                          struct ether_addr *hardware)
{
    struct message message;
    begin_request(&message, RTM_GETNEIGH, sizeof message.neighbour);
    message.neighbour.ndm_family = host_family(host);
    message.neighbour.ndm_ifindex = (int)table->interface;
    add_attribute(&message, NDA_DST, host_bytes(host), host_size(host));
    /* Not NUD_STALE: the kernel checks a stale neighbour only when it has sent to it. */
    unsigned usable = NUD_REACHABLE | NUD_DELAY | NUD_PROBE | NUD_PERMANENT | NUD_NOARP;
    return ask(table, &message) && (message.neighbour.ndm_state & usable) &&
           read_attribute(&message, NDA_LLADDR, hardware, sizeof *hardware);
}

static bool ask_interface(struct route_table *table, struct ether_addr *hardware, uint32_t *mtu)
{
    struct message message;
    begin_request(&message, RTM_GETLINK, sizeof message.link);
    message.link.ifi_index = (int)table->interface;
    uint32_t mask = RTEXT_FILTER_SKIP_STATS;
    add_attribute(&message, IFLA_EXT_MASK, &mask, sizeof mask);
    return ask(table, &message) && (message.link.ifi_flags & IFF_UP) &&
           read_attribute(&message, IFLA_ADDRESS, hardware, sizeof *hardware) &&
           read_attribute(&message, IFLA_MTU, mtu, sizeof *mtu);
}

static bool resolve(struct route_table *table, struct route *route)
{
    struct frame_path *path = &route->path;
    *path = (struct frame_path){
        .source = route->asked_source,
        .destination = address_host(&route->destination),
        .source_port = table->port,
        .destination_port = address_port(&route->destination),
    };
    struct in6_addr next_hop;
    uint32_t mtu;
    if (!ask_route(table, path, address_scope(&route->destination), &next_hop) ||
        !ask_neighbour(table, &next_hop, &path->destination_hardware) ||
        !ask_interface(table, &path->source_hardware, &mtu))
        return false;
    route->datagram_limit = mtu - address_overhead(&route->destination);
    return true;
}

/* The destination's own slot, or else the one that is nearest its expiry. */
static struct route *find_slot(struct route_table *table,
                               const struct sockaddr_storage *destination)
{
    struct route *set = table->sets[address_set(destination)];
    struct route *oldest = set;
    for (struct route *route = set; route < set + ADDRESS_WAYS; route++) {
        if (address_equal(&route->destination, destination))
            return route;
        if (route->expiry < oldest->expiry)
            oldest = route;
    }
    return oldest;
}

const struct route *route_find(struct route_table *table, const struct in6_addr *source,
                               const struct sockaddr_storage *destination)
{
    struct route *route = find_slot(table, destination);
    uint64_t now = port_milliseconds();
    if (now >= route->expiry || !address_equal(&route->destination, destination) ||
        !IN6_ARE_ADDR_EQUAL(&route->asked_source, source)) {
        route->destination = *destination;
        route->asked_source = *source;
        route->direct = resolve(table, route);
        route->expiry = now + (route->direct ? DIRECT_MILLISECONDS : INDIRECT_MILLISECONDS);
    }
    return route;
}
