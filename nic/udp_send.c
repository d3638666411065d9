/* Sending on the kernel socket: datagrams are laid end to end, and leave as GSO bundles. */
#include "nic/udp.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdalign.h>
#include <string.h>
#include <sys/param.h>

/* The most that every kernel with GSO takes in one send. */
enum {
    SEGMENTS_MAX = 64
};

/* What a message header points to. */
struct envelope {
    struct iovec payload;
    alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(uint16_t)) +
                                         CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

static size_t bundle_capacity(size_t segment)
{
    return MIN(UDP_BUNDLE_MAX / segment, SEGMENTS_MAX) * segment;
}

static struct udp_bundle *extendable_bundle(struct udp_sender *sender,
                                            const struct sockaddr_storage *destination, size_t size)
{
    if (sender->first == sender->count)
        return NULL;
    struct udp_bundle *last = &sender->bundles[sender->count - 1];
    bool fits = last->segment == size && last->length % size == 0 &&
                last->length < bundle_capacity(size) && sender->used + size <= UDP_SEND_BYTES;
    return fits && address_equal(&last->peer, destination) ? last : NULL;
}

static struct udp_bundle *new_bundle(struct udp_port *udp,
                                     const struct sockaddr_storage *destination, size_t size)
{
    struct udp_sender *sender = &udp->sender;
    if (sender->count == UDP_SEND_BUNDLES || sender->used + UDP_BUNDLE_MAX > UDP_SEND_BYTES) {
        udp_flush(&udp->port);
        if (udp_has_unsent(udp))
            return NULL;
    }
    struct udp_bundle *bundle = &sender->bundles[sender->count];
    *bundle = (struct udp_bundle){
        .peer = *destination, .data = sender->bytes + sender->used, .segment = size};
    return bundle;
}

unsigned udp_reserve(struct port *port, const struct sockaddr_storage *destination, size_t size,
                     unsigned count, uint8_t **buffers)
{
    struct udp_port *udp = (struct udp_port *)port;
    struct udp_sender *sender = &udp->sender;
    struct udp_bundle *bundle = extendable_bundle(sender, destination, size);
    if (!bundle)
        bundle = new_bundle(udp, destination, size);
    if (!bundle)
        return 0;

    sender->reserved = bundle;
    size_t room = MIN(bundle_capacity(size) - bundle->length, UDP_SEND_BYTES - sender->used);
    count = MIN(count, room / size);
    for (unsigned i = 0; i < count; i++)
        buffers[i] = sender->bytes + sender->used + i * size;
    return count;
}

void udp_commit(struct port *port, unsigned count, size_t last_length)
{
    struct udp_sender *sender = &((struct udp_port *)port)->sender;
    if (count == 0)
        return;
    struct udp_bundle *bundle = sender->reserved;
    if (bundle->length == 0)
        sender->count++;
    size_t length = (count - 1) * bundle->segment + last_length;
    bundle->length += length;
    sender->used += length;
}

static void add_control(struct msghdr *message, int level, int type, const void *data, size_t size)
{
    struct cmsghdr *control =
        (struct cmsghdr *)((char *)message->msg_control + message->msg_controllen);
    memset(control, 0, CMSG_SPACE(size));
    *control = (struct cmsghdr){.cmsg_len = CMSG_LEN(size), .cmsg_level = level, .cmsg_type = type};
    memcpy(CMSG_DATA(control), data, size);
    message->msg_controllen += CMSG_SPACE(size);
}

static void add_source(struct msghdr *message, const struct in6_addr *local)
{
    if (host_family(local) == AF_INET) {
        struct in_pktinfo source = {0};
        memcpy(&source.ipi_spec_dst, host_bytes(local), sizeof source.ipi_spec_dst);
        add_control(message, SOL_IP, IP_PKTINFO, &source, sizeof source);
    } else {
        struct in6_pktinfo source = {.ipi6_addr = *local};
        add_control(message, SOL_IPV6, IPV6_PKTINFO, &source, sizeof source);
    }
}

/* A message of `length` bytes from `offset` in the bundle. Linux takes IPv4 on an IPv6 socket. */
static struct msghdr make_message(const struct udp_port *udp, struct udp_bundle *bundle,
                                  size_t offset, size_t length, struct envelope *envelope)
{
    envelope->payload = (struct iovec){bundle->data + offset, length};
    struct msghdr message = {
        .msg_name = &bundle->peer,
        .msg_namelen = sizeof(struct sockaddr_in6),
        .msg_iov = &envelope->payload,
        .msg_iovlen = 1,
        .msg_control = envelope->control,
    };
    if (length > bundle->segment) {
        uint16_t segment = bundle->segment;
        add_control(&message, SOL_UDP, UDP_SEGMENT, &segment, sizeof segment);
    }
    const struct in6_addr *local = address_recall(&udp->locals, &bundle->peer);
    if (local)
        add_source(&message, local);
    return message;
}

static enum port_drop drop_reason(int number)
{
    switch (number) {
    case EMSGSIZE:
        return PORT_DROP_TOO_LONG;
    case ENETUNREACH:
    case EHOSTUNREACH:
    case ENETDOWN:
    case EAFNOSUPPORT:
    case EADDRNOTAVAIL:
        return PORT_DROP_NO_ROUTE;
    default:
        return PORT_DROP_SEND_FAILED;
    }
}

/*
 * Sends a bundle as separate datagrams. This serves routes that refuse GSO, and finds which
 * datagrams of a refused bundle are at fault. Returns false, with the rest kept, if there is no
 * room.
 */
static bool send_singly(struct udp_port *udp, struct udp_bundle *bundle)
{
    while (bundle->length > 0) {
        struct envelope envelopes[SEGMENTS_MAX];
        struct mmsghdr messages[SEGMENTS_MAX];
        unsigned count = 0;
        for (size_t offset = 0; offset < bundle->length; offset += bundle->segment, count++) {
            size_t length = MIN(bundle->segment, bundle->length - offset);
            messages[count].msg_hdr = make_message(udp, bundle, offset, length, &envelopes[count]);
        }
        int sent = sendmmsg(udp->socket, messages, count, 0);
        if (sent < 0 && errno == EAGAIN)
            return false;
        if (sent < 0 && errno != EMSGSIZE && address_recall(&udp->locals, &bundle->peer)) {
            /* The address that the peer used may be gone: let the kernel choose. */
            address_forget(&udp->locals, &bundle->peer);
            continue;
        }
        if (sent < 0) {
            udp->port.counters.drops[drop_reason(errno)]++;
            sent = 1;
        }
        size_t done = MIN((size_t)sent * bundle->segment, bundle->length);
        bundle->data += done;
        bundle->length -= done;
    }
    return true;
}

/* Returns how many bundles left, or a negative errno for the first. */
static int send_bundles(struct udp_port *udp)
{
    struct udp_sender *sender = &udp->sender;
    struct envelope envelopes[UDP_SEND_BUNDLES];
    struct mmsghdr messages[UDP_SEND_BUNDLES];
    unsigned count = sender->count - sender->first;
    for (unsigned i = 0; i < count; i++) {
        struct udp_bundle *bundle = &sender->bundles[sender->first + i];
        messages[i].msg_hdr = make_message(udp, bundle, 0, bundle->length, &envelopes[i]);
    }
    int sent = sendmmsg(udp->socket, messages, count, 0);
    return sent < 0 ? -errno : sent;
}

void udp_flush(struct port *port)
{
    struct udp_port *udp = (struct udp_port *)port;
    struct udp_sender *sender = &udp->sender;
    while (udp_has_unsent(udp)) {
        int sent = sender->segmentation ? send_bundles(udp) : -ENOTSUP;
        if (sent > 0)
            sender->first += (unsigned)sent;
        else if (sent != -EAGAIN && send_singly(udp, &sender->bundles[sender->first]))
            sender->first++;
        else
            return;
    }
    sender->first = sender->count = 0;
    sender->used = 0;
}
