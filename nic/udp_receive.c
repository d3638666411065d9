/* Receiving on the kernel socket: GRO bundles are read in batches and split where they lie. */
#include "nic/udp.h"

#include <netinet/udp.h>
#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

enum {
    /* Large bundles are read few at a time, so that they are still in cache when they are opened.
     */
    LARGE_BUNDLE = 16384,
    LARGE_BUNDLES_AT_ONCE = 2,
};

/* What a message header points to. */
struct envelope {
    struct sockaddr_storage source;
    struct iovec payload;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int)) +
                                         CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static void read_controls(struct msghdr *message, struct udp_bundle *bundle)
{
    for (struct cmsghdr *control = CMSG_FIRSTHDR(message); control;
         control = CMSG_NXTHDR(message, control)) {
        const unsigned char *data = CMSG_DATA(control);
        if (control->cmsg_level == SOL_UDP && control->cmsg_type == UDP_GRO) {
            int segment;
            memcpy(&segment, data, sizeof segment);
            bundle->segment = (size_t)segment;
        } else if (control->cmsg_level == SOL_IP && control->cmsg_type == IP_PKTINFO) {
            bundle->local =
                host_from_bytes(AF_INET, data + offsetof(struct in_pktinfo, ipi_spec_dst));
        } else if (control->cmsg_level == SOL_IPV6 && control->cmsg_type == IPV6_PKTINFO) {
            bundle->local =
                host_from_bytes(AF_INET6, data + offsetof(struct in6_pktinfo, ipi6_addr));
        }
    }
}

static void accept_bundle(struct udp_port *udp, struct mmsghdr *message)
{
    struct udp_receiver *receiver = &udp->receiver;
    struct udp_bundle *bundle = &receiver->bundles[receiver->count];
    address_copy_plain(&bundle->peer, message->msg_hdr.msg_name);
    bundle->local = in6addr_any;
    bundle->data = message->msg_hdr.msg_iov->iov_base;
    bundle->length = bundle->segment = message->msg_len;
    read_controls(&message->msg_hdr, bundle);

    if (bundle->segment == 0 || bundle->segment > PORT_DATAGRAM_MAX ||
        (message->msg_hdr.msg_flags & (MSG_TRUNC | MSG_CTRUNC))) {
        udp->port.counters.drops[PORT_DROP_MALFORMED]++;
        return;
    }
    receiver->coalescing |= bundle->length >= LARGE_BUNDLE;
    receiver->count++;
}

static void read_bundles(struct udp_port *udp)
{
    struct udp_receiver *receiver = &udp->receiver;
    struct envelope envelopes[UDP_RECEIVE_BUNDLES];
    struct mmsghdr messages[UDP_RECEIVE_BUNDLES];
    unsigned wanted = receiver->coalescing ? LARGE_BUNDLES_AT_ONCE : UDP_RECEIVE_BUNDLES;
    for (unsigned i = 0; i < wanted; i++) {
        envelopes[i].payload = (struct iovec){receiver->slots[i], UDP_RECEIVE_SLOT};
        messages[i].msg_hdr = (struct msghdr){
            .msg_name = &envelopes[i].source,
            .msg_namelen = sizeof envelopes[i].source,
            .msg_iov = &envelopes[i].payload,
            .msg_iovlen = 1,
            .msg_control = envelopes[i].control,
            .msg_controllen = sizeof envelopes[i].control,
        };
    }
    int count = recvmmsg(udp->socket, messages, wanted, 0, NULL);
    receiver->first = receiver->count = 0;
    if (count > 0)
        receiver->coalescing = false;
    for (int i = 0; i < count; i++)
        accept_bundle(udp, &messages[i]);
}

unsigned udp_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity)
{
    struct udp_port *udp = (struct udp_port *)port;
    if (!udp_has_unread(udp))
        read_bundles(udp);

    unsigned count = 0;
    while (count < capacity && udp_has_unread(udp)) {
        struct udp_bundle *bundle = &udp->receiver.bundles[udp->receiver.first];
        size_t length = MIN(bundle->segment, bundle->length);
        datagrams[count++] =
            (struct port_datagram){bundle->data, length, &bundle->peer, &bundle->local};
        bundle->data += length;
        bundle->length -= length;
        if (bundle->length == 0)
            udp->receiver.first++;
    }
    return count;
}

void udp_vouch(struct port *port, const struct port_datagram *datagram)
{
    if (!host_is_wildcard(datagram->local))
        address_remember(&((struct udp_port *)port)->locals, datagram->source, datagram->local);
}
