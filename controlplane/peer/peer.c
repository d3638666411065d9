#include "controlplane/peer/peer.h"

#include "controlplane/base/log.h"
#include "controlplane/base/recent_errors.h"
#include "controlplane/base/text.h"
#include "controlplane/peer/dialler.h"
#include "controlplane/peer/link_status.h"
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
    GPtrArray *places;
    char *reason;                /* NULL while up */
    struct link_verdict verdict; /* that goes with it */
    int64_t judged_at;
    bool has_been_up;
};

/* Where a link stands. A place outlasts it, and so do the data plane's counts under its name. */
struct place {
    struct peer *peer;
    char *name;
    struct handshake *link; /* or NULL */
    int64_t linked_at;
    struct event *udp_timer; /* pending while a new link may still be confirmed in good time */
    bool confirmed;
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
    if (reason && peer->has_been_up)
        recent_errors_add("peer %s is down: %s", peer->name, peer->reason);
    peer->has_been_up |= !reason;
    options->link_changed(options->context, peer->name, peer->reason);
}

static void report_fault(struct peer *peer, struct link_verdict verdict, const char *reason)
{
    peer->verdict = verdict;
    peer->judged_at = g_get_monotonic_time();
    report(peer, reason);
}

static const struct hello *hello_at(const struct place *place)
{
    return &handshake_facts(place->link)->theirs;
}

static bool has_link(const struct peer *peer, bool must_be_confirmed)
{
    for (guint i = 0; i < peer->places->len; i++) {
        const struct place *place = peer->places->pdata[i];

        if (must_be_confirmed ? place->confirmed : place->link != NULL)
            return true;
    }
    return false;
}

static void report_link_down(const struct place *place, const char *member,
                             struct link_verdict verdict, const char *reason)
{
    if (!has_link(place->peer, true)) {
        report_fault(place->peer, verdict, reason);
        return;
    }

    g_autofree char *name = text_printable(member);
    g_autofree char *why = text_printable(reason);

    log_info("peer %s has no link from its member %s: %s", place->peer->name, name, why);
}

static void forget_link(struct place *place)
{
    g_clear_pointer(&place->link, handshake_free);
    evtimer_del(place->udp_timer);
    place->confirmed = false;
}

static void cut_link(struct place *place, const char *reason)
{
    if (place->link)
        dataplane_disconnect(place->peer->site->options.dataplane, place->name, reason);
    forget_link(place);
}

static void lose_link(struct place *place, const char *reason)
{
    struct peer *peer = place->peer;
    g_autofree char *member = g_strdup(hello_at(place)->member_name);
    /* The other end gives up on UDP too; its closing is not the cause. */
    bool udp_is_blamed = !place->confirmed && !evtimer_pending(place->udp_timer, NULL);
    bool lasted =
        g_get_monotonic_time() - place->linked_at >= DIALLER_PAUSE_MAX_MS * G_TIME_SPAN_MILLISECOND;

    if (udp_is_blamed && handshake_facts(place->link)->dialled)
        dialler_pass_over(peer->dialler, &handshake_facts(place->link)->address);
    cut_link(place, reason);
    if (peer->dialler && !has_link(peer, false))
        dialler_resume(peer->dialler, lasted);
    if (!udp_is_blamed)
        report_link_down(place, member, (struct link_verdict){.fault = LINK_LOST}, reason);
}

static void on_udp_overdue(evutil_socket_t unused, short what, void *argument)
{
    struct place *place = argument;
    struct link_statistics link =
        dataplane_link_statistics(place->peer->site->options.dataplane, place->name);
    g_autofree char *reason = reason_for_no_udp(place->link, &link);

    (void)unused, (void)what;
    report_link_down(place, hello_at(place)->member_name, verdict_for_no_udp(place->link), reason);
}

static void on_link_closed(void *context, struct handshake *handshake, enum handshake_end end)
{
    struct place *place = context;
    g_autofree char *reason = reason_for_handshake(handshake_facts(handshake), end);

    /* A NAT that forgets its mappings breaks TCP for good, while the datagrams find their way. */
    if (!place->confirmed || !handshake_facts(handshake)->severed)
        lose_link(place, reason);
}

static struct place *add_place(struct peer *peer)
{
    struct place *place = g_new0(struct place, 1);

    place->peer = peer;
    place->name = peer->places->len == 0
                      ? g_strdup(peer->name)
                      : g_strdup_printf("%s" LINK_NUMBER_MARK "%u", peer->name, peer->places->len);
    place->udp_timer = evtimer_new(peer->site->options.base, on_udp_overdue, place);
    g_ptr_array_add(peer->places, place);
    return place;
}

static void place_free(void *data)
{
    struct place *place = data;

    event_free(place->udp_timer);
    g_free(place->name);
    g_free(place);
}

/* A single daemon takes the first, where streams are opened. NULL if there are too many. */
static struct place *place_for(struct peer *peer, const struct hello *hello)
{
    struct place *vacant = NULL;

    if (hello->member == 0)
        return peer->places->pdata[0];
    for (guint i = peer->places->len; i-- > 0;) {
        struct place *place = peer->places->pdata[i];

        if (!place->link)
            vacant = place;
        else if (hello_at(place)->member == hello->member)
            return place;
    }
    return vacant || peer->places->len == PEER_LINKS_MAX ? vacant : add_place(peer);
}

/* A call that the peer gave up for the present link can still arrive after it. */
static bool is_overtaken(const struct place *place, const struct hello *hello)
{
    return place->link && hello_at(place)->instance == hello->instance &&
           hello_at(place)->serial > hello->serial;
}

static bool start_link(struct peer *peer, struct handshake *handshake)
{
    const struct hello *hello = &handshake_facts(handshake)->theirs;
    struct place *place = place_for(peer, hello);
    const struct handshake_events events = {.ended = on_link_closed, .context = place};

    if (!place || is_overtaken(place, hello) ||
        !handshake_start_link(handshake, place->name, &events))
        return false;
    if (peer->dialler)
        dialler_stop(peer->dialler);
    forget_link(place);
    place->link = handshake;
    place->linked_at = g_get_monotonic_time();
    start_timer(place->udp_timer, UDP_PATIENCE_MS);
    if (!peer->reason && !has_link(peer, true))
        report_fault(peer, (struct link_verdict){.fault = LINK_LOST},
                     "it restarted or lost the link, and is connecting again");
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

static void on_dial_failed(void *context, struct link_verdict verdict, const char *reason)
{
    report_fault(context, verdict, reason);
}

/*
 * When both have dialled and sent a hello, the call from the lower key is the one answered. But a
 * member's goes before a single daemon's, which may have reached another member.
 */
static bool our_call_wins(const struct peer *peer, const struct hello *hello)
{
    bool is_ours_a_member = peer->site->options.member != 0;

    if (!peer->dialler || !dialler_awaits_answer(peer->dialler))
        return false;
    if (is_ours_a_member != (hello->member != 0))
        return is_ours_a_member;
    return memcmp(peer->site->key, &peer->key, sizeof(peer->key)) < 0;
}

bool peer_take_call(struct peer *peer, struct handshake *handshake)
{
    return !our_call_wins(peer, &handshake_facts(handshake)->theirs) && start_link(peer, handshake);
}

/* For a peer that is dialled, what its dialler finds says more. */
void peer_call_refused(struct peer *peer, const char *reason)
{
    if (!has_link(peer, false) && !peer->dialler)
        report_fault(peer, (struct link_verdict){.fault = LINK_NOT_DIALLED}, reason);
}

void peer_stranger_refused(struct peer *peer, const char *reason)
{
    g_autofree char *guess = g_strconcat("it has no address here; ", reason, NULL);

    peer_call_refused(peer, guess);
}

static struct place *place_of_connection(const struct peer *peer, uint64_t id)
{
    for (guint i = 0; i < peer->places->len; i++) {
        struct place *place = peer->places->pdata[i];

        if (place->link && handshake_facts(place->link)->ours.offer.connection_id == id)
            return place;
    }
    return NULL;
}

void peer_link_event(struct peer *peer, uint64_t connection_id, const char *reason)
{
    struct place *place = place_of_connection(peer, connection_id);

    if (!place)
        return;
    if (reason) {
        lose_link(place, reason);
        return;
    }
    place->confirmed = true;
    evtimer_del(place->udp_timer);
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
    if (!has_link(peer, false)) {
        g_autofree char *reason =
            address ? g_strconcat("connecting to ", address, NULL) : g_strdup(WAITING);

        report_fault(peer,
                     (struct link_verdict){.fault = address ? LINK_CONNECTING : LINK_NOT_DIALLED},
                     reason);
    } else if (address) {
        dialler_stop(peer->dialler);
    }
}

void peer_set_address(struct peer *peer, const char *address)
{
    if (g_strcmp0(address, peer->address) == 0)
        return;
    for (guint i = 0; i < peer->places->len; i++) {
        struct place *place = peer->places->pdata[i];

        if (place->link && handshake_facts(place->link)->dialled)
            cut_link(place, "the peer's address was changed");
    }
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
    peer->places = g_ptr_array_new_with_free_func(place_free);
    add_place(peer);
    use_address(peer, config->address);
    return peer;
}

void peer_free(struct peer *peer, const char *reason)
{
    for (guint i = 0; i < peer->places->len; i++)
        cut_link(peer->places->pdata[i], reason);
    g_ptr_array_unref(peer->places);
    g_clear_pointer(&peer->dialler, dialler_free);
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

json_t *peer_status(const struct peer *peer)
{
    struct link_report *links = g_new(struct link_report, peer->places->len);
    json_t *status =
        json_pack("{ss ss ss? ss? ss}", "name", peer->name, "state", peer->reason ? "down" : "up",
                  "reason", peer->reason, "address", peer->address, "key", peer->word);

    for (guint i = 0; i < peer->places->len; i++) {
        const struct place *place = peer->places->pdata[i];

        links[i] = (struct link_report){
            dataplane_link_statistics(peer->site->options.dataplane, place->name),
            place->confirmed ? hello_at(place) : NULL};
    }
    link_status_fill(status, links, peer->places->len);
    g_free(links);
    return status;
}

void peer_diagnose(const struct peer *peer, struct link_diagnosis *diagnosis)
{
    *diagnosis = (struct link_diagnosis){
        .fault = peer->reason ? peer->verdict.fault : LINK_SOUND,
        .verdict = peer->verdict,
        .judged_at = peer->judged_at,
    };
    g_strlcpy(diagnosis->reason, peer->reason ? peer->reason : "", sizeof(diagnosis->reason));
    for (guint i = peer->places->len; i-- > 0;) {
        const struct place *place = peer->places->pdata[i];
        struct link_statistics link =
            dataplane_link_statistics(peer->site->options.dataplane, place->name);

        diagnosis->sent_packets += link.sent_packets;
        diagnosis->lost_packets += link.lost_packets;
        diagnosis->is_confirming |= evtimer_pending(place->udp_timer, NULL) != 0;
        if (!place->confirmed)
            continue;
        g_strlcpy(diagnosis->link_name, place->name, sizeof(diagnosis->link_name));
        diagnosis->udp_address = link.connections[0].address;
        diagnosis->connections = link.connection_count;
        diagnosis->packet_size = link.packet_size;
        diagnosis->is_sizing = link.is_sizing;
    }
}
