#include "dataplane/link/congestion.h"

#include "dataplane/link/tuning.h"
#include "dataplane/link/wire.h"

#include <math.h>

enum {
    INITIAL_WINDOW = 32 * WIRE_DATAGRAM_MIN,
    LEAST_DATAGRAMS = 4,
    SHORT_PATH_LEAST_DATAGRAMS = 16,
    SHORT_PATH_WINDOW_MAX = 4 << 20,

    STARTUP_FLAT_ROUNDS = 3,
    CYCLE_PHASES = 8,
    PHASE_UP = 0,
    PHASE_DOWN = 1,
    PHASE_JUDGE = 2, /* by its end, the acknowledgements of PHASE_UP are in */
    DOWN_ROUND_TRIPS_MAX = 3,
    FRUITFUL_PROBES_TO_RESTART = 2,
    DIP_ROUNDS = 3,

    VERDICT_PACKETS = 128, /* or so many lost: */
    VERDICT_LOST = 8,
    OVERFLOW_RUN = 4, /* chance seldom takes so many packets in a row */
};

static const uint64_t SHORT_PATH = 2 * MILLISECOND;
/* How long either end may go unscheduled before the window runs out. */
static const uint64_t SHORT_PATH_STALL = 8 * MILLISECOND;
static const uint64_t LONG_PATH_STALL = 4 * MILLISECOND;
static const uint64_t HOLD_UP_MAX = 200 * MILLISECOND;
static const uint64_t BURST_TIME = MILLISECOND;
/* A sender that wakes late may make up so much, or as much as the recent hold-ups. */
static const uint64_t PACER_SLACK = 2 * MILLISECOND;
static const uint64_t PACER_SLACK_MAX = 16 * MILLISECOND;
static const uint64_t PERIOD_MIN = 10 * MILLISECOND;
static const uint64_t LEAST_ROUND_TRIP_LIFE = 10 * SECOND;
static const uint64_t ROUND_TRIP_NOISE = 100 * MICROSECOND;

static const double STARTUP_GAIN = 2.885;
static const double PROBE_GAIN = 1.25;
static const double LINGERING_GAIN = 0.6;
static const double FRUITFUL_GROWTH = 1.15;
static const double CUT = 0.7;
static const double LOSS_WITH_QUEUE = 0.02;
static const double LOSS_WITHOUT_QUEUE = 0.2;
static const double LOSS_IN_CONTEST = 0.4;
static const double CHANCE_LOSS_MAX = 0.08;
static const double LOSS_MADE_UP = 0.75;

static const struct loss_evidence NO_EVIDENCE = {.least_round_trip = NEVER};

void congestion_init(struct congestion *congestion, size_t peer_capacity)
{
    *congestion = (struct congestion){
        .datagram_size = WIRE_DATAGRAM_MIN,
        .peer_capacity = peer_capacity == 0 ? SIZE_MAX : peer_capacity,
        .window = INITIAL_WINDOW,
        .ceiling = SIZE_MAX,
        .evidence = NO_EVIDENCE,
        .tokens = INITIAL_WINDOW,
    };
}

static bool is_short(const struct congestion *congestion)
{
    return congestion->least_round_trip < SHORT_PATH;
}

/*
 * Another flow keeps the queue full and ignores loss, as BBR does, so it takes all that is left to
 * it. Loss in every round ends this, or several links would overrun a queue that they share.
 */
static bool is_contested(const struct congestion *congestion)
{
    return congestion->queue_is_shared && congestion->chance_loss == 0 &&
           courtesy_is_wasted(&congestion->courtesy);
}

/* Makes up for packets lost after the bottleneck. Not for all, or a policer's losses would grow. */
static double sending_rate(const struct congestion *congestion)
{
    return congestion->delivery.bandwidth * (1 + LOSS_MADE_UP * congestion->chance_loss);
}

static size_t bytes_in(const struct congestion *congestion, uint64_t time)
{
    return (size_t)(sending_rate(congestion) * (double)time);
}

uint64_t congestion_loaded_round_trip(const struct congestion *congestion)
{
    uint64_t delay = congestion->least_round_trip;
    return delay + lesser(congestion->standing_delay, delay);
}

size_t congestion_path_bytes(const struct congestion *congestion)
{
    return bytes_in(congestion, congestion->least_round_trip);
}

/* Covers a long path's jitter, or each hold-up would lower the bandwidth and so the window. */
static size_t stall_bytes(const struct congestion *congestion)
{
    return bytes_in(congestion, greater(LONG_PATH_STALL, congestion->hold_up));
}

static double pacing_rate(const struct congestion *congestion)
{
    double delay = (double)congestion->least_round_trip;
    double bandwidth = sending_rate(congestion);
    if (congestion->mode == CONGESTION_STARTUP)
        return STARTUP_GAIN * fmax(bandwidth, INITIAL_WINDOW / delay);
    bandwidth = fmax(bandwidth, LEAST_DATAGRAMS * WIRE_DATAGRAM_MIN / delay / STARTUP_GAIN);
    if (congestion->mode == CONGESTION_DRAIN)
        return bandwidth / 2;
    if (congestion->phase == PHASE_UP)
        return bandwidth * PROBE_GAIN;
    if (congestion->phase != PHASE_DOWN)
        return bandwidth;
    /* A queue that outlasts a round trip of this shows that jitter has inflated the bandwidth. */
    bool lingers = congestion->tokens_at > congestion->phase_start + congestion->least_round_trip;
    return bandwidth * (lingers ? LINGERING_GAIN : 2 - PROBE_GAIN);
}

/* The least that is worth a system call, in bytes of whole datagrams. */
static size_t burst_bytes(const struct congestion *congestion)
{
    size_t bytes = lesser(BURST_BYTES, congestion->window / 2);
    if (!is_short(congestion))
        bytes = lesser(bytes, bytes_in(congestion, BURST_TIME));
    return greater(bytes - bytes % congestion->datagram_size, congestion->datagram_size);
}

/* So much can be in flight without a standing queue. */
static size_t unqueued_bytes(const struct congestion *congestion)
{
    return congestion_path_bytes(congestion) + burst_bytes(congestion) +
           bytes_in(congestion, excess(congestion->hold_up, LONG_PATH_STALL) / 2);
}

static size_t window_room(const struct congestion *congestion)
{
    size_t window = greater(congestion->window, LEAST_DATAGRAMS * congestion->datagram_size);
    return excess(window, congestion->delivery.in_flight);
}

bool congestion_is_window_full(const struct congestion *congestion)
{
    return window_room(congestion) < burst_bytes(congestion);
}

static void earn_tokens(struct congestion *congestion, uint64_t now)
{
    double rate = pacing_rate(congestion);
    uint64_t slack = greater(PACER_SLACK, lesser(congestion->hold_up, PACER_SLACK_MAX));
    double most = (double)burst_bytes(congestion) + rate * (double)slack;
    congestion->tokens =
        fmin(most, congestion->tokens + rate * (double)(now - congestion->tokens_at));
    congestion->tokens_at = now;
}

unsigned congestion_allowance(struct congestion *congestion, uint64_t now)
{
    size_t bytes = window_room(congestion);
    if (!is_short(congestion)) {
        earn_tokens(congestion, now);
        bytes = lesser(bytes, (size_t)fmax(congestion->tokens, 0));
    }
    if (bytes < burst_bytes(congestion))
        return 0;
    return lesser(lesser(bytes, BURST_BYTES) / congestion->datagram_size, BURST_DATAGRAMS);
}

uint64_t congestion_release_time(const struct congestion *congestion)
{
    if (congestion_is_window_full(congestion))
        return NEVER;
    if (is_short(congestion))
        return 0;
    double missing = fmax((double)burst_bytes(congestion) - congestion->tokens, 0);
    return congestion->tokens_at + (uint64_t)(missing / pacing_rate(congestion)) + MICROSECOND;
}

struct delivery_mark congestion_sent(struct congestion *congestion, uint64_t now, size_t bytes)
{
    congestion->tokens = fmax(congestion->tokens - (double)bytes, 0);
    return delivery_sent(&congestion->delivery, now, bytes);
}

void congestion_acknowledged(struct congestion *congestion, unsigned packets, size_t bytes)
{
    congestion->delivery.in_flight -= bytes;
    congestion->delivery.delivered += bytes;
    congestion->newly_acknowledged += bytes;
    congestion->evidence.acknowledged += packets;
}

static bool queue_stands(const struct congestion *congestion)
{
    return congestion->standing_delay > greater(congestion->least_round_trip / 8, MILLISECOND);
}

bool congestion_affords_spares(const struct congestion *congestion)
{
    return !is_short(congestion) && congestion->standing_delay < congestion->least_round_trip / 2;
}

void congestion_lost(struct congestion *congestion, uint64_t now, const struct delivery_mark *mark,
                     unsigned packets, size_t bytes)
{
    congestion->delivery.in_flight -= bytes;
    if (packets > 0 && !is_short(congestion))
        courtesy_lost(&congestion->courtesy, now, mark,
                      congestion->mode == CONGESTION_CRUISE && queue_stands(congestion));
    if (mark->sent_at < congestion->cut_at)
        return;
    struct loss_evidence *evidence = &congestion->evidence;
    evidence->lost += packets;
    evidence->longest_loss = greater(evidence->longest_loss, packets);
    evidence->peak_in_flight = greater(evidence->peak_in_flight, mark->in_flight);
}

void congestion_undo(struct congestion *congestion)
{
    congestion->ceiling = greater(congestion->ceiling, congestion->ceiling_before_cut);
    congestion->evidence = NO_EVIDENCE;
}

static void enter(struct congestion *congestion, uint64_t now, enum congestion_mode mode,
                  unsigned phase)
{
    congestion->mode = mode;
    congestion->phase = phase;
    congestion->phase_start = now;
    if (phase == PHASE_UP)
        congestion->bandwidth_to_beat = congestion->delivery.bandwidth;
}

static bool shows_full_queue(const struct congestion *congestion, double loss)
{
    const struct loss_evidence *evidence = &congestion->evidence;
    uint64_t delay = congestion->least_round_trip;
    bool standing = evidence->least_round_trip >
                    delay + greater(delay / 16, MILLISECOND) + congestion->hold_up / 2;
    /* A socket's buffer overflows while its reader is stalled, and is empty a moment later. */
    bool overflowed = is_short(congestion) && evidence->longest_loss >= OVERFLOW_RUN;
    if (is_contested(congestion))
        return loss > LOSS_IN_CONTEST;
    if (!standing && !overflowed)
        return loss > LOSS_WITHOUT_QUEUE;
    return loss > LOSS_WITH_QUEUE + 2 * congestion->chance_loss;
}

static void cut(struct congestion *congestion, uint64_t now)
{
    const struct loss_evidence *evidence = &congestion->evidence;
    struct delivery *delivery = &congestion->delivery;
    delivery_cap(delivery, fmax(evidence->peak_rate, CUT * delivery->bandwidth));
    congestion->ceiling_before_cut = congestion->ceiling;
    congestion->ceiling =
        greater((size_t)(CUT * (double)evidence->peak_in_flight), unqueued_bytes(congestion));
    congestion->cut_at = now;
    congestion->fruitful_probes = 0;
    if (congestion->mode == CONGESTION_STARTUP)
        enter(congestion, now, CONGESTION_DRAIN, 0);
}

static void learn_chance_loss(struct congestion *congestion, double loss)
{
    congestion->losses[congestion->verdicts++ % VERDICTS_KEPT] = loss;
    congestion->chance_loss = is_short(congestion) ? 0 : CHANCE_LOSS_MAX;
    for (unsigned i = 0; i < VERDICTS_KEPT; i++)
        congestion->chance_loss = fmin(congestion->chance_loss, congestion->losses[i]);
}

static void judge_loss(struct congestion *congestion, uint64_t now)
{
    const struct loss_evidence *evidence = &congestion->evidence;
    if (evidence->lost < VERDICT_LOST && evidence->lost + evidence->acknowledged < VERDICT_PACKETS)
        return;
    double loss = (double)evidence->lost / (double)(evidence->lost + evidence->acknowledged);
    if (shows_full_queue(congestion, loss))
        cut(congestion, now);
    learn_chance_loss(congestion, loss);
    congestion->evidence = NO_EVIDENCE;
}

/* On a short path the ceiling is a socket's buffer, and each stall past it loses a whole burst. */
static void raise_ceiling(struct congestion *congestion)
{
    size_t step = congestion->ceiling / (is_short(congestion) ? 64 : 16);
    if (congestion->ceiling <= congestion->window && congestion->cut_at < congestion->period_start)
        congestion->ceiling += greater(step, congestion->datagram_size);
}

static void judge_startup(struct congestion *congestion, uint64_t now)
{
    if (congestion->delivery.bandwidth >= PROBE_GAIN * congestion->bandwidth_to_beat)
        enter(congestion, now, CONGESTION_STARTUP, 0);
    else if ((congestion->phase += 1 + congestion->overfilled) >= STARTUP_FLAT_ROUNDS)
        enter(congestion, now, CONGESTION_DRAIN, 0);
}

static void judge_probe(struct congestion *congestion, uint64_t now)
{
    if (congestion->delivery.bandwidth < FRUITFUL_GROWTH * congestion->bandwidth_to_beat) {
        congestion->fruitful_probes = 0;
        enter(congestion, now, CONGESTION_CRUISE, PHASE_JUDGE + 1);
    } else if (++congestion->fruitful_probes < FRUITFUL_PROBES_TO_RESTART) {
        enter(congestion, now, CONGESTION_CRUISE, PHASE_UP);
    } else {
        congestion->ceiling = SIZE_MAX;
        enter(congestion, now, CONGESTION_STARTUP, 0);
    }
}

static uint64_t phase_length(const struct congestion *congestion)
{
    uint64_t delay = congestion->least_round_trip;
    if (is_short(congestion))
        return delay;
    if (congestion->phase == PHASE_DOWN)
        return is_contested(congestion) ? delay : DOWN_ROUND_TRIPS_MAX * delay;
    bool probes = congestion->phase == PHASE_UP || congestion->phase == PHASE_JUDGE;
    if (!probes)
        return delay;
    return delay + excess(congestion->hold_up, LONG_PATH_STALL) +
           (is_contested(congestion) ? congestion->standing_delay : 0);
}

static void advance_cycle(struct congestion *congestion, uint64_t now)
{
    bool drained = congestion->delivery.in_flight <= unqueued_bytes(congestion);
    bool elapsed = now - congestion->phase_start > phase_length(congestion);
    if (congestion->mode == CONGESTION_DRAIN && drained)
        enter(congestion, now, CONGESTION_CRUISE, PHASE_JUDGE + 1);
    if (congestion->mode != CONGESTION_CRUISE)
        return;
    if (congestion->phase == PHASE_DOWN && elapsed && !drained && !is_short(congestion))
        congestion->queue_is_shared = true;
    if (congestion->phase == PHASE_JUDGE && elapsed)
        judge_probe(congestion, now);
    else if (elapsed || (congestion->phase == PHASE_DOWN && drained))
        enter(congestion, now, CONGESTION_CRUISE, (congestion->phase + 1) % CYCLE_PHASES);
}

static void start_dip(struct congestion *congestion)
{
    size_t window = congestion_path_bytes(congestion) / 2;
    if (is_short(congestion))
        window = greater(window, lesser(congestion->window / 8, 2 * BURST_BYTES));
    congestion->dip = (struct dip){DIP_ROUNDS, window, NEVER};
}

static void track_delay(struct congestion *congestion, uint64_t now, uint64_t sample,
                        bool new_round)
{
    struct dip *dip = &congestion->dip;
    uint64_t least = congestion->least_round_trip;
    if (least == 0 || sample <= least + least / 8 + ROUND_TRIP_NOISE) {
        congestion->least_round_trip = least == 0 ? sample : lesser(least, sample);
        congestion->least_seen_at = now;
        dip->rounds_left = 0;
    } else if (dip->rounds_left > 0) {
        dip->least_round_trip = lesser(dip->least_round_trip, sample);
        if (new_round && --dip->rounds_left == 0) {
            congestion->least_round_trip = dip->least_round_trip;
            congestion->least_seen_at = now;
        }
    } else if (now - congestion->least_seen_at > LEAST_ROUND_TRIP_LIFE) {
        start_dip(congestion);
    }
}

static size_t target_window(const struct congestion *congestion)
{
    size_t path = congestion_path_bytes(congestion);
    if (is_short(congestion)) {
        size_t stall = greater(bytes_in(congestion, SHORT_PATH_STALL),
                               SHORT_PATH_LEAST_DATAGRAMS * congestion->datagram_size);
        return greater(2 * path,
                       lesser(stall, lesser(congestion->peer_capacity, SHORT_PATH_WINDOW_MAX)));
    }
    if (congestion->mode == CONGESTION_STARTUP)
        return 2 * path + stall_bytes(congestion) + INITIAL_WINDOW;
    return 2 * path + stall_bytes(congestion) + 2 * congestion->datagram_size;
}

static void set_window(struct congestion *congestion, uint64_t now)
{
    size_t most = lesser(target_window(congestion), congestion->ceiling);
    most = lesser(most, courtesy_limit(&congestion->courtesy, now));
    congestion->window = lesser(congestion->window + congestion->newly_acknowledged, most);
    congestion->newly_acknowledged = 0;
    if (congestion->dip.rounds_left > 0) {
        congestion->window = lesser(congestion->window, congestion->dip.window);
        delivery_starved(&congestion->delivery);
    }
}

/* A sender with nothing more to send has still filled the path if its data waits in a queue. */
static bool filled_path(const struct congestion *congestion, const struct delivery_mark *mark,
                        uint64_t round_trip)
{
    if (queue_stands(congestion) && mark->in_flight >= congestion_path_bytes(congestion))
        return true;
    return !mark->starved || (mark->in_flight > 2 * BURST_BYTES &&
                              round_trip > 2 * congestion->least_round_trip + SHORT_PATH_STALL);
}

/* A sender that is short of memory sends in gusts, and may seem starved at the end of each round.
 */
static bool shows_overfill(const struct congestion *congestion, const struct delivery_mark *mark,
                           uint64_t round_trip)
{
    uint64_t least = congestion->least_round_trip;
    return !is_short(congestion) && round_trip > least + least / 4 + congestion->hold_up &&
           mark->in_flight > unqueued_bytes(congestion);
}

/* On a short path a delay is the ends' schedulers, and no queue. */
static void judge_queue(struct congestion *congestion)
{
    uint64_t least = congestion->least_round_trip;
    uint64_t delay = is_short(congestion) ? 0 : excess(congestion->least_in_round, least);
    delay = excess(delay, excess(congestion->hold_up, LONG_PATH_STALL));
    congestion->hold_up -= congestion->hold_up / 8;
    congestion->standing_delay = delay;
    congestion->least_in_round = NEVER;
    congestion->queue_is_shared &= queue_stands(congestion);
    courtesy_end_round(&congestion->courtesy,
                       delay > greater(least / 64, MILLISECOND) || congestion->dip.rounds_left > 0);
}

static void end_round(struct congestion *congestion, uint64_t now, double rate, bool filled)
{
    congestion->round_end = congestion->delivery.delivered;
    judge_queue(congestion);
    judge_loss(congestion, now);
    if ((filled || congestion->overfilled) && congestion->mode == CONGESTION_STARTUP)
        judge_startup(congestion, now);
    congestion->overfilled = false;
    if (now - congestion->period_start < PERIOD_MIN)
        return;
    raise_ceiling(congestion);
    congestion->period_start = now;
    if (filled && rate > 0)
        delivery_next_period(&congestion->delivery, rate);
}

static void track_hold_up(struct congestion *congestion, uint64_t now, uint64_t sent_at)
{
    uint64_t due =
        greater(congestion->delivery.delivered_at, sent_at + congestion->least_round_trip);
    uint64_t longest = greater(congestion->hold_up, excess(now, due));
    congestion->hold_up = is_short(congestion) ? 0 : lesser(longest, HOLD_UP_MAX);
}

void congestion_update(struct congestion *congestion, uint64_t now,
                       const struct delivery_mark *mark)
{
    uint64_t round_trip = greater(now - mark->sent_at, MICROSECOND);
    bool new_round = mark->delivered >= congestion->round_end;
    track_delay(congestion, now, round_trip, new_round);
    track_hold_up(congestion, now, mark->sent_at);
    double rate = delivery_sample(&congestion->delivery, now, mark, congestion->least_round_trip);

    struct loss_evidence *evidence = &congestion->evidence;
    evidence->peak_rate = fmax(evidence->peak_rate, rate);
    evidence->least_round_trip = lesser(evidence->least_round_trip, round_trip);
    congestion->least_in_round = lesser(congestion->least_in_round, round_trip);
    congestion->overfilled |= shows_overfill(congestion, mark, round_trip);
    if (new_round)
        end_round(congestion, now, rate, filled_path(congestion, mark, round_trip));
    advance_cycle(congestion, now);
    set_window(congestion, now);
}
