#include "controlplane/doctor/interface.h"

#include "nic/address.h"

#include <glib.h>
#include <linux/rtnetlink.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct route_message {
    struct nlmsghdr head;
    struct rtmsg route;
    char attributes[1024];
};

bool interface_describe(const char *name, struct interface *interface)
{
    int probe = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    struct ifreq mtu = {0};

    if (probe < 0)
        return false;
    g_strlcpy(mtu.ifr_name, name, sizeof(mtu.ifr_name));

    struct ifreq flags = mtu;
    bool is_known = ioctl(probe, SIOCGIFMTU, &mtu) == 0 && ioctl(probe, SIOCGIFFLAGS, &flags) == 0;

    close(probe);
    *interface = (struct interface){
        .mtu = (unsigned)mtu.ifr_mtu,
        .is_up = flags.ifr_flags & IFF_UP,
        .has_carrier = flags.ifr_flags & IFF_RUNNING,
    };
    g_strlcpy(interface->name, name, sizeof(interface->name));
    return is_known;
}

static void add_host(struct route_message *message, unsigned short type,
                     const struct in6_addr *host)
{
    struct rtattr *attribute = (struct rtattr *)((char *)message + message->head.nlmsg_len);

    *attribute = (struct rtattr){RTA_LENGTH(host_size(host)), type};
    memcpy(RTA_DATA(attribute), host_bytes(host), host_size(host));
    message->head.nlmsg_len += attribute->rta_len;
}

/* The kernel has answered by the time that send() returns. */
static bool ask_kernel(struct route_message *message)
{
    int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

    if (kernel < 0)
        return false;

    bool is_answered = send(kernel, message, message->head.nlmsg_len, 0) > 0 &&
                       recv(kernel, message, sizeof(*message), 0) > 0;
    close(kernel);
    return is_answered && message->head.nlmsg_type == RTM_NEWROUTE &&
           message->head.nlmsg_len <= sizeof(*message);
}

/* 0 if there is no route. */
static unsigned index_toward(const struct in6_addr *from, const struct in6_addr *to)
{
    unsigned char bits = 8 * host_size(to);
    struct route_message message = {
        .head = {NLMSG_LENGTH(sizeof(struct rtmsg)), RTM_GETROUTE, .nlmsg_flags = NLM_F_REQUEST},
        .route = {.rtm_family = host_family(to), .rtm_dst_len = bits},
    };
    unsigned index = 0;

    add_host(&message, RTA_DST, to);
    if (!host_is_wildcard(from)) {
        message.route.rtm_src_len = bits;
        add_host(&message, RTA_SRC, from);
    }
    if (!ask_kernel(&message))
        return 0;

    int left = RTM_PAYLOAD(&message.head);
    for (struct rtattr *at = RTM_RTA(&message.route); RTA_OK(at, left); at = RTA_NEXT(at, left))
        if (at->rta_type == RTA_OIF)
            memcpy(&index, RTA_DATA(at), sizeof(index));
    return index;
}

bool interface_toward(const struct sockaddr_storage *source,
                      const struct sockaddr_storage *destination, struct interface *interface)
{
    struct in6_addr from = address_host(source);
    struct in6_addr to = address_host(destination);
    unsigned index = address_scope(destination) ?: index_toward(&from, &to);
    char name[IF_NAMESIZE];

    return if_indextoname(index, name) && interface_describe(name, interface);
}
