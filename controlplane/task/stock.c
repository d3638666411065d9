#include "controlplane/task/stock.h"

#include "controlplane/feed/scanner.h"
#include "controlplane/steward/holding.h"
#include "controlplane/store/key_sets.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/recall.h"
#include "controlplane/task/surplus.h"
#include "controlplane/task/target.h"
#include "dataplane/checksum.h"

/* A target wakes with every message, and sets of ranges are not worked out that often. */
#define GATHER_PAUSE MILLISECONDS(5)
#define FAILURE_PAUSE_SHORTEST SECONDS(1)
#define FAILURE_PAUSE_LONGEST SECONDS(30)

/* 8 MiB, with a bit for each key. Where it is wrong, content is asked for and not pushed. */
enum {
    SEEN_BITS = 1 << 26
};

enum round_phase {
    ROUND_RECALLING,
    ROUND_DRAINING, /* what has been offered need not be looked at */
    ROUND_LISTING,
    ROUND_DELETING,
};

/* Its sets of keys are tracked by the holding. */
struct stock {
    struct target *target;
    struct holding *holding;
    struct timer timer;
    uint64_t titles_sum; /* of what this lane has been told */
    uint64_t scans;      /* the source's periodic ones that it has followed */
    bool is_scan_demanded;

    GArray *surveyed;
    uint8_t *seen; /* NULL until a survey finds a key */
    GArray *done;
    bool is_stale;          /* the next round is of all keys, as when the target has been scanned */
    bool is_stale_demanded; /* by an operator or a restart, so that a wait covers it */

    /* One question at a time, for all of one round or for a survey. */
    GArray *asked; /* NULL unless it awaits the answer */
    bool asks_survey;

    GArray *round; /* NULL between rounds */
    GArray *unlisted;
    enum round_phase phase;
    uint64_t head; /* when it began */
    bool is_round_demanded;
    struct recall *recall;
    struct surplus surplus;

    char *failure;
    int64_t pause;
    int64_t next_try;
};

static struct exchange *exchange_of(const struct stock *stock)
{
    return &stock->target->lanes[LANE_HISTORY].exchange;
}

static GArray *track_nothing(struct stock *stock)
{
    g_autoptr(GArray) nothing = key_ranges_new();

    return holding_track(stock->holding, nothing);
}

static void untrack(struct stock *stock, GArray **set)
{
    if (*set)
        holding_untrack(stock->holding, g_steal_pointer(set));
}

/* A new set. */
static GArray *keys_owed(const struct stock *stock, unsigned with)
{
    GArray *owed = holding_keys(stock->holding, with, TENURE_STOCKED | TENURE_DORMANT);

    key_sets_subtract(owed, stock->done);
    return owed;
}

static struct title title_of(const struct stock *stock, const struct tenure *tenure)
{
    return (struct title){stock->target->steward->id, tenure->lease.since,
                          .keys = tenure->lease.keys};
}

static void tell_titles(struct stock *stock)
{
    const struct target *target = stock->target;
    const GArray *tenures = holding_tenures(stock->holding);
    g_autoptr(GArray) owed = keys_owed(stock, 0);
    bool is_whole = owed->len == 0 && target->parked.count == 0 && target->task->only != SCOPE_LIVE;
    uint64_t sum = 1 + is_whole;

    for (guint i = 0; i < tenures->len; i++) {
        const struct tenure *tenure = tenure_at(tenures, i);

        sum = checksum(outflow_hash_text(sum + tenure->marks, tenure->lease.keys.low),
                       &tenure->lease.epoch, sizeof(tenure->lease.epoch));
    }
    for (guint i = 0; i < tenures->len && sum != stock->titles_sum; i++) {
        struct note note = {NOTE_TITLE, .title = title_of(stock, tenure_at(tenures, i))};

        note.title.is_whole = is_whole;
        if (!(tenure_at(tenures, i)->marks & TENURE_DORMANT))
            exchange_note(exchange_of(stock), &note);
    }
    stock->titles_sum = sum;
}

/* For the first of `keys`, as far as they are of one tenure. */
static void ask(struct stock *stock, const GArray *keys, bool is_survey)
{
    const struct key_range *first = &g_array_index(keys, struct key_range, 0);
    struct title title = title_of(stock, tenures_find(holding_tenures(stock->holding), first->low));
    g_autoptr(GArray) asked = key_ranges_new();

    title.keys.low = first->low;
    if (first->high && key_range_has(&title.keys, first->high))
        title.keys.high = first->high;
    title.is_survey = stock->asks_survey = is_survey;
    key_ranges_add(asked, &title.keys);
    stock->asked = holding_track(stock->holding, asked);
    exchange_note(exchange_of(stock), &(struct note){NOTE_WANT_STOCK, .title = title});
}

static void survey(struct stock *stock)
{
    g_autoptr(GArray) owed = keys_owed(stock, 0);

    if (owed->len == 0)
        g_clear_pointer(&stock->seen, g_free);
    key_sets_subtract(owed, stock->surveyed);
    if (owed->len > 0 && !stock->asked)
        ask(stock, owed, true);
}

static void end_round(struct stock *stock)
{
    stock->is_stale |= stock->is_round_demanded;
    stock->is_stale_demanded |= stock->is_round_demanded;
    stock->is_round_demanded = false;
    untrack(stock, &stock->round);
    untrack(stock, &stock->unlisted);
    g_clear_pointer(&stock->recall, recall_cancel);
    surplus_empty(&stock->surplus);
    stock_wake(stock);
}

/* An outage is waited out, and shown, as any other. */
static void fail_round(struct stock *stock, const char *where, int error)
{
    g_clear_pointer(&stock->failure, g_free);
    if (error != -STORE_EUNREACHABLE)
        stock->failure = g_strdup_printf("at the %s: cannot look for deleted keys: %s", where,
                                         store_strerror(error));
    stock->next_try =
        loop_now() + back_off(&stock->pause, FAILURE_PAUSE_SHORTEST, FAILURE_PAUSE_LONGEST);
    end_round(stock);
    barriers_wake(stock->target->steward->outflow);
}

static void mark_what_all_have_done(const struct stock *stock)
{
    const GPtrArray *targets = stock->target->steward->outflow->targets;
    g_autoptr(GArray) keys = holding_keys(stock->holding, 0, TENURE_STOCKED);

    for (guint i = 0; i < targets->len; i++) {
        g_autoptr(GArray) so_far = keys;

        keys = key_ranges_common(so_far, ((const struct target *)targets->pdata[i])->stock->done);
    }
    if (keys->len > 0)
        holding_mark(stock->holding, keys, TENURE_STOCKED);
}

static void round_done(void *context, int error)
{
    struct stock *stock = context;

    if (error) {
        fail_round(stock, "source", error);
        return;
    }
    key_sets_unite(stock->done, stock->round);
    stock->is_round_demanded = false;
    g_clear_pointer(&stock->failure, g_free);
    stock->pause = 0;
    end_round(stock);
    mark_what_all_have_done(stock);
    target_advance(stock->target);
}

static void recalled(void *context, int error)
{
    struct stock *stock = context;

    stock->recall = NULL;
    stock->phase = ROUND_DRAINING;
    if (error)
        fail_round(stock, "source", error);
    stock_wake(stock);
}

/* Of keys that were stocked before, the events have been heard as they came. */
static void recall_if_owed(struct stock *stock)
{
    g_autoptr(GArray) owed = keys_owed(stock, TENURE_SCANNED);

    if (stock->target->task->only != SCOPE_LIVE || owed->len == 0)
        return;
    stock->phase = ROUND_RECALLING;
    stock->recall = recall_start(stock->target, recalled, stock);
}

static void begin_round(struct stock *stock)
{
    g_autoptr(GArray) owed = stock->is_stale
                                 ? holding_keys(stock->holding, TENURE_SCANNED, TENURE_DORMANT)
                                 : keys_owed(stock, TENURE_SCANNED);
    int64_t now = loop_now();

    if (owed->len == 0 && !stock->is_stale) {
        g_clear_pointer(&stock->failure, g_free);
    } else if (now < stock->next_try) {
        timer_start(&stock->timer, stock->next_try - now);
    } else {
        stock->round = holding_track(stock->holding, owed);
        stock->unlisted = stock->target->task->deletes ? holding_track(stock->holding, owed)
                                                       : track_nothing(stock);
        stock->phase = ROUND_DRAINING;
        stock->head = stock->target->steward->catalog->totals.head;
        stock->is_round_demanded = stock->is_stale_demanded;
        stock->is_stale = stock->is_stale_demanded = false;
        recall_if_owed(stock);
    }
}

static void advance_round(struct stock *stock)
{
    if (stock->phase == ROUND_DRAINING && target_cursor(stock->target) >= stock->head)
        stock->phase = ROUND_LISTING;
    if (stock->phase != ROUND_LISTING || stock->asked)
        return;
    if (stock->unlisted->len > 0) {
        ask(stock, stock->unlisted, false);
    } else {
        stock->phase = ROUND_DELETING;
        surplus_delete(&stock->surplus, round_done, stock);
    }
}

static void pass_on_scans(struct stock *stock)
{
    const struct scanner *scanner = stock->target->steward->scanner;

    if (stock->target->peer || (scanner->periodic == stock->scans && !stock->is_scan_demanded))
        return;
    stock->scans = scanner->periodic;
    exchange_note(exchange_of(stock),
                  &(struct note){NOTE_WANT_SCAN, .number = stock->is_scan_demanded});
    stock->is_scan_demanded = false;
    barriers_wake(stock->target->steward->outflow);
}

static void advance(void *context)
{
    struct stock *stock = context;
    const struct steward *steward = stock->target->steward;
    g_autoptr(GArray) stocked = holding_keys(stock->holding, TENURE_STOCKED, TENURE_DORMANT);

    /* So that it owes nothing when another target has the marks taken off. */
    key_sets_unite(stock->done, stocked);
    key_sets_unite(stock->surveyed, stock->done);
    if (!target_is_open(stock->target) || steward->health.state != STORE_READY ||
        !steward_may_send(steward))
        return;
    tell_titles(stock);
    pass_on_scans(stock);
    survey(stock);
    if (!stock->round)
        begin_round(stock);
    if (stock->round)
        advance_round(stock);
}

void stock_wake(struct stock *stock)
{
    if (stock)
        timer_start(&stock->timer, GATHER_PAUSE);
}

static size_t bit_of(const char *key)
{
    return key_hash(key) % SEEN_BITS;
}

static void hear_key(struct stock *stock, const char *key)
{
    size_t bit = bit_of(key);

    if (!stock->asks_survey) {
        if (key_ranges_have(stock->asked, key))
            surplus_consider(&stock->surplus, key, stock->head);
        return;
    }
    if (!stock->seen)
        stock->seen = g_malloc0(SEEN_BITS / 8);
    stock->seen[bit / 8] |= 1U << bit % 8;
}

/* A survey that fails costs only needless pushes. */
static void hear_end(struct stock *stock, const struct note *note)
{
    if (stock->asks_survey)
        key_sets_unite(stock->surveyed, stock->asked);
    else if (note->outcome == OUTCOME_FAILED)
        fail_round(stock, "target", note->error);
    else
        key_sets_subtract(stock->unlisted, stock->asked);
    untrack(stock, &stock->asked);
    timer_start(&stock->timer, 0);
}

bool stock_hear(struct stock *stock, const struct note *note)
{
    if (!stock || (note->kind != NOTE_STOCK_STALE && !stock->asked))
        return false;
    if (note->kind == NOTE_IN_STOCK) {
        hear_key(stock, note->key);
    } else if (note->kind == NOTE_STOCK_ENDS) {
        hear_end(stock, note);
    } else if (stock->target->task->deletes) {
        stock->is_stale = true;
        stock->is_stale_demanded |= note->number != 0;
    }
    return true;
}

void stock_lose_lane(struct stock *stock)
{
    if (!stock)
        return;
    stock->titles_sum = 0;
    untrack(stock, &stock->asked);
    end_round(stock);
}

void stock_try_soon(struct stock *stock)
{
    if (!stock)
        return;
    g_clear_pointer(&stock->failure, g_free);
    stock->next_try = 0;
    stock_wake(stock);
}

void stock_rescan(struct stock *stock)
{
    if (stock && !stock->target->peer)
        stock->is_scan_demanded = true;
    stock_wake(stock);
}

bool stock_may_have(const struct stock *stock, const char *key, const struct record *record)
{
    if (!stock || (record->flags & RECORD_LIVE) || key_ranges_have(stock->done, key))
        return false;

    size_t bit = bit_of(key);

    return !key_ranges_have(stock->surveyed, key) ||
           (stock->seen && stock->seen[bit / 8] >> bit % 8 & 1);
}

bool stock_is_taken(const struct stock *stock)
{
    g_autoptr(GArray) owed = stock ? keys_owed(stock, TENURE_SCANNED) : NULL;

    return !stock || (owed->len == 0 && !stock->is_scan_demanded && !stock->is_stale_demanded &&
                      !stock->is_round_demanded);
}

const char *stock_failure(const struct stock *stock)
{
    return stock && !stock->round ? stock->failure : NULL;
}

struct stock *stock_new(struct target *target, bool is_new_route)
{
    struct steward *steward = target->steward;

    if (!steward->holding)
        return NULL;

    struct stock *stock = g_new(struct stock, 1);

    *stock = (struct stock){target, steward->holding, .scans = steward->scanner->periodic};
    stock->surveyed = track_nothing(stock);
    stock->done = track_nothing(stock);
    timer_init(&stock->timer, steward->loop, advance, stock);
    surplus_open(&stock->surplus, target);
    surplus_empty(&stock->surplus);
    if (is_new_route && target->task->only != SCOPE_LIVE)
        holding_unmark(stock->holding, TENURE_STOCKED);
    /* The home may be from a backup, and know nothing of keys that were sent since. */
    stock->is_stale = stock->is_stale_demanded = !is_new_route && target->task->deletes;
    return stock;
}

void stock_free(struct stock *stock)
{
    if (!stock)
        return;
    stock_lose_lane(stock);
    timer_stop(&stock->timer);
    untrack(stock, &stock->done);
    untrack(stock, &stock->surveyed);
    g_free(stock->failure);
    g_free(stock->seen);
    g_free(stock);
}
