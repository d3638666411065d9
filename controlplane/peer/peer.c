#include "controlplane/peer/peer.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/peer/dialler.h"
#include "controlplane/peer/endpoint.h"
#include "controlplane/peer/reason.h"

#define WAITING "it has no address here, and has not dialled this site"

enum {
    /* After this a link without datagrams is reported, though the data plane goes on trying. */
    UDP_PATIENCE_MS = 2000,
};

struct peer {
    struct local_site *site;
    char *name;
    char *word;
    struct public_key key;
    char *address;
    struct dialler *dialler; /* if there is an address; stopped while there is a link */
    struct handshake *link;
    int64_t linked_at;
    struct event *udp_timer; /* pending while a new link may still be confirmed in good time */
    bool confirmed;
    char *reason; /* NULL while up */
};

static void report(struct peer *peer, const char *reason)
{
    const struct peers_options *options = &peer->site->options;
    g_autofree char *printable = reason ? text_printable(reason) : NULL;

    if (g_strcmp0(printable, peer->reason) == 0)
        return;
    g_free(peer->reason);
    peer->reason = g_steal_pointer(&printable);
    if (reason)
        log_info("peer %s is down: %s", peer->name, peer->reason);
    else
        log_info("peer %s is up", peer->name);
    options->link_changed(options->context, peer->name, peer->reason);
}

static void forget_link(struct peer *peer)
{
    g_clear_pointer(&peer->link, handshake_free);
    evtimer_del(peer->udp_timer);
    peer->confirmed = false;
}

static void cut_link(struct peer *peer, const char *reason)
{
    if (peer->link)
        dataplane_disconnect(peer->site->options.dataplane, peer->name, reason);
    forget_link(peer);
}

static void lose_link(struct peer *peer, const char *reason)
{
    /* The other end gives up on UDP too; its closing is not the cause. */
    bool udp_is_blamed = !peer->confirmed && !evtimer_pending(peer->udp_timer, NULL);
    bool lasted =
        g_get_monotonic_time() - peer->linked_at >= DIALLER_PAUSE_MAX_MS * G_TIME_SPAN_MILLISECOND;

    if (udp_is_blamed && handshake_facts(peer->link)->dialled)
        dialler_pass_over(peer->dialler, &handshake_facts(peer->link)->address);
    cut_link(peer, reason);
    if (peer->dialler)
        dialler_resume(peer->dialler, lasted);
    if (!udp_is_blamed)
        report(peer, reason);
}

static void on_udp_overdue(evutil_socket_t unused, short what, void *argument)
{
    struct peer *peer = argument;
    struct link_statistics link =
        dataplane_link_statistics(peer->site->options.dataplane, peer->name);
    g_autofree char *reason = reason_for_no_udp(peer->link, &link);

    (void)unused, (void)what;
    report(peer, reason);
}

static void on_link_closed(void *context, struct handshake *handshake, enum handshake_end end)
{
    struct peer *peer = context;
    g_autofree char *reason = reason_for_handshake(handshake_facts(handshake), end);

    /* A NAT that forgets its mappings breaks TCP for good, while the datagrams find their way. */
    if (!peer->confirmed || !handshake_facts(handshake)->severed)
        lose_link(peer, reason);
}

static bool start_link(struct peer *peer, struct handshake *handshake)
{
    const struct handshake_events events = {.ended = on_link_closed, .context = peer};

    if (!handshake_start_link(handshake, peer->name, &events))
        return false;
    if (peer->dialler)
        dialler_stop(peer->dialler);
    forget_link(peer);
    peer->link = handshake;
    peer->linked_at = g_get_monotonic_time();
    start_timer(peer->udp_timer, UDP_PATIENCE_MS);
    if (!peer->reason)
        report(peer, "it restarted or lost the link, and is connecting again");
    return true;
}

static void on_answered(void *context, struct handshake *handshake)
{
    struct peer *peer = context;

    if (!start_link(peer, handshake)) {
        handshake_free(handshake);
        dialler_resume(peer->dialler, false);
    }
}

static void on_dial_failed(void *context, const char *reason)
{
    report(context, reason);
}

/* When both have dialled and sent a hello, the call from the lower key is the one answered. */
static bool our_call_wins(const struct peer *peer)
{
    return peer->dialler && dialler_awaits_answer(peer->dialler) &&
           memcmp(peer->site->key, &peer->key, sizeof(peer->key)) < 0;
}

/* A call that the peer gave up for the present link can still arrive after it. */
static bool is_overtaken(const struct peer *peer, const struct hello *hello)
{
    const struct hello *current = peer->link ? &handshake_facts(peer->link)->theirs : NULL;

    return current && current->instance == hello->instance && current->serial > hello->serial;
}

bool peer_take_call(struct peer *peer, struct handshake *handshake)
{
    return !our_call_wins(peer) && !is_overtaken(peer, &handshake_facts(handshake)->theirs) &&
           start_link(peer, handshake);
}

/* For a peer that is dialled, what its dialler finds says more. */
void peer_call_refused(struct peer *peer, const char *reason)
{
    if (!peer->link && !peer->dialler)
        report(peer, reason);
}

void peer_stranger_refused(struct peer *peer, const char *reason)
{
    g_autofree char *guess = g_strconcat("it has no address here; ", reason, NULL);

    peer_call_refused(peer, guess);
}

void peer_link_event(struct peer *peer, uint64_t connection_id, const char *reason)
{
    if (!peer->link || handshake_facts(peer->link)->ours.offer.connection_id != connection_id)
        return;
    if (reason) {
        lose_link(peer, reason);
        return;
    }
    peer->confirmed = true;
    evtimer_del(peer->udp_timer);
    report(peer, NULL);
}

static void use_address(struct peer *peer, const char *address)
{
    const struct dialler_events events = {on_answered, on_dial_failed, peer};

    g_free(peer->address);
    peer->address = g_strdup(address);
    g_clear_pointer(&peer->dialler, dialler_free);
    if (address)
        peer->dialler = dialler_new(peer->site, address, &peer->key, &events);
    if (!peer->link) {
        g_autofree char *reason =
            address ? g_strconcat("connecting to ", address, NULL) : g_strdup(WAITING);

        report(peer, reason);
    } else if (address) {
        dialler_stop(peer->dialler);
    }
}

void peer_set_address(struct peer *peer, const char *address)
{
    if (g_strcmp0(address, peer->address) == 0)
        return;
    if (peer->link && handshake_facts(peer->link)->dialled)
        cut_link(peer, "the peer's address was changed");
    use_address(peer, address);
}

struct peer *peer_new(struct local_site *site, const struct peer_config *config)
{
    struct peer *peer = g_new0(struct peer, 1);
    const char *problem = public_key_parse(config->key, &peer->key);

    g_assert(!problem);
    peer->site = site;
    peer->name = g_strdup(config->name);
    peer->word = g_strdup(config->key);
    peer->udp_timer = evtimer_new(site->options.base, on_udp_overdue, peer);
    use_address(peer, config->address);
    return peer;
}

void peer_free(struct peer *peer, const char *reason)
{
    cut_link(peer, reason);
    g_clear_pointer(&peer->dialler, dialler_free);
    event_free(peer->udp_timer);
    g_free(peer->reason);
    g_free(peer->address);
    g_free(peer->word);
    g_free(peer->name);
    g_free(peer);
}

const char *peer_name(const struct peer *peer)
{
    return peer->name;
}

const struct public_key *peer_key(const struct peer *peer)
{
    return &peer->key;
}

bool peer_matches(const struct peer *peer, const struct peer_config *config)
{
    return strcmp(peer->name, config->name) == 0 && strcmp(peer->word, config->key) == 0;
}

static json_t *connections_status(const struct link_statistics *link)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < link->connection_count; i++) {
        const struct link_connection *connection = &link->connections[i];
        g_autofree char *address = endpoint_text(&connection->address);

        json_array_append_new(list, json_pack("{ss sI sI}", "udp_address", address, "sent_bytes",
                                              (json_int_t)connection->sent_bytes, "received_bytes",
                                              (json_int_t)connection->received_bytes));
    }
    return list;
}

json_t *peer_status(const struct peer *peer)
{
    struct link_statistics link =
        dataplane_link_statistics(peer->site->options.dataplane, peer->name);

    /* Some cores may have let go of a link that has just ended. */
    for (unsigned i = 0; i < link.connection_count; i++)
        if (!peer->confirmed || !link.connections[i].is_confirmed)
            link.connection_count = 0;

    g_autofree char *udp_address =
        link.connection_count > 0 ? endpoint_text(&link.connections[0].address) : NULL;

    return json_pack("{ss ss ss? ss? ss ss? sI sf sf sI sI sI so}", "name", peer->name, "state",
                     peer->reason ? "down" : "up", "reason", peer->reason, "address", peer->address,
                     "key", peer->word, "udp_address", udp_address, "moves", (json_int_t)link.moves,
                     "rtt_ms", (double)link.rtt_microseconds / 1000, "loss", link.loss,
                     "packet_size", (json_int_t)link.packet_size, "sent_bytes",
                     (json_int_t)link.sent_bytes, "received_bytes", (json_int_t)link.received_bytes,
                     "connections", connections_status(&link));
}
