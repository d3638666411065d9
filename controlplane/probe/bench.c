#include "controlplane/probe/bench.h"

#include "controlplane/base/error.h"
#include "controlplane/probe/flow.h"
#include "controlplane/probe/pinger.h"

enum stage {
    STAGE_OPENING,
    STAGE_SENDING,
    STAGE_RECEIVING,
};

/* What the two ends of the flow say of it at one moment. */
struct reading {
    uint64_t sent_packets;
    uint64_t lost_packets;
    struct tally tally;
};

struct bench {
    struct wiring wiring;
    struct peers *peers;
    struct attendant *attendant;
    struct bench_order order;
    char peer[CONFIG_NAME_MAX + 1];
    struct link_diagnosis link; /* as of the last pong */
    struct pinger *pinger;
    struct event *next_ping;
    struct event *deadline;
    int64_t least_round_trip;
    json_t *result;

    enum stage stage;
    struct flow *flow;
    struct reading before;
    unsigned pongs;
    int64_t round_trips; /* their sum */
};

void bench_cancel(struct bench *bench)
{
    flow_free(bench->flow);
    pinger_free(bench->pinger);
    event_free(bench->next_ping);
    event_free(bench->deadline);
    json_decref(bench->result);
    attendant_release(bench->attendant);
    g_free(bench);
}

static void finish(struct bench *bench, json_t *result, const char *failure)
{
    const struct bench_order order = bench->order;

    bench_cancel(bench);
    order.done(order.context, result, failure);
}

static void give_up(void *context, const char *reason)
{
    struct bench *bench = context;
    g_autofree char *failure = g_strdup_printf("cannot bench %s: %s", bench->peer, reason);

    finish(bench, NULL, failure);
}

static struct reading take_reading(const struct bench *bench, const struct echo *echo)
{
    struct tally here = flow_tally(bench->flow);

    if (bench->stage == STAGE_SENDING)
        return (struct reading){bench->link.sent_packets,
                                bench->link.lost_packets,
                                {echo->tally.bytes, echo->tally.microseconds, here.hindrance}};
    return (struct reading){echo->sent_packets,
                            echo->lost_packets,
                            {here.bytes, here.microseconds, echo->tally.hindrance}};
}

static json_t *figures_of(const struct bench *bench, const struct reading *now)
{
    static const char *const LIMITS[HINDRANCES] = {
        [HINDRANCE_LINK] = "link",
        [HINDRANCE_LIMIT] = "limit",
        [HINDRANCE_MEMORY] = "memory",
        [HINDRANCE_RECEIVER] = "receiver",
    };
    double seconds = (double)now->tally.microseconds / G_USEC_PER_SEC;
    double sent = (double)now->sent_packets - (double)bench->before.sent_packets;
    double lost = (double)now->lost_packets - (double)bench->before.lost_packets;

    return json_pack("{sf sI sf sf sf ss?}", "bits_per_second",
                     8 * (double)now->tally.bytes / seconds, "bytes", (json_int_t)now->tally.bytes,
                     "seconds", seconds, "loss", CLAMP(lost / MAX(sent, 1), 0, 1), "rtt_ms",
                     (double)bench->round_trips / bench->pongs / 1000, "limited_by",
                     LIMITS[now->tally.hindrance]);
}

static void begin_flow(struct bench *bench, enum stage stage, const struct echo *echo)
{
    flow_free(bench->flow);
    bench->flow = flow_open(&bench->wiring, bench->link.link_name,
                            stage == STAGE_SENDING ? SERVICE_DISCARD : SERVICE_POUR);
    bench->stage = stage;
    bench->before = take_reading(bench, echo);
    bench->pongs = 0;
    bench->round_trips = 0;
    wire_set_timer(bench->deadline,
                   (bench->order.seconds + BENCH_GRACE_SECONDS) * G_TIME_SPAN_SECOND);
    wire_set_timer(bench->next_ping, G_TIME_SPAN_SECOND / BENCH_PINGS_A_SECOND);
}

static void advance(struct bench *bench, const struct echo *echo)
{
    if (bench->stage < STAGE_SENDING && bench->order.sends) {
        begin_flow(bench, STAGE_SENDING, echo);
    } else if (bench->stage < STAGE_RECEIVING && bench->order.receives) {
        begin_flow(bench, STAGE_RECEIVING, echo);
    } else {
        json_object_update_new(
            bench->result,
            json_pack("{sf si si}", "rtt_ms", (double)bench->least_round_trip / 1000, "packet_size",
                      (int)bench->link.packet_size, "connections", (int)bench->link.connections));
        finish(bench, json_incref(bench->result), NULL);
    }
}

static void follow_flow(struct bench *bench, const struct echo *echo)
{
    struct reading now = take_reading(bench, echo);

    if (flow_end(bench->flow)) {
        give_up(bench, flow_end(bench->flow));
    } else if (now.tally.microseconds < (uint64_t)bench->order.seconds * G_USEC_PER_SEC) {
        wire_set_timer(bench->next_ping, G_TIME_SPAN_SECOND / BENCH_PINGS_A_SECOND);
    } else {
        json_object_set_new(bench->result, bench->stage == STAGE_SENDING ? "send" : "receive",
                            figures_of(bench, &now));
        advance(bench, echo);
    }
}

static void on_pong(void *context, const struct pong *pong)
{
    struct bench *bench = context;

    bench->pongs++;
    bench->round_trips += pong->round_trip;
    bench->least_round_trip = MIN(bench->least_round_trip, pong->round_trip);
    if (!peers_diagnose(bench->peers, bench->peer, &bench->link))
        give_up(bench, "the peer was removed");
    else if (bench->stage != STAGE_OPENING)
        follow_flow(bench, &pong->echo);
    else if (bench->pongs < OPENING_PINGS)
        pinger_ping(bench->pinger, 1);
    else
        advance(bench, &pong->echo);
}

static void on_ping_due(evutil_socket_t unused, short what, void *bench)
{
    (void)unused, (void)what;
    pinger_ping(((struct bench *)bench)->pinger, 1);
}

static void on_deadline(evutil_socket_t unused, short what, void *bench)
{
    (void)unused, (void)what;
    give_up(bench, "nothing gets through; `spate doctor` may say why");
}

struct bench *bench_start(const struct wiring *wiring, struct peers *peers,
                          struct attendant *attendant, const struct bench_order *order,
                          GError **error)
{
    /* Only such a member has peers that it does not try to reach. */
    struct link_diagnosis link = {.fault = LINK_CONNECTING,
                                  .reason = "this member lacks the site's key"};

    peers_diagnose(peers, order->peer, &link);
    if (link.fault != LINK_SOUND) {
        error_set(error, "cannot bench %s, which is down: %s", order->peer, link.reason);
        return NULL;
    }
    if (!attendant_reserve(attendant, error))
        return NULL;

    struct bench *bench = g_new(struct bench, 1);
    *bench = (struct bench){
        .wiring = *wiring,
        .peers = peers,
        .attendant = attendant,
        .order = *order,
        .next_ping = evtimer_new(wiring->base, on_ping_due, bench),
        .deadline = evtimer_new(wiring->base, on_deadline, bench),
        .least_round_trip = INT64_MAX,
        .result = json_pack("{ss sn sn}", "peer", order->peer, "send", "receive"),
    };
    g_strlcpy(bench->peer, order->peer, sizeof(bench->peer));
    bench->pinger =
        pinger_open(wiring, link.link_name, (struct terms){SERVICE_BENCH, order->seconds},
                    (struct pinger_events){on_pong, give_up, bench});
    wire_set_timer(bench->deadline, BENCH_GRACE_SECONDS * G_TIME_SPAN_SECOND);
    return bench;
}
