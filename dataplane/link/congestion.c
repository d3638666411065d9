#include "dataplane/link/congestion.h"

#include "dataplane/link/path_model.h"

#include <math.h>

enum {
    SHORT_PATH_LEAST_DATAGRAMS = 16,
    SHORT_PATH_WINDOW_MAX = 4 << 20,

    STARTUP_FLAT_ROUNDS = 3,
    DOWN_ROUND_TRIPS_MAX = 3,
    FRUITFUL_PROBES_TO_RESTART = 2,
    DIP_ROUNDS = 3,

    OVERFLOW_RUN = 4, /* chance seldom takes so many packets in a row */
};

/* How long either end may go unscheduled before the window runs out. */
static const uint64_t SHORT_PATH_STALL = 8 * MILLISECOND;
static const uint64_t LONG_PATH_STALL = 4 * MILLISECOND;
static const uint64_t HOLD_UP_MAX = 200 * MILLISECOND;
static const uint64_t PERIOD_MIN = 10 * MILLISECOND;
static const uint64_t LEAST_ROUND_TRIP_LIFE = 10 * SECOND;
static const uint64_t ROUND_TRIP_NOISE = 100 * MICROSECOND;

static const double FRUITFUL_GROWTH = 1.15;
static const double CUT = 0.7;
static const double LOSS_WITH_QUEUE = 0.02;
static const double LOSS_WITHOUT_QUEUE = 0.2;
static const double LOSS_IN_CONTEST = 0.4;
static const double CHANCE_IN_CONTEST = 0.02;
static const double TRUCE_WINDOW = 0.7;

void congestion_init(struct congestion *congestion, size_t peer_capacity)
{
    *congestion = (struct congestion){
        .datagram_size = WIRE_DATAGRAM_MIN,
        .peer_capacity = peer_capacity == 0 ? SIZE_MAX : peer_capacity,
        .window = INITIAL_WINDOW,
        .ceiling = SIZE_MAX,
        .tokens = INITIAL_WINDOW,
    };
    losses_drop_evidence(&congestion->losses);
}

void congestion_start_over(struct congestion *congestion, uint64_t now)
{
    struct delivery delivery = congestion->delivery;
    delivery_cap(&delivery, 0);
    congestion_init(congestion, congestion->peer_capacity);
    congestion->delivery = delivery;
    congestion->cut_at = now;
}

/*
 * Another flow keeps the queue full and ignores loss, as BBR does, so it takes all that is left to
 * it. Heavy loss in every round ends this, or several links would overrun a queue that they share.
 */
static bool is_contested(const struct congestion *congestion)
{
    return congestion->queue_is_shared && congestion->losses.chance <= CHANCE_IN_CONTEST &&
           courtesy_is_wasted(&congestion->courtesy);
}

bool congestion_path_is_short(const struct congestion *congestion)
{
    return is_short(congestion);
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
    uint64_t hold_up = congestion->hold_up;
    /* What is longer than the round trip may meet a packet on its way out and again coming back. */
    hold_up += excess(hold_up, congestion->least_round_trip);
    return bytes_in(congestion, greater(LONG_PATH_STALL, hold_up));
}

/* So much can be in flight without a standing queue. */
static size_t unqueued_bytes(const struct congestion *congestion)
{
    return congestion_path_bytes(congestion) + burst_bytes(congestion) +
           bytes_in(congestion, excess(congestion->hold_up, LONG_PATH_STALL) / 2);
}

void congestion_acknowledged(struct congestion *congestion, unsigned packets, size_t bytes)
{
    congestion->delivery.in_flight -= bytes;
    congestion->delivery.delivered += bytes;
    congestion->newly_acknowledged += bytes;
    congestion->losses.evidence.acknowledged += packets;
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
    bool was_cruising =
        congestion->mode == CONGESTION_CRUISE && mark->sent_at >= congestion->mode_start;
    if (packets > 0 && !is_short(congestion))
        courtesy_lost(&congestion->courtesy, now, mark, was_cruising && queue_stands(congestion));
    struct loss_evidence *evidence = &congestion->losses.evidence;
    if (mark->sent_at < congestion->cut_at) {
        evidence->answered += packets;
        return;
    }
    evidence->lost += packets;
    evidence->longest_loss = greater(evidence->longest_loss, packets);
    evidence->peak_in_flight = greater(evidence->peak_in_flight, mark->in_flight);
}

void congestion_undo(struct congestion *congestion)
{
    congestion->ceiling = greater(congestion->ceiling, congestion->ceiling_before_cut);
    losses_drop_evidence(&congestion->losses);
}

static void enter(struct congestion *congestion, uint64_t now, enum congestion_mode mode,
                  unsigned phase)
{
    if (mode != congestion->mode)
        congestion->mode_start = now;
    congestion->mode = mode;
    congestion->phase = phase;
    congestion->phase_start = now;
    if (phase != PHASE_UP)
        return;
    congestion->bandwidth_to_beat = congestion->delivery.bandwidth;
    congestion->probes_in_company =
        bytes_in(congestion, congestion->standing_delay) >
        congestion_path_bytes(congestion) / 8 + 2 * congestion->datagram_size;
}

static bool shows_full_queue(const struct congestion *congestion)
{
    double loss = losses_share(&congestion->losses);
    const struct loss_evidence *evidence = &congestion->losses.evidence;
    uint64_t delay = congestion->least_round_trip;
    bool standing = evidence->least_round_trip >
                    delay + greater(delay / 16, MILLISECOND) + congestion->hold_up / 2;
    /* A socket's buffer overflows while its reader is stalled, and is empty a moment later. */
    bool overflowed = is_short(congestion) && evidence->longest_loss >= OVERFLOW_RUN;
    if (is_contested(congestion))
        return loss > LOSS_IN_CONTEST;
    if (!standing && !overflowed)
        return loss > LOSS_WITHOUT_QUEUE;
    if (is_short(congestion))
        return loss > LOSS_WITH_QUEUE;
    return losses_clearly_exceed(&congestion->losses,
                                 LOSS_WITH_QUEUE + 2 * congestion->losses.chance);
}

static void cut(struct congestion *congestion, uint64_t now)
{
    const struct loss_evidence *evidence = &congestion->losses.evidence;
    struct delivery *delivery = &congestion->delivery;
    double floor =
        is_short(congestion) ? 0 : contest_floor(&congestion->contest, delivery->bandwidth);
    delivery_cap(delivery, fmax(fmax(evidence->peak_rate, CUT * delivery->bandwidth), floor));
    double kept = fmax(CUT * (double)evidence->peak_in_flight,
                       floor * (double)congestion_loaded_round_trip(congestion));
    congestion->ceiling_before_cut = congestion->ceiling;
    congestion->ceiling = greater((size_t)kept, unqueued_bytes(congestion));
    congestion->cut_at = now;
    congestion->fruitful_probes = 0;
    if (congestion->mode == CONGESTION_STARTUP)
        enter(congestion, now, CONGESTION_DRAIN, 0);
}

static void judge_loss(struct congestion *congestion, uint64_t now)
{
    if (!losses_await_verdict(&congestion->losses))
        return;
    if (shows_full_queue(congestion))
        cut(congestion, now);
    if (is_short(congestion))
        losses_forget_chance(&congestion->losses);
    else
        losses_learn_chance(&congestion->losses);
    losses_drop_evidence(&congestion->losses);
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
    } else if (queue_stands(congestion) ||
               ++congestion->fruitful_probes < FRUITFUL_PROBES_TO_RESTART) {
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
    /* What outlasts a drain is another's queue. */
    bool gives_up =
        !is_short(congestion) &&
        now - congestion->phase_start > DOWN_ROUND_TRIPS_MAX * congestion->least_round_trip;
    if (congestion->mode == CONGESTION_DRAIN && (drained || gives_up))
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
        return growth(congestion) * path + stall_bytes(congestion) + INITIAL_WINDOW;
    if (courtesy_makes_room(&congestion->courtesy))
        return path + path * 2 / 5 + stall_bytes(congestion) + 2 * congestion->datagram_size;
    /* In a full queue it is the window that sets the pace. */
    if (congestion->mode == CONGESTION_CRUISE && congestion->phase == PHASE_UP)
        path = (size_t)((double)path * probe_gain(congestion));
    return 2 * path + stall_bytes(congestion) + 2 * congestion->datagram_size;
}

static void hold_back(struct congestion *congestion, size_t window)
{
    congestion->window = lesser(congestion->window, window);
    delivery_starved(&congestion->delivery);
}

static void set_window(struct congestion *congestion, uint64_t now)
{
    size_t most = lesser(target_window(congestion), congestion->ceiling);
    most = lesser(most, courtesy_limit(&congestion->courtesy, now));
    size_t step = (growth(congestion) - 1) * congestion->newly_acknowledged;
    congestion->window = lesser(congestion->window + step, most);
    congestion->newly_acknowledged = 0;
    if (congestion->dip.rounds_left > 0)
        hold_back(congestion, congestion->dip.window);
    if (congestion->contest.truce_rounds > 0)
        hold_back(congestion, (size_t)(TRUCE_WINDOW * (double)congestion_path_bytes(congestion)));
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
    if (contest_end_round(&congestion->contest, congestion->least_in_round < least + least / 4)) {
        courtesy_resume(&congestion->courtesy);
        losses_forget_chance(&congestion->losses);
    }
    congestion->hold_up -= congestion->hold_up / 8;
    congestion->standing_delay = delay;
    congestion->least_in_last_round = congestion->least_in_round;
    congestion->least_in_round = NEVER;
    if (congestion->mode == CONGESTION_CRUISE)
        courtesy_watch_share(&congestion->courtesy, congestion->delivery.bandwidth,
                             queue_stands(congestion));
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
    /* What the queue added to every packet of the last round is no hold-up. */
    uint64_t usual = greater(congestion->least_round_trip, congestion->least_in_last_round);
    uint64_t due = greater(congestion->delivery.delivered_at, sent_at + usual);
    uint64_t longest = greater(congestion->hold_up, excess(now, due));
    congestion->hold_up = is_short(congestion) ? 0 : lesser(longest, HOLD_UP_MAX);
}

void congestion_update(struct congestion *congestion, uint64_t now,
                       const struct delivery_mark *mark)
{
    uint64_t round_trip = greater(now - mark->sent_at, MICROSECOND);
    bool new_round = mark->delivered >= congestion->round_end;
    congestion->latest_round_trip = round_trip;
    track_delay(congestion, now, round_trip, new_round);
    track_hold_up(congestion, now, mark->sent_at);
    double rate = delivery_sample(&congestion->delivery, now, mark, congestion->least_round_trip);

    struct loss_evidence *evidence = &congestion->losses.evidence;
    evidence->peak_rate = fmax(evidence->peak_rate, rate);
    evidence->least_round_trip = lesser(evidence->least_round_trip, round_trip);
    congestion->least_in_round = lesser(congestion->least_in_round, round_trip);
    congestion->overfilled |= shows_overfill(congestion, mark, round_trip);
    if (new_round)
        end_round(congestion, now, rate, filled_path(congestion, mark, round_trip));
    if (queue_stands(congestion) && courtesy_is_wasted(&congestion->courtesy))
        contest_offer_truce(&congestion->contest, now, congestion->least_seen_at, round_trip);
    advance_cycle(congestion, now);
    set_window(congestion, now);
}
