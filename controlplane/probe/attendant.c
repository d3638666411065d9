#include "controlplane/probe/attendant.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/units.h"
#include "controlplane/probe/allowance.h"
#include "controlplane/probe/flow.h"

enum {
    CHECKS_OF_A_PEER_MAX = 8, /* several members of a cluster may ask at once */
    CHECK_SECONDS = 10,
    /* Echoes that a guest does not take. One that plays by the rules has one at most. */
    ECHO_BACKLOG_MAX = 4 * CHUNK_SMALL,
};

struct attendant {
    struct wiring wiring;
    struct peers *peers;
    GPtrArray *guests;
    struct guest *bencher; /* one of them, or NULL */
    bool is_reserved;
    GHashTable *allowances; /* by a peer's name */
};

struct guest {
    struct attendant *attendant;
    char *peer;
    struct wire *wire;
    struct event *deadline;
    unsigned pings_left;

    int64_t arrived_at;
    unsigned flows_left;
    struct flow *flow;
};

static struct allowance *allowance_of(struct attendant *attendant, const char *peer)
{
    if (!g_hash_table_contains(attendant->allowances, peer))
        g_hash_table_insert(attendant->allowances, g_strdup(peer), g_new0(struct allowance, 1));
    return g_hash_table_lookup(attendant->allowances, peer);
}

static void dismiss(struct guest *guest, const char *reason)
{
    struct attendant *attendant = guest->attendant;

    if (attendant->bencher == guest) {
        allowance_spend(allowance_of(attendant, guest->peer), guest->arrived_at,
                        g_get_monotonic_time());
        log_info("the bench of peer %s has ended", guest->peer);
        attendant->bencher = NULL;
    }
    g_ptr_array_remove_fast(attendant->guests, guest);
    flow_free(guest->flow);
    wire_close(guest->wire, reason);
    event_free(guest->deadline);
    g_free(guest->peer);
    g_free(guest);
}

static void on_ping(void *context, const struct chunk *ping)
{
    struct guest *guest = context;
    struct stream *stream = wire_stream(guest->wire);
    struct link_diagnosis link;

    if (guest->pings_left == 0 || ping->length > CHUNK_SMALL ||
        stream_backlog(stream) > ECHO_BACKLOG_MAX ||
        !peers_diagnose(guest->attendant->peers, guest->peer, &link)) {
        dismiss(guest, "it takes no more pings");
        return;
    }

    const struct echo echo = {g_get_real_time(), link.sent_packets, link.lost_packets,
                              guest->flow ? flow_tally(guest->flow) : (struct tally){0}};
    guest->pings_left--;
    stream_send(stream, echo_encode(guest->attendant->wiring.dataplane, &echo, ping->length));
}

static void on_left(void *guest, const char *reason)
{
    (void)reason;
    dismiss(guest, NULL);
}

static void on_deadline(evutil_socket_t unused, short what, void *guest)
{
    (void)unused, (void)what;
    dismiss(guest, "the time is up");
}

static struct guest *welcome(struct attendant *attendant, struct stream *stream, const char *peer,
                             unsigned seconds, unsigned pings)
{
    struct guest *guest = g_new(struct guest, 1);

    *guest = (struct guest){
        .attendant = attendant,
        .peer = g_strdup(peer),
        .deadline = evtimer_new(attendant->wiring.base, on_deadline, guest),
        .pings_left = pings,
        .arrived_at = g_get_monotonic_time(),
    };
    guest->wire = wire_accept(&attendant->wiring, stream,
                              (struct wire_events){on_ping, NULL, on_left, guest});
    wire_set_timer(guest->deadline, seconds * G_TIME_SPAN_SECOND);
    g_ptr_array_add(attendant->guests, guest);
    return guest;
}

static void admit_check(struct attendant *attendant, struct stream *stream, const char *peer)
{
    unsigned count = 0;

    for (guint i = 0; i < attendant->guests->len; i++)
        count += strcmp(((struct guest *)attendant->guests->pdata[i])->peer, peer) == 0;
    if (count < CHECKS_OF_A_PEER_MAX)
        welcome(attendant, stream, peer, CHECK_SECONDS, OPENING_PINGS + 1);
    else
        stream_close(stream, "it has too many checks from this site; try again");
}

static bool is_benched_by(const struct attendant *attendant, const char *peer)
{
    return attendant->bencher && strcmp(attendant->bencher->peer, peer) == 0;
}

static void admit_bench(struct attendant *attendant, struct stream *stream, const char *peer,
                        unsigned seconds)
{
    /* The end of its last bench may have been overtaken. */
    if (is_benched_by(attendant, peer))
        dismiss(attendant->bencher, "another bench from this site has taken its place");

    int64_t wait = allowance_wait(allowance_of(attendant, peer), g_get_monotonic_time());
    unsigned longest = 2 * (seconds + BENCH_GRACE_SECONDS);

    if (attendant->bencher || attendant->is_reserved) {
        stream_close(stream, "it is busy with another bench; try again when that has ended");
    } else if (wait > 0) {
        g_autofree char *refusal =
            g_strdup_printf("this site has benched it too much lately; try again in %s",
                            units_time((double)wait / G_USEC_PER_SEC).text);

        stream_close(stream, refusal);
    } else {
        log_info("peer %s has begun a bench", peer);
        attendant->bencher = welcome(attendant, stream, peer, longest,
                                     OPENING_PINGS + longest * BENCH_PINGS_A_SECOND);
        attendant->bencher->flows_left = 2;
    }
}

static void admit_flow(struct attendant *attendant, struct stream *stream, const char *peer,
                       enum service service)
{
    struct guest *guest = attendant->bencher;

    if (!is_benched_by(attendant, peer) || guest->flows_left == 0) {
        stream_close(stream, "no bench allows that");
        return;
    }
    guest->flows_left--;
    flow_free(guest->flow);
    guest->flow = flow_accept(&attendant->wiring, stream, service);
}

void attendant_admit(struct attendant *attendant, struct stream *stream, const char *peer,
                     struct decoder *rest)
{
    struct terms terms;

    if (!terms_decode(rest, &terms))
        stream_close(stream, "the greeting was malformed");
    else if (terms.service == SERVICE_CHECK)
        admit_check(attendant, stream, peer);
    else if (terms.service == SERVICE_BENCH)
        admit_bench(attendant, stream, peer, terms.seconds);
    else
        admit_flow(attendant, stream, peer, terms.service);
}

bool attendant_reserve(struct attendant *attendant, GError **error)
{
    if (attendant->bencher)
        return error_set(error, "%s is benching this site; try again when that has ended",
                         attendant->bencher->peer);
    if (attendant->is_reserved)
        return error_set(error, "another bench is running here; try again when that has ended");
    attendant->is_reserved = true;
    return true;
}

void attendant_release(struct attendant *attendant)
{
    attendant->is_reserved = false;
}

struct attendant *attendant_new(const struct wiring *wiring, struct peers *peers)
{
    struct attendant *attendant = g_new(struct attendant, 1);

    *attendant = (struct attendant){
        .wiring = *wiring,
        .peers = peers,
        .guests = g_ptr_array_new(),
        .allowances = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    return attendant;
}

void attendant_free(struct attendant *attendant)
{
    for (guint left = attendant->guests->len; left > 0; left--)
        dismiss(attendant->guests->pdata[left - 1], "its daemon is stopping");
    g_ptr_array_unref(attendant->guests);
    g_hash_table_unref(attendant->allowances);
    g_free(attendant);
}
