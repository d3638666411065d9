#include "controlplane/cluster/leases/sharing.h"

#include <math.h>

enum {
    KEY_WORK = 32 * 1024, /* a request takes about as long as this many bytes */
    CRUMB_KEYS = 16,      /* fewer are not worth a move */
    MANY_KEYS = 1000,
    /* A member watches its own pace for this long before it gives work away. */
    WATCH_MANY_MS = 400,
    WATCH_FEW_MS = 2000,
    PACE_WINDOW_MS = 2000,
    CALM_MS = 3000, /* before keys in sync shift, so that a wait for them has ended */
    LARGE_KEYS_MIN = 10000,
    RANGES_EACH = 4,          /* so that several members can share what one leaves behind */
    CROWDED_RANGES_EACH = 32, /* from here on, small ranges are merged even if that takes a scan */
};

/* A move takes a part of a second, so it must save more than that. */
static const double PIECE_SECONDS = 1;
/* Above 2, so that the halves of a share never count as uneven. */
static const double UNEVEN = 2.5;

static uint64_t pending_work(const struct range_load *load)
{
    return load->pending_bytes + load->pending_keys * KEY_WORK;
}

bool sharing_is_worth_moving(const struct range_load *load)
{
    uint64_t sent = load->keys - MIN(load->keys, load->pending_keys);

    return load->is_listing || pending_work(load) >= sent * KEY_WORK;
}

static void follow_pace(struct pace *pace, bool is_busy, uint64_t work, int64_t now_ms)
{
    bool has_turned = !pace->since_ms || is_busy != pace->is_busy;

    if (has_turned)
        pace->since_ms = now_ms;
    if (has_turned || work > pace->newer.work || now_ms - pace->newer.at_ms >= PACE_WINDOW_MS) {
        bool goes_on = !has_turned && work <= pace->newer.work;

        pace->older = pace->newer;
        pace->newer.at_ms = now_ms;
        pace->newer.work = work;
        if (!goes_on)
            pace->older = pace->newer;
    }

    double done = (double)(pace->older.work - work);
    double seconds = (double)(now_ms - pace->older.at_ms) / 1000;

    pace->is_busy = is_busy;
    pace->lasted_ms = now_ms - pace->since_ms;
    pace->seconds_left = done > 0 ? (double)work / done * seconds : INFINITY;
}

struct sharer sharing_observe(struct pace *pace, const struct share *shares, size_t count,
                              int64_t now_ms)
{
    struct sharer self = {.activity = ACTIVITY_IDLE};
    uint64_t movable_keys = 0;
    bool lists_many = false;

    for (size_t i = 0; i < count; i++) {
        const struct range_load *load = &shares[i].load;

        self.keys += load->keys;
        if (load->is_listing || load->pending_keys > 0)
            self.activity = ACTIVITY_BUSY;
        if (shares[i].is_pinned)
            continue;
        self.work += pending_work(load);
        movable_keys += load->pending_keys;
        lists_many |= load->is_listing && load->keys >= MANY_KEYS;
    }
    follow_pace(pace, self.activity == ACTIVITY_BUSY, self.work, now_ms);
    if (lists_many)
        pace->seconds_left = INFINITY;

    bool has_many = lists_many || movable_keys >= MANY_KEYS;

    if ((has_many || movable_keys >= 2 * (uint64_t)CRUMB_KEYS) &&
        pace->lasted_ms >= (has_many ? WATCH_MANY_MS : WATCH_FEW_MS) &&
        pace->seconds_left >= 2 * PIECE_SECONDS)
        self.activity = ACTIVITY_SWAMPED;
    return self;
}

/* What is being dealt out: the weight and the number of keys that are left of each share. */
struct deal {
    const struct situation *situation;
    enum range_measure measure;
    struct {
        double weight;
        double keys;
        bool is_whole;
    } * left;
    double total;
    GArray *shifts;
};

static struct deal begin_deal(const struct situation *situation, enum range_measure measure,
                              GArray *shifts)
{
    struct deal deal = {situation, measure, NULL, 0, shifts};

    deal.left = g_malloc0_n(situation->share_count, sizeof(*deal.left));
    for (size_t i = 0; i < situation->share_count; i++) {
        const struct range_load *load = &situation->shares[i].load;

        if (measure == MEASURE_KEYS) {
            deal.left[i].weight = deal.left[i].keys = (double)load->keys;
        } else if (!situation->shares[i].is_pinned) {
            /* What is yet to be listed is taken to be as much as what has been. */
            uint64_t unlisted = load->is_listing ? load->keys + 1 : 0;

            deal.left[i].weight = (double)(pending_work(load) + unlisted * KEY_WORK);
            deal.left[i].keys = (double)(load->pending_keys + unlisted);
        }
        deal.left[i].is_whole = measure == MEASURE_KEYS || sharing_is_worth_moving(load);
        deal.total += deal.left[i].weight;
    }
    return deal;
}

/* The heaviest share that is left, of at most `most`; -1 if there is none. */
static ssize_t find_heaviest(const struct deal *deal, double most, bool must_be_whole)
{
    ssize_t best = -1;

    for (size_t i = 0; i < deal->situation->share_count; i++)
        if (deal->left[i].keys >= CRUMB_KEYS && deal->left[i].weight <= most &&
            (deal->left[i].is_whole || !must_be_whole) &&
            (best < 0 || deal->left[i].weight > deal->left[best].weight))
            best = (ssize_t)i;
    return best;
}

static void give(struct deal *deal, uint64_t heir, double amount)
{
    struct shift shift = {.kind = SHIFT_GIVE, .heir = heir, .measure = deal->measure};
    double slack = amount / 32;
    ssize_t i;

    while (amount > slack && (i = find_heaviest(deal, amount + slack, true)) >= 0) {
        shift.share = (size_t)i;
        g_array_append_val(deal->shifts, shift);
        amount -= deal->left[i].weight;
        deal->left[i].keys = 0;
    }
    if (amount <= slack || (i = find_heaviest(deal, INFINITY, false)) < 0)
        return;
    shift.kind = SHIFT_CUT;
    shift.share = (size_t)i;
    shift.kept = 1 - MIN(amount / deal->left[i].weight, 31. / 32);
    if (deal->left[i].keys * (1 - shift.kept) < CRUMB_KEYS)
        return;
    g_array_append_val(deal->shifts, shift);
    deal->left[i].weight *= shift.kept;
    deal->left[i].keys *= shift.kept;
}

static bool outweighs(const struct sharer *a, const struct sharer *b, enum range_measure measure)
{
    uint64_t of_a = measure == MEASURE_KEYS ? a->keys : a->work;
    uint64_t of_b = measure == MEASURE_KEYS ? b->keys : b->work;

    return of_a != of_b ? of_a > of_b : a->member > b->member;
}

static int lightest_first(const void *a, const void *b)
{
    const struct sharer *const *one = a;
    const struct sharer *const *other = b;

    return outweighs(*one, *other, MEASURE_KEYS) - outweighs(*other, *one, MEASURE_KEYS);
}

static double mean_keys(const struct situation *situation)
{
    double keys = 0;

    for (size_t i = 0; i < situation->sharer_count; i++)
        keys += (double)situation->sharers[i].keys;
    return keys / (double)situation->sharer_count;
}

/* The takers are dealt in turn to the givers, the lightest to the heaviest. Returns ours. */
static GPtrArray *find_takers(const struct situation *situation, enum range_measure measure)
{
    g_autoptr(GPtrArray) takers = g_ptr_array_new();
    GPtrArray *ours = g_ptr_array_new();
    double mean = mean_keys(situation);
    guint givers = 1;
    guint rank = 0;

    for (size_t i = 1; i < situation->sharer_count; i++) {
        const struct sharer *other = &situation->sharers[i];

        if (measure == MEASURE_WORK ? other->activity == ACTIVITY_SWAMPED
                                    : (double)other->keys > mean) {
            givers++;
            rank += outweighs(other, &situation->sharers[0], measure);
        } else if (other->activity == ACTIVITY_IDLE) {
            g_ptr_array_add(takers, (void *)other);
        }
    }
    g_ptr_array_sort(takers, lightest_first);
    for (guint i = rank; i < takers->len; i += givers)
        g_ptr_array_add(ours, takers->pdata[i]);
    return ours;
}

static void share_work(const struct situation *situation, GArray *shifts)
{
    g_autoptr(GPtrArray) takers = find_takers(situation, MEASURE_WORK);
    struct deal deal = begin_deal(situation, MEASURE_WORK, shifts);
    double keys = 0;

    for (size_t i = 0; i < situation->share_count; i++)
        keys += deal.left[i].keys;

    double most = MIN(situation->pace->seconds_left / PIECE_SECONDS, keys / CRUMB_KEYS);
    guint pieces = (guint)MIN(takers->len + 1, most);

    for (guint i = 0; i + 1 < pieces; i++)
        give(&deal, ((const struct sharer *)takers->pdata[i])->member, deal.total / pieces);
    g_free(deal.left);
}

/* Each move brings giver and takers to one level between them, so none is ever undone. */
static void share_keys(const struct situation *situation, GArray *shifts)
{
    g_autoptr(GPtrArray) takers = find_takers(situation, MEASURE_KEYS);
    struct deal deal = begin_deal(situation, MEASURE_KEYS, shifts);
    double pooled = deal.total;
    guint count = 0;

    for (; count < takers->len; count++) {
        double keys = (double)((const struct sharer *)takers->pdata[count])->keys;
        double level = (pooled + keys) / (count + 2);

        if (keys * UNEVEN >= deal.total || level < keys + CRUMB_KEYS)
            break;
        pooled += keys;
    }
    for (guint i = 0; i < count; i++) {
        const struct sharer *taker = takers->pdata[i];

        give(&deal, taker->member, pooled / (count + 1) - (double)taker->keys);
    }
    g_free(deal.left);
}

static bool is_calm(const struct situation *situation)
{
    for (size_t i = 0; i < situation->sharer_count; i++)
        if (situation->sharers[i].activity != ACTIVITY_IDLE)
            return false;
    return situation->pace->lasted_ms >= CALM_MS;
}

/* One split or merge. The sizes for the two lie far apart, so that neither undoes the other. */
static void tidy(const struct situation *situation, GArray *shifts)
{
    double large = MAX(mean_keys(situation) / RANGES_EACH, LARGE_KEYS_MIN);
    bool is_crowded = situation->range_count > CROWDED_RANGES_EACH * situation->sharer_count;
    bool may_scan = is_crowded && is_calm(situation);

    for (size_t i = 0; i < situation->share_count; i++) {
        const struct share *share = &situation->shares[i];
        struct shift shift = {.share = i, .measure = MEASURE_KEYS, .kept = 0.5};

        if (share->load.is_listing)
            continue;
        if ((double)share->load.keys > large)
            shift.kind = SHIFT_CUT;
        else if (share->touches_next && (share->is_like_next || may_scan) &&
                 !share[1].load.is_listing &&
                 (double)(share->load.keys + share[1].load.keys) < large / 4)
            shift.kind = SHIFT_MERGE;
        else
            continue;
        g_array_append_val(shifts, shift);
        return;
    }
}

GArray *sharing_plan(const struct situation *situation)
{
    GArray *shifts = g_array_new(false, false, sizeof(struct shift));
    const struct sharer *self = &situation->sharers[0];

    if (self->activity == ACTIVITY_SWAMPED)
        share_work(situation, shifts);
    else if (is_calm(situation) && (double)self->keys > mean_keys(situation))
        share_keys(situation, shifts);
    if (shifts->len == 0)
        tidy(situation, shifts);
    return shifts;
}
