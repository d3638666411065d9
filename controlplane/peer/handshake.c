#include "controlplane/peer/handshake.h"

#include "controlplane/peer/endpoint.h"
#include "nic/address.h"

#include <errno.h>
#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/bufferevent_ssl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <unistd.h>

enum {
    /* Long enough for three SYNs, and short enough to get on to a host's next address. */
    CONNECT_TIMEOUT_MS = 4000,
    /* Keeps firewalls from forgetting the connection, which is silent once the link is up. */
    KEEPALIVE_SECONDS = 45,
};

enum stage {
    STAGE_CONNECTING,
    STAGE_GREETING,
    STAGE_GREETED,
    STAGE_LINKED,
    STAGE_LINGERING,
};

struct handshake {
    struct local_site *site;
    struct handshake_events events;
    struct handshake_facts facts;
    enum stage stage;
    int socket;
    struct bufferevent *tls; /* once there, it owns the socket */
    struct event *watch;     /* on the bare socket, whenever TLS does not read it */
    struct event *timer;
    struct tls_pin pin;
    bool key_refused;
};

static void count_refusal(const struct handshake *handshake, enum handshake_end end)
{
    struct local_site *site = handshake->site;

    if (end == HANDSHAKE_THEIR_KEY_REFUSED && handshake->facts.dialled)
        site->refused.wrong_key++;
    else if (end == HANDSHAKE_THEIR_KEY_REFUSED)
        site->refused.unknown_key++;
    else if (end == HANDSHAKE_TIMED_OUT || end == HANDSHAKE_FOREIGN ||
             end == HANDSHAKE_OTHER_VERSION)
        site->refused.handshake++;
}

static void finish(struct handshake *handshake, enum handshake_end end)
{
    count_refusal(handshake, end);
    if (handshake->tls)
        bufferevent_disable(handshake->tls, EV_READ | EV_WRITE);
    handshake->events.ended(handshake->events.context, handshake, end);
}

static void fail_to_connect(struct handshake *handshake, int error)
{
    if (handshake->facts.connect_error == 0)
        handshake->facts.connect_error = error;
    finish(handshake, HANDSHAKE_UNREACHABLE);
}

static void on_timer(evutil_socket_t unused, short what, void *argument)
{
    struct handshake *handshake = argument;

    (void)unused, (void)what;
    if (handshake->stage == STAGE_CONNECTING)
        fail_to_connect(handshake, ETIMEDOUT);
    else if (handshake->stage == STAGE_LINGERING)
        finish(handshake, HANDSHAKE_CLOSED);
    else
        finish(handshake, HANDSHAKE_TIMED_OUT);
}

/* For a failure inside one of the owner's calls, where no event may run. */
static void fail_to_connect_soon(struct handshake *handshake, int error)
{
    handshake->facts.connect_error = error;
    start_timer(handshake->timer, 0);
}

static void make_hello(struct handshake *handshake)
{
    struct local_site *site = handshake->site;

    handshake->facts.ours = (struct hello){
        .version = PROTOCOL_VERSION,
        .instance = site->instance,
        .serial = ++site->hellos_sent,
        .tcp_port = endpoint_port(&site->options.listen),
        .offer = dataplane_offer(site->options.dataplane),
        .member = site->options.member,
    };
    if (site->options.member)
        g_strlcpy(handshake->facts.ours.member_name, site->options.member_name,
                  sizeof(handshake->facts.ours.member_name));
}

/* It fits the socket's empty buffer, so it need not be queued. A failure shows when reading. */
static void send_hello(struct handshake *handshake)
{
    uint8_t bytes[HELLO_SIZE_MAX];
    size_t size = hello_encode(&handshake->facts.ours, bytes);

    if (SSL_write(bufferevent_openssl_get_ssl(handshake->tls), bytes, (int)size) <= 0)
        ERR_clear_error();
}

static void on_tls_input(struct bufferevent *tls, void *argument)
{
    struct handshake *handshake = argument;
    struct evbuffer *input = bufferevent_get_input(tls);
    uint8_t bytes[HELLO_SIZE_MAX];
    size_t size = (size_t)evbuffer_copyout(input, bytes, sizeof(bytes));
    int result = handshake->stage == STAGE_GREETING
                     ? hello_decode(bytes, size, &handshake->facts.theirs)
                     : -EBADMSG;

    if (result == 0)
        return;
    if (result == -EPROTONOSUPPORT) {
        if (!handshake->facts.dialled) {
            make_hello(handshake);
            send_hello(handshake);
        }
        finish(handshake, HANDSHAKE_OTHER_VERSION);
    } else if (result < 0 || (size_t)result != evbuffer_get_length(input)) {
        finish(handshake, HANDSHAKE_FOREIGN);
    } else {
        handshake->stage = STAGE_GREETED;
        handshake->events.greeted(handshake->events.context, handshake);
    }
}

static enum handshake_end classify_failure(struct handshake *handshake)
{
    enum handshake_end end = HANDSHAKE_CLOSED;
    unsigned long error;

    if (handshake->key_refused)
        return HANDSHAKE_THEIR_KEY_REFUSED;
    while ((error = bufferevent_get_openssl_error(handshake->tls)) != 0) {
        if (tls_error_is_distrust(error))
            return HANDSHAKE_OUR_KEY_REFUSED;
        if (ERR_GET_LIB(error) == ERR_LIB_SSL)
            end = HANDSHAKE_FOREIGN;
    }
    return end;
}

static void on_tls_event(struct bufferevent *tls, short what, void *argument)
{
    struct handshake *handshake = argument;

    (void)tls;
    if (!(what & BEV_EVENT_CONNECTED)) {
        finish(handshake, classify_failure(handshake));
    } else if (handshake->facts.dialled) {
        make_hello(handshake);
        send_hello(handshake);
    }
}

static bool check_key(void *context, const struct public_key *key)
{
    struct handshake *handshake = context;

    handshake->facts.key = *key;
    handshake->key_refused = !handshake->events.pin.trusts(handshake->events.pin.context, key);
    return !handshake->key_refused;
}

static void set_option(int socket, int level, int name, int value)
{
    (void)setsockopt(socket, level, name, &value, sizeof(value));
}

static void start_tls(struct handshake *handshake)
{
    const struct local_site *site = handshake->site;
    bool dialled = handshake->facts.dialled;
    SSL *session = tls_session_new(site->tls, &handshake->pin, dialled);

    set_option(handshake->socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(handshake->socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(handshake->socket, IPPROTO_TCP, TCP_KEEPIDLE, KEEPALIVE_SECONDS);
    if (session)
        handshake->tls = bufferevent_openssl_socket_new(
            site->options.base, handshake->socket, session,
            dialled ? BUFFEREVENT_SSL_CONNECTING : BUFFEREVENT_SSL_ACCEPTING,
            BEV_OPT_CLOSE_ON_FREE);
    if (!handshake->tls) {
        fail_to_connect_soon(handshake, ENOMEM);
        return;
    }
    handshake->stage = STAGE_GREETING;
    bufferevent_setcb(handshake->tls, on_tls_input, NULL, on_tls_event, handshake);
    bufferevent_enable(handshake->tls, EV_READ);
    start_timer(handshake->timer, site->options.handshake_timeout_ms);
}

static void watch_socket(struct handshake *handshake, short what, event_callback_fn callback)
{
    g_clear_pointer(&handshake->watch, event_free);
    handshake->watch =
        event_new(handshake->site->options.base, handshake->socket, what, callback, handshake);
    event_add(handshake->watch, NULL);
}

static void on_connected(evutil_socket_t socket, short what, void *argument)
{
    int error = 0;

    (void)what;
    (void)getsockopt(socket, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof(error)});
    if (error != 0)
        fail_to_connect(argument, error);
    else
        start_tls(argument);
}

/* From the address that this site listens on, because that is where datagrams will be sent. */
static int start_connecting(struct handshake *handshake)
{
    const struct sockaddr_storage *address = &handshake->facts.address;
    struct sockaddr_storage local = handshake->site->options.listen;

    handshake->socket = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (handshake->socket < 0)
        return -errno;
    endpoint_set_port(&local, 0);
    set_option(handshake->socket, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    /* The port that it borrows must not keep another daemon here from listening on it. */
    set_option(handshake->socket, SOL_SOCKET, SO_REUSEADDR, 1);
    if (endpoint_reach(&local) != AF_UNSPEC &&
        bind(handshake->socket, (struct sockaddr *)&local, endpoint_size(&local)) != 0)
        return -errno;
    if (connect(handshake->socket, (const struct sockaddr *)address, endpoint_size(address)) != 0 &&
        errno != EINPROGRESS)
        return -errno;
    return 0;
}

static struct handshake *handshake_new(struct local_site *site,
                                       const struct sockaddr_storage *address,
                                       const struct handshake_events *events)
{
    struct handshake *handshake = g_new0(struct handshake, 1);

    handshake->site = site;
    handshake->events = *events;
    handshake->facts.address = *address;
    handshake->pin = (struct tls_pin){check_key, handshake};
    handshake->timer = evtimer_new(site->options.base, on_timer, handshake);
    return handshake;
}

struct handshake *handshake_dial(struct local_site *site, const struct sockaddr_storage *address,
                                 const struct handshake_events *events)
{
    struct handshake *handshake = handshake_new(site, address, events);
    int result = start_connecting(handshake);

    handshake->facts.dialled = true;
    if (result < 0) {
        fail_to_connect_soon(handshake, -result);
    } else {
        watch_socket(handshake, EV_WRITE, on_connected);
        start_timer(handshake->timer, CONNECT_TIMEOUT_MS);
    }
    return handshake;
}

struct handshake *handshake_accept(struct local_site *site, int socket,
                                   const struct sockaddr_storage *address,
                                   const struct handshake_events *events)
{
    struct handshake *handshake = handshake_new(site, address, events);

    handshake->socket = socket;
    start_tls(handshake);
    return handshake;
}

void handshake_free(struct handshake *handshake)
{
    if (!handshake)
        return;
    event_free(handshake->timer);
    g_clear_pointer(&handshake->watch, event_free);
    if (handshake->tls) {
        shutdown(handshake->socket, SHUT_RDWR); /* libevent closes it only on its next turn */
        bufferevent_free(handshake->tls);
    } else if (handshake->socket >= 0) {
        close(handshake->socket);
    }
    g_free(handshake);
}

const struct handshake_facts *handshake_facts(const struct handshake *handshake)
{
    return &handshake->facts;
}

struct sockaddr_storage handshake_data_address(const struct handshake *handshake)
{
    const struct handshake_facts *facts = &handshake->facts;
    const struct link_offer *offer = &facts->theirs.offer;
    struct sockaddr_storage address = facts->address;

    if (!IN6_IS_ADDR_UNSPECIFIED(&offer->host))
        address_make(&address, &offer->host, htons(offer->udp_port),
                     address_scope(&facts->address));
    /* A router that forwards another port to the peer's does so for TCP and UDP alike. */
    else if (!facts->dialled || offer->udp_port != facts->theirs.tcp_port)
        endpoint_set_port(&address, offer->udp_port);
    return address;
}

static int set_up_connection(const struct handshake *handshake, unsigned index,
                             struct link_setup *setup)
{
    *setup = (struct link_setup){
        .ours = handshake->facts.ours.offer,
        .theirs = handshake->facts.theirs.offer,
        .address = handshake_data_address(handshake),
    };
    setup->theirs.udp_port = endpoint_port(&setup->address) + index;
    return tls_export_secrets(bufferevent_openssl_get_ssl(handshake->tls), index,
                              &setup->send_secret, &setup->receive_secret);
}

static bool connect_dataplane(struct handshake *handshake, const char *peer)
{
    const struct handshake_facts *facts = &handshake->facts;
    unsigned count = link_connections(&facts->ours.offer, &facts->theirs.offer);
    struct link_setup setups[DATAPLANE_CORES_MAX];
    int result = 0;

    for (unsigned i = 0; i < count && result == 0; i++)
        result = set_up_connection(handshake, i, &setups[i]);
    if (result == 0)
        dataplane_connect(handshake->site->options.dataplane, peer, setups);
    OPENSSL_cleanse(setups, sizeof(setups));
    return result == 0;
}

/* TLS would not tell a connection that broke from one that the other end closed. */
static void on_linked_input(evutil_socket_t socket, short what, void *argument)
{
    struct handshake *handshake = argument;
    char byte;

    (void)what;
    if (recv(socket, &byte, sizeof(byte), MSG_PEEK) >= 0) {
        bufferevent_enable(handshake->tls, EV_READ);
    } else if (errno == EAGAIN) {
        event_add(handshake->watch, NULL);
    } else {
        handshake->facts.severed = true;
        finish(handshake, HANDSHAKE_CLOSED);
    }
}

bool handshake_start_link(struct handshake *handshake, const char *peer,
                          const struct handshake_events *events)
{
    g_assert(handshake->stage == STAGE_GREETED);
    if (!handshake->facts.dialled)
        make_hello(handshake);
    if (!connect_dataplane(handshake, peer))
        return false;
    /* Only now, so that the dialler's first datagram finds the link. */
    if (!handshake->facts.dialled)
        send_hello(handshake);
    handshake->stage = STAGE_LINKED;
    handshake->events = *events;
    evtimer_del(handshake->timer);
    bufferevent_disable(handshake->tls, EV_READ);
    watch_socket(handshake, EV_READ, on_linked_input);
    return true;
}

static void on_lingering_input(evutil_socket_t socket, short what, void *argument)
{
    char ignored[4096];
    ssize_t size = recv(socket, ignored, sizeof(ignored), 0);

    (void)what;
    if (size == 0 || (size < 0 && errno != EAGAIN))
        finish(argument, HANDSHAKE_CLOSED);
}

void handshake_linger(struct handshake *handshake)
{
    handshake->stage = STAGE_LINGERING;
    shutdown(handshake->socket, SHUT_WR);
    watch_socket(handshake, EV_READ | EV_PERSIST, on_lingering_input);
    start_timer(handshake->timer, handshake->site->options.handshake_timeout_ms);
}
