#include "controlplane/peer/peers.h"

#include "controlplane/base/error.h"
#include "controlplane/peer/endpoint.h"
#include "controlplane/peer/peer.h"
#include "controlplane/peer/reception.h"

#include <openssl/rand.h>
#include <signal.h>

enum {
    HANDSHAKE_TIMEOUT_MS = 10000,
};

struct peers {
    struct local_site site;
    struct reception *reception;
    GPtrArray *all;           /* struct peer, in the order of the configuration */
    GAsyncQueue *link_events; /* from the core */
    struct event *link_events_ready;
};

struct queued_link_event {
    char peer[CONFIG_NAME_MAX + 1];
    uint64_t connection_id;
    bool confirmed;
    char reason[STREAM_REASON_MAX];
};

static struct peer *find_by_key(const struct peers *peers, const struct public_key *key)
{
    for (unsigned i = 0; i < peers->all->len; i++)
        if (memcmp(peer_key(peers->all->pdata[i]), key, sizeof(*key)) == 0)
            return peers->all->pdata[i];
    return NULL;
}

static struct peer *find_by_name(const struct peers *peers, const char *name)
{
    for (unsigned i = 0; i < peers->all->len; i++)
        if (strcmp(peer_name(peers->all->pdata[i]), name) == 0)
            return peers->all->pdata[i];
    return NULL;
}

static bool is_trusted(void *context, const struct public_key *key)
{
    return find_by_key(context, key) != NULL;
}

static bool on_call(void *context, struct handshake *handshake)
{
    /* Looked up again, since the peer may have been removed during the handshake. */
    struct peer *peer = find_by_key(context, &handshake_facts(handshake)->key);

    return peer && peer_take_call(peer, handshake);
}

static void on_peer_refused(void *context, const struct public_key *key, const char *reason)
{
    struct peer *peer = find_by_key(context, key);

    if (peer)
        peer_call_refused(peer, reason);
}

static void on_stranger_refused(void *context, const char *reason)
{
    const struct peers *peers = context;

    for (unsigned i = 0; i < peers->all->len; i++)
        peer_stranger_refused(peers->all->pdata[i], reason);
}

/* Runs on a core. */
static void queue_link_event(void *context, const char *peer, uint64_t connection_id,
                             const char *reason)
{
    struct peers *peers = context;
    struct queued_link_event *event = g_new(struct queued_link_event, 1);

    g_strlcpy(event->peer, peer, MIN(strcspn(peer, LINK_NUMBER_MARK) + 1, sizeof(event->peer)));
    event->connection_id = connection_id;
    event->confirmed = !reason;
    g_strlcpy(event->reason, reason ? reason : "", sizeof(event->reason));
    g_async_queue_push(peers->link_events, event);
    event_active(peers->link_events_ready, EV_READ, 0);
}

static void queue_confirmation(void *context, const char *peer, uint64_t connection_id)
{
    queue_link_event(context, peer, connection_id, NULL);
}

static void on_link_events(evutil_socket_t unused, short what, void *argument)
{
    struct peers *peers = argument;
    struct queued_link_event *event;

    (void)unused, (void)what;
    while ((event = g_async_queue_try_pop(peers->link_events))) {
        struct peer *peer = find_by_name(peers, event->peer);

        if (peer)
            peer_link_event(peer, event->connection_id, event->confirmed ? NULL : event->reason);
        g_free(event);
    }
}

static bool set_up_site(struct local_site *site, const struct peers_options *options,
                        GError **error)
{
    if (seal_unsupported())
        return error_set(error, "%s", seal_unsupported());
    site->options = *options;
    if (options->handshake_timeout_ms == 0)
        site->options.handshake_timeout_ms = HANDSHAKE_TIMEOUT_MS;
    endpoint_unmap(&site->options.listen);
    site->key = site_key_public(options->key);
    site->tls = tls_context_new(options->key);
    if (!site->tls || RAND_bytes((uint8_t *)&site->instance, sizeof(site->instance)) != 1)
        return error_set(error, "cannot set up TLS 1.3 with Ed25519 and X25519; check that "
                                "OpenSSL's configuration allows them");
    return true;
}

struct peers *peers_new(const struct peers_options *options, GError **error)
{
    struct peers *peers = g_new0(struct peers, 1);
    const struct reception_events events = {
        {is_trusted, peers}, on_call, on_peer_refused, on_stranger_refused, peers};

    if (set_up_site(&peers->site, options, error))
        peers->reception = reception_new(&peers->site, &events, error);
    if (!peers->reception) {
        SSL_CTX_free(peers->site.tls);
        g_free(peers);
        return NULL;
    }
    (void)signal(SIGPIPE, SIG_IGN); /* OpenSSL writes to sockets with write() */
    peers->all = g_ptr_array_new();
    peers->link_events = g_async_queue_new_full(g_free);
    peers->link_events_ready = event_new(options->base, -1, 0, on_link_events, peers);
    dataplane_set_link_listener(
        options->dataplane, (struct link_listener){queue_confirmation, queue_link_event, peers});
    return peers;
}

void peers_free(struct peers *peers)
{
    if (!peers)
        return;
    dataplane_set_link_listener(peers->site.options.dataplane, (struct link_listener){0});
    reception_free(peers->reception);
    for (unsigned i = 0; i < peers->all->len; i++)
        peer_free(peers->all->pdata[i], "spated is stopping");
    g_ptr_array_unref(peers->all);
    event_free(peers->link_events_ready);
    g_async_queue_unref(peers->link_events);
    SSL_CTX_free(peers->site.tls);
    g_free(peers);
}

uint16_t peers_port(const struct peers *peers)
{
    return endpoint_port(&peers->site.options.listen);
}

/* Before any is added, because a key may have moved to another name. */
static void drop_peers_that_changed(struct peers *peers, const struct config *config)
{
    const struct peers_options *options = &peers->site.options;

    for (unsigned i = peers->all->len; i-- > 0;) {
        struct peer *peer = peers->all->pdata[i];
        g_autofree char *name = g_strdup(peer_name(peer));
        const struct peer_config *wanted = config_find(config->peers, name);

        if (wanted && peer_matches(peer, wanted))
            continue;
        g_ptr_array_remove_index(peers->all, i);
        peer_free(peer, wanted ? "the peer's key was changed" : "the peer was removed");
        if (!wanted)
            options->link_changed(options->context, name, "it was removed");
    }
}

void peers_apply(struct peers *peers, const struct config *config)
{
    GPtrArray *in_order = g_ptr_array_new();

    drop_peers_that_changed(peers, config);
    for (unsigned i = 0; i < config->peers->len; i++) {
        const struct peer_config *wanted = config->peers->pdata[i];
        struct peer *peer = find_by_name(peers, wanted->name);

        if (peer)
            peer_set_address(peer, wanted->address);
        g_ptr_array_add(in_order, peer ? peer : peer_new(&peers->site, wanted));
    }
    g_ptr_array_unref(peers->all);
    peers->all = in_order;
    reception_report_anew(peers->reception);
}

void peers_renew_key(struct peers *peers, const struct config *config)
{
    reception_drop_callers(peers->reception);
    while (peers->all->len > 0)
        peer_free(g_ptr_array_remove_index(peers->all, 0), "the site's key was replaced");
    SSL_CTX_free(peers->site.tls);
    peers->site.tls = tls_context_new(peers->site.options.key);
    /* It has worked for the old key, so only memory can be lacking. */
    if (!peers->site.tls)
        g_error("no memory for a TLS context");
    peers_apply(peers, config);
}

static json_t *refusals_status(const struct local_site *site)
{
    json_t *refused = json_pack("{sI sI sI}", "unknown_key", (json_int_t)site->refused.unknown_key,
                                "wrong_key", (json_int_t)site->refused.wrong_key, "handshake",
                                (json_int_t)site->refused.handshake);
    uint64_t packets[PACKET_REFUSALS];

    dataplane_refusals(site->options.dataplane, packets);
    for (enum packet_refusal cause = 0; cause < PACKET_REFUSALS; cause++) {
        g_autofree char *name = g_strconcat(
            packet_refusal_name(cause), cause == PACKET_UNKNOWN_CONNECTION ? "" : "_packet", NULL);

        json_object_set_new(refused, name, json_integer((json_int_t)packets[cause]));
    }
    return refused;
}

static json_t *port_drops_status(struct dataplane *dataplane)
{
    json_t *drops = json_object();

    for (enum port_drop reason = 0; reason < PORT_DROP_REASONS; reason++)
        json_object_set_new(drops, port_drop_name(reason),
                            json_integer((json_int_t)dataplane_port_drops(dataplane, reason)));
    return drops;
}

void peers_status(struct peers *peers, json_t *status)
{
    json_t *list = json_array();

    for (unsigned i = 0; i < peers->all->len; i++)
        json_array_append_new(list, peer_status(peers->all->pdata[i]));
    json_object_set_new(status, "peers", list);
    json_object_set_new(status, "refused", refusals_status(&peers->site));
    json_object_set_new(status, "port_drops", port_drops_status(peers->site.options.dataplane));
}

bool peers_diagnose(const struct peers *peers, const char *name, struct link_diagnosis *diagnosis)
{
    const struct peer *peer = find_by_name(peers, name);

    if (peer)
        peer_diagnose(peer, diagnosis);
    return peer != NULL;
}
