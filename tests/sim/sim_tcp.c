#include "tests/sim/sim_tcp.h"

#include "dataplane/link/tuning.h"
#include "tests/sim/chance.h"

#include <math.h>

enum {
    /* As long on the wire as a UDP datagram of this length. */
    PACKET_LENGTH = 1472,
    INITIAL_WINDOW = 10,
    HYSTART_WINDOW = 16,
    BBR_LEAST_WINDOW = 4,
    BBR_PHASES = 8,
    BBR_FLAT_ROUNDS = 3,
};

static const double CUBIC_C = 0.4;
static const double CUBIC_BETA = 0.7;
static const double HYSTART_GROWTH = 0.05;
static const double BBR_HIGH_GAIN = 2.885;
static const double BBR_GAINS[BBR_PHASES] = {1.25, 0.75, 1, 1, 1, 1, 1, 1};
static const uint64_t BBR_DELAY_LIFE = 10 * SECOND;
static const uint64_t BBR_PROBE_TIME = 200 * MILLISECOND;
/* Without it, packets clocked by acknowledgements always find the place that one just left. */
static const uint64_t HOST_NOISE = 500 * MICROSECOND;

struct packet {
    uint64_t sent_at;
    uint64_t known_at;
    bool lost;
    uint64_t delivered;
    uint64_t delivered_at;
    uint64_t delivered_sent_at;
};

void sim_tcp_init(struct sim_tcp *tcp, enum sim_tcp_kind kind, uint64_t start, uint64_t seed)
{
    *tcp = (struct sim_tcp){
        .kind = kind,
        .chance = seed,
        .in_flight = {.item_size = sizeof(struct packet)},
        .send_at = kind == SIM_NO_TCP ? NEVER : start,
        .window = INITIAL_WINDOW,
        .delivered_at = start,
        .delivered_sent_at = start,
        .cubic = {.threshold = INFINITY, .least_round_trip = NEVER},
        .bbr = {.delay = NEVER, .delay_seen_at = start},
    };
}

void sim_tcp_clear(struct sim_tcp *tcp)
{
    fifo_clear(&tcp->in_flight);
}

static void cubic_lost(struct sim_tcp *tcp, const struct packet *packet)
{
    struct sim_cubic *cubic = &tcp->cubic;
    if (packet->sent_at < cubic->cut_at)
        return;
    bool is_shrinking = tcp->window < cubic->plateau;
    cubic->plateau = tcp->window * (is_shrinking ? (1 + CUBIC_BETA) / 2 : 1);
    cubic->before_cut = tcp->window;
    tcp->window = cubic->threshold = cubic->reno_window = fmax(tcp->window * CUBIC_BETA, 2);
    cubic->seconds_to_plateau = cbrt((cubic->plateau - tcp->window) / CUBIC_C);
    cubic->cut_at = tcp->now;
}

static double cubic_curve(const struct sim_cubic *cubic, uint64_t time)
{
    double seconds = (double)(time - cubic->cut_at) / SECOND - cubic->seconds_to_plateau;
    return CUBIC_C * seconds * seconds * seconds + cubic->plateau;
}

/* As on Linux, rising delay ends the doubling, and growth until the first loss is then slow. */
static void cubic_start(struct sim_tcp *tcp, uint64_t round_trip)
{
    struct sim_cubic *cubic = &tcp->cubic;
    cubic->least_round_trip = lesser(cubic->least_round_trip, round_trip);
    uint64_t margin =
        greater(lesser(cubic->least_round_trip / 8, 16 * MILLISECOND), 4 * MILLISECOND);
    bool delayed = round_trip > cubic->least_round_trip + margin;
    cubic->met_queue |= delayed && tcp->window >= HYSTART_WINDOW;
    tcp->window += cubic->met_queue ? HYSTART_GROWTH : 1;
}

static void cubic_acknowledged(struct sim_tcp *tcp, const struct packet *packet)
{
    struct sim_cubic *cubic = &tcp->cubic;
    if (packet->sent_at < cubic->cut_at)
        return;
    if (tcp->window < cubic->threshold) {
        cubic_start(tcp, tcp->now - packet->sent_at);
        return;
    }
    double alpha = 3 * (1 - CUBIC_BETA) / (1 + CUBIC_BETA);
    cubic->reno_window += (cubic->reno_window < cubic->before_cut ? alpha : 1) / tcp->window;
    double target = cubic_curve(cubic, tcp->now + (tcp->now - packet->sent_at));
    if (cubic_curve(cubic, tcp->now) < cubic->reno_window)
        tcp->window = fmax(tcp->window, cubic->reno_window);
    else
        tcp->window += fmin(fmax(target / tcp->window - 1, 0), 0.5);
}

static void bbr_lost(struct sim_tcp *tcp)
{
    tcp->window = fmax(tcp->window - 1, BBR_LEAST_WINDOW);
    tcp->bbr.lost_in_phase = true;
}

static double bbr_target(const struct sim_bbr *bbr, double gain)
{
    return gain * bbr->bandwidth * (double)bbr->delay + BBR_LEAST_WINDOW;
}

static void bbr_end_round(struct sim_tcp *tcp)
{
    struct sim_bbr *bbr = &tcp->bbr;
    bbr->round_end = tcp->delivered;
    if (bbr->state == SIM_BBR_PROBE_DELAY)
        return;
    bbr->peaks[++bbr->rounds % SIM_BBR_FILTER_ROUNDS] = 0;
    if (bbr->state != SIM_BBR_STARTUP)
        return;
    if (bbr->bandwidth >= 1.25 * bbr->full_bandwidth) {
        bbr->full_bandwidth = bbr->bandwidth;
        bbr->flat_rounds = 0;
    } else if (++bbr->flat_rounds == BBR_FLAT_ROUNDS) {
        bbr->state = SIM_BBR_DRAIN;
    }
}

static void bbr_measure_bandwidth(struct sim_tcp *tcp, const struct packet *packet)
{
    struct sim_bbr *bbr = &tcp->bbr;
    if (packet->delivered >= bbr->round_end)
        bbr_end_round(tcp);
    uint64_t interval =
        greater(tcp->now - packet->delivered_at, packet->sent_at - packet->delivered_sent_at);
    double *peak = &bbr->peaks[bbr->rounds % SIM_BBR_FILTER_ROUNDS];
    *peak = fmax(*peak, (double)(tcp->delivered - packet->delivered) / (double)interval);
    bbr->bandwidth = 0;
    for (unsigned i = 0; i < SIM_BBR_FILTER_ROUNDS; i++)
        bbr->bandwidth = fmax(bbr->bandwidth, bbr->peaks[i]);
}

static void bbr_enter_phase(struct sim_tcp *tcp, unsigned phase)
{
    tcp->bbr.state = SIM_BBR_PROBE_BANDWIDTH;
    tcp->bbr.phase = phase % BBR_PHASES;
    tcp->bbr.phase_start = tcp->now;
    tcp->bbr.lost_in_phase = false;
}

static void bbr_start_cycle(struct sim_tcp *tcp)
{
    bbr_enter_phase(tcp, chance_between(&tcp->chance, 2, BBR_PHASES));
}

static bool bbr_phase_is_over(const struct sim_tcp *tcp)
{
    const struct sim_bbr *bbr = &tcp->bbr;
    double gain = BBR_GAINS[bbr->phase];
    double in_flight = (double)tcp->in_flight.count + 1;
    bool elapsed = tcp->now - bbr->phase_start > bbr->delay;
    if (gain > 1)
        return elapsed && (bbr->lost_in_phase || in_flight >= bbr_target(bbr, gain));
    return elapsed || (gain < 1 && in_flight <= bbr_target(bbr, 1));
}

static void bbr_measure_delay(struct sim_tcp *tcp, uint64_t round_trip)
{
    struct sim_bbr *bbr = &tcp->bbr;
    bool expired = tcp->now > bbr->delay_seen_at + BBR_DELAY_LIFE;
    if (round_trip <= bbr->delay || expired) {
        bbr->delay = round_trip;
        bbr->delay_seen_at = tcp->now;
    }
    if (expired && bbr->state != SIM_BBR_PROBE_DELAY) {
        bbr->state = SIM_BBR_PROBE_DELAY;
        bbr->probe_ends_at = NEVER;
        bbr->window_before_probe = tcp->window;
    }
    if (bbr->state != SIM_BBR_PROBE_DELAY)
        return;
    if (bbr->probe_ends_at == NEVER && tcp->in_flight.count <= BBR_LEAST_WINDOW)
        bbr->probe_ends_at = tcp->now + greater(BBR_PROBE_TIME, round_trip);
    if (tcp->now >= bbr->probe_ends_at) {
        bbr->delay_seen_at = tcp->now;
        tcp->window = bbr->window_before_probe;
        bbr_start_cycle(tcp);
    }
}

static void bbr_set_controls(struct sim_tcp *tcp)
{
    const struct sim_bbr *bbr = &tcp->bbr;
    if (bbr->state == SIM_BBR_STARTUP) {
        double first_rate = INITIAL_WINDOW / (double)bbr->delay;
        tcp->pace = BBR_HIGH_GAIN * fmax(bbr->bandwidth, first_rate);
        tcp->window += tcp->window < bbr_target(bbr, BBR_HIGH_GAIN) + INITIAL_WINDOW;
    } else if (bbr->state == SIM_BBR_DRAIN) {
        tcp->pace = bbr->bandwidth / BBR_HIGH_GAIN;
    } else if (bbr->state == SIM_BBR_PROBE_BANDWIDTH) {
        tcp->pace = BBR_GAINS[bbr->phase] * bbr->bandwidth;
        tcp->window = fmin(tcp->window + 1, bbr_target(bbr, 2));
    } else {
        tcp->pace = bbr->bandwidth;
        tcp->window = BBR_LEAST_WINDOW;
    }
}

static void bbr_acknowledged(struct sim_tcp *tcp, const struct packet *packet)
{
    struct sim_bbr *bbr = &tcp->bbr;
    bbr_measure_bandwidth(tcp, packet);
    if (bbr->state == SIM_BBR_PROBE_BANDWIDTH && bbr_phase_is_over(tcp))
        bbr_enter_phase(tcp, bbr->phase + 1);
    if (bbr->state == SIM_BBR_DRAIN && (double)tcp->in_flight.count <= bbr_target(bbr, 1))
        bbr_start_cycle(tcp);
    bbr_measure_delay(tcp, tcp->now - packet->sent_at);
    bbr_set_controls(tcp);
}

static void settle_oldest(struct sim_tcp *tcp)
{
    struct packet packet = *(struct packet *)fifo_at(&tcp->in_flight, 0);
    fifo_pop(&tcp->in_flight);
    if (!packet.lost) {
        tcp->delivered++;
        tcp->delivered_at = tcp->now;
        tcp->delivered_sent_at = packet.sent_at;
    }
    if (tcp->kind == SIM_CUBIC)
        (packet.lost ? cubic_lost : cubic_acknowledged)(tcp, &packet);
    else if (packet.lost)
        bbr_lost(tcp);
    else
        bbr_acknowledged(tcp, &packet);
}

static void send_packet(struct sim_tcp *tcp, struct sim_path *path, uint64_t return_delay)
{
    uint64_t arrival = sim_path_carry(path, tcp->now, PACKET_LENGTH);
    bool lost = arrival == NEVER;
    if (lost)
        arrival = greater((uint64_t)path->busy_until, tcp->now) + path->shape.delay;
    *(struct packet *)fifo_push(&tcp->in_flight) = (struct packet){
        .sent_at = tcp->now,
        .known_at = arrival + return_delay + chance_between(&tcp->chance, 0, HOST_NOISE),
        .lost = lost,
        .delivered = tcp->delivered,
        .delivered_at = tcp->delivered_at,
        .delivered_sent_at = tcp->delivered_sent_at,
    };
    tcp->send_at = tcp->now + (tcp->pace > 0 ? (uint64_t)(1 / tcp->pace) : 0);
}

void sim_tcp_run(struct sim_tcp *tcp, struct sim_path *path, uint64_t return_delay, uint64_t time)
{
    for (;;) {
        size_t count = tcp->in_flight.count;
        uint64_t send_at = (double)count + 1 <= tcp->window ? tcp->send_at : NEVER;
        uint64_t known_at =
            count > 0 ? ((struct packet *)fifo_at(&tcp->in_flight, 0))->known_at : NEVER;
        if (lesser(send_at, known_at) > time)
            return;
        tcp->now = greater(tcp->now, lesser(send_at, known_at));
        if (send_at <= known_at)
            send_packet(tcp, path, return_delay);
        else
            settle_oldest(tcp);
    }
}
