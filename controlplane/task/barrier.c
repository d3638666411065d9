#include "controlplane/task/barrier.h"

#include "controlplane/feed/follower.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/losses.h"
#include "controlplane/task/cascade_probe.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/trouble.h"

/* How long keys are tried without progress, if the cause is one that passes; and how often. */
#define CHANGE_PATIENCE SECONDS(5)
#define CHANGE_PAUSE MILLISECONDS(100)

enum {
    RESCANS_MAX = 2
};

enum barrier_phase {
    BARRIER_CHECKING,
    BARRIER_FLUSHING,
    BARRIER_SCANNING,
    BARRIER_SENDING,
};

enum goal_phase {
    GOAL_DRAINING,
    GOAL_RETRYING,
    GOAL_CONFIRMING,
    GOAL_BEYOND, /* the target has it all, and waits for its own tasks */
};

/* What one target has yet to do for a wait. */
struct goal {
    struct target *target;
    enum goal_phase phase;
    uint64_t number;
    uint64_t ticket;
    uint64_t confirmations[LANES];
    uint64_t exchanges; /* the sum of their tags, which only grow */
    uint64_t refusals;
    uint64_t vanished;
    uint64_t parked_before_try;
    uint64_t parked_before_confirming;
    uint64_t upsets_before_try;
    int64_t patient_since;
    int64_t next_try;
    struct probe *probe; /* GOAL_BEYOND */
};

struct barrier {
    struct outflow *outflow;
    struct barrier_order order;
    enum barrier_phase phase;
    uint64_t ticket;
    unsigned rescans;
    GArray *keys;
    GArray *goals;
    struct findings findings;
};

static struct goal *goal_at(const struct barrier *barrier, guint index)
{
    return &g_array_index(barrier->goals, struct goal, index);
}

static void add_failure(struct barrier *barrier, const struct target *target, const char *reason)
{
    findings_note(&barrier->findings, "task %s to %s: %s", target->task->name, target->name,
                  reason);
}

static void clear_goal(void *data)
{
    g_clear_pointer(&((struct goal *)data)->probe, probe_free);
}

static void drain_to_head(struct goal *goal)
{
    goal->phase = GOAL_DRAINING;
    goal->number = goal->target->steward->catalog->totals.head;
}

static bool is_being_mended(const struct steward *steward)
{
    return steward->inflow && steward->inflow->mending.wanted.count > 0 &&
           !inflow_is_idle(steward->inflow);
}

static bool may_settle(const struct goal *goal)
{
    return goal->target->retry.upsets != goal->upsets_before_try &&
           loop_now() - goal->patient_since < CHANGE_PATIENCE;
}

/* Another try is worth it while tries help, and for a while if the cause is one that passes. */
static void after_draining(struct goal *goal)
{
    struct target *target = goal->target;
    int64_t now = loop_now();
    bool helped = target->parked.count < goal->parked_before_try;

    if (helped || is_being_mended(target->steward))
        goal->patient_since = now;
    if (target->parked.count > 0 && !helped && target->retry.running) {
        goal->phase = GOAL_RETRYING;
        goal->ticket = target->retry.passes.begun;
    } else if (target->parked.count == 0 || (!helped && !may_settle(goal))) {
        goal->phase = GOAL_CONFIRMING;
        goal->parked_before_confirming = target->parked.count;
        for (size_t kind = 0; kind < LANES; kind++)
            goal->confirmations[kind] = lane_confirm(&target->lanes[kind]);
    } else if (!helped && now < goal->next_try) {
        timer_start(&target->steward->outflow->barrier_timer, goal->next_try - now);
    } else {
        goal->phase = GOAL_RETRYING;
        goal->upsets_before_try = target->retry.upsets;
        goal->ticket = retry_request(target);
        goal->parked_before_try = target->parked.count;
        goal->next_try = now + CHANGE_PAUSE;
    }
}

/* What vanished before it was read may have been renamed, and is then due under its new name. */
static bool look_for_vanished(struct barrier *barrier, struct goal *goal)
{
    struct follower *follower = goal->target->steward->follower;

    if (!follower || goal->vanished == goal->target->retry.vanished ||
        barrier->rescans == RESCANS_MAX)
        return false;
    barrier->rescans++;
    barrier->phase = BARRIER_FLUSHING;
    barrier->ticket = follower_flush(follower);
    for (guint i = 0; i < barrier->goals->len; i++) {
        goal_at(barrier, i)->vanished = goal_at(barrier, i)->target->retry.vanished;
        goal_at(barrier, i)->exchanges = 0;
    }
    return true;
}

static bool is_confirmed(const struct goal *goal)
{
    for (size_t kind = 0; kind < LANES; kind++) {
        if (!rounds_served(&goal->target->lanes[kind].confirmations, goal->confirmations[kind]))
            return false;
    }
    return true;
}

/* This and the next two return whether the goal is met, or has failed. */
static bool after_confirming(struct barrier *barrier, struct goal *goal)
{
    struct target *target = goal->target;

    /* Before it confirms, a replica asks for what it needs mended. */
    bool has_moved = target->parked.count != goal->parked_before_confirming || may_settle(goal);

    if ((target->parked.count > 0 && has_moved) || target_cursor(target) < goal->number) {
        goal->phase = GOAL_DRAINING;
        goal->parked_before_try = UINT64_MAX;
        barriers_wake(barrier->outflow);
        return false;
    }
    if (trouble_count(target) > 0) {
        g_autofree char *trouble = trouble_describe(target);

        add_failure(barrier, target, trouble);
        return true;
    }
    if (barrier->order.round == 0)
        return true;
    goal->phase = GOAL_BEYOND;
    goal->probe = probe_open(target, barrier->order.round);
    return false;
}

static bool advance_beyond(struct barrier *barrier, struct goal *goal)
{
    if (goal->probe->state == PROBE_ANSWERED) {
        findings_merge(&barrier->findings, &goal->probe->findings, goal->target->peer);
        return true;
    }
    /* The target may come back with less than it had, so it all begins again. */
    if (goal->probe->state == PROBE_LOST) {
        clear_goal(goal);
        barrier->findings.broken = true;
        goal->exchanges = 0;
        timer_start(&barrier->outflow->barrier_timer, CHANGE_PAUSE);
    }
    return false;
}

static bool advance_goal(struct barrier *barrier, struct goal *goal)
{
    struct target *target = goal->target;

    uint64_t exchanges =
        target->lanes[LANE_HISTORY].exchange.tag + target->lanes[LANE_LIVE].exchange.tag;

    if (target->task->is_held_by_operator) {
        add_failure(barrier, target, "the task is paused; run `spate task resume`");
        return true;
    }
    if (target->refused && target->refusals > goal->refusals) {
        add_failure(barrier, target, target->reason);
        return true;
    }
    if (goal->probe)
        return advance_beyond(barrier, goal);
    if (!target_is_open(target) || !steward_may_send(target->steward))
        return false;
    /* What it finds is minted, so all the rest comes after. */
    if (!stock_is_taken(target->stock)) {
        goal->exchanges = 0;
        if (stock_failure(target->stock))
            add_failure(barrier, target, stock_failure(target->stock));
        return stock_failure(target->stock) != NULL;
    }
    /* The same goes for deletes that the site lets go ahead. */
    if (target->task->deletes && losses_are_pending(target->steward->losses)) {
        goal->exchanges = 0;
        return false;
    }
    /* A new exchange may have begun further back. */
    if (goal->exchanges != exchanges) {
        goal->exchanges = exchanges;
        goal->parked_before_try = UINT64_MAX;
        drain_to_head(goal);
    }
    if (goal->phase == GOAL_RETRYING && rounds_served(&target->retry.passes, goal->ticket))
        drain_to_head(goal);
    if (goal->phase == GOAL_DRAINING && target_cursor(target) >= goal->number) {
        if (!look_for_vanished(barrier, goal))
            after_draining(goal);
        return false;
    }
    return goal->phase == GOAL_CONFIRMING && is_confirmed(goal) && after_confirming(barrier, goal);
}

static void fail_all(struct barrier *barrier, const char *reason)
{
    findings_note(&barrier->findings, "store %s: %s", barrier->outflow->steward->name, reason);
    g_array_set_size(barrier->goals, 0);
}

/* With the next check, which comes by itself. */
static void begin_again(struct barrier *barrier)
{
    barrier->phase = BARRIER_CHECKING;
    barrier->ticket = rounds_ticket(&barrier->outflow->steward->health.checks);
    for (guint i = 0; i < barrier->goals->len; i++) {
        clear_goal(goal_at(barrier, i));
        goal_at(barrier, i)->exchanges = 0;
    }
}

static void advance_phase(struct barrier *barrier)
{
    struct steward *steward = barrier->outflow->steward;

    if (barrier->phase == BARRIER_CHECKING) {
        if (!rounds_served(&steward->health.checks, barrier->ticket) ||
            !holding_is_settled(steward->holding))
            return;
        barrier->phase =
            steward->follower && barrier->order.looks ? BARRIER_FLUSHING : BARRIER_SENDING;
        if (barrier->phase == BARRIER_FLUSHING)
            barrier->ticket = follower_flush(steward->follower);
    }
    if (steward->health.state == STORE_MISSING && steward->health.is_outage) {
        begin_again(barrier);
        return;
    }
    if (steward->health.state == STORE_MISSING) {
        fail_all(barrier, steward->health.reason);
        return;
    }
    if (barrier->phase == BARRIER_FLUSHING &&
        follower_has_flushed(steward->follower, barrier->ticket)) {
        barrier->phase = BARRIER_SCANNING;
        barrier->ticket = follower_await_scan_within(steward->follower, barrier->keys);
    }
    if (barrier->phase == BARRIER_SCANNING &&
        rounds_served(&steward->scanner->scans, barrier->ticket))
        barrier->phase = BARRIER_SENDING;
}

static void advance(struct barrier *barrier)
{
    const char *catalog_failure = database_failure(barrier->outflow->steward->host.database);

    /* The engine is about to stop the steward, which ends the wait with the cause. */
    if (catalog_failure || barrier->goals->len == 0)
        return;
    advance_phase(barrier);
    for (guint i = 0; barrier->phase == BARRIER_SENDING && i < barrier->goals->len;) {
        if (advance_goal(barrier, goal_at(barrier, i)))
            g_array_remove_index(barrier->goals, i);
        else
            i++;
    }
}

static void end(struct barrier *barrier, const struct findings *findings)
{
    g_queue_remove(&barrier->outflow->barriers, barrier);
    g_array_unref(barrier->goals);
    g_array_unref(barrier->keys);
    barrier->order.ended(barrier->order.context, barrier->order.wait, findings);
    findings_clear(&barrier->findings);
    g_free(barrier);
}

void barrier_abandon(struct barrier *barrier)
{
    end(barrier, NULL);
}

void barriers_advance(void *context)
{
    struct outflow *outflow = context;
    GList *next;

    for (GList *link = outflow->barriers.head; link; link = next) {
        struct barrier *barrier = link->data;

        next = link->next;
        advance(barrier);
        if (barrier->goals->len == 0)
            end(barrier, &barrier->findings);
    }
}

void barriers_wake(struct outflow *outflow)
{
    if (outflow->barriers.length > 0)
        timer_start(&outflow->barrier_timer, 0);
}

struct barrier *barrier_start(struct outflow *outflow, const struct barrier_order *order)
{
    struct barrier *barrier = g_new0(struct barrier, 1);

    barrier->outflow = outflow;
    barrier->order = *order;
    barrier->order.task = NULL;
    barrier->order.keys = NULL;
    barrier->keys = order->keys ? key_ranges_copy(order->keys) : key_ranges_all();
    barrier->ticket = health_check(outflow->steward);
    barrier->goals = g_array_new(false, false, sizeof(struct goal));
    g_array_set_clear_func(barrier->goals, clear_goal);
    findings_init(&barrier->findings);
    for (guint i = 0; i < outflow->targets->len; i++) {
        struct target *target = outflow->targets->pdata[i];
        struct goal goal = {
            .target = target, .refusals = target->refusals, .vanished = target->retry.vanished};

        if (order->task && strcmp(order->task, target->task->name) != 0)
            continue;
        /* Only a refusal that comes after now counts. */
        if (target->refused)
            target_reopen(target);
        target_open_soon(target);
        stock_try_soon(target->stock);
        g_array_append_val(barrier->goals, goal);
    }
    g_queue_push_tail(&outflow->barriers, barrier);
    barriers_wake(outflow);
    return barrier;
}

void barrier_tell_host(void *context, uint64_t wait, const struct findings *findings)
{
    const struct steward_host *host = &((const struct steward *)context)->host;
    g_autofree char *failure = findings ? findings_describe(findings) : NULL;

    if (findings)
        host->wait_ended(host->context, wait, failure);
}

void barrier_begin(struct outflow *outflow, uint64_t wait, const char *task, const GArray *keys)
{
    barrier_start(outflow,
                  &(struct barrier_order){wait, task, .looks = true, .ended = barrier_tell_host,
                                          .context = outflow->steward, .keys = keys});
}

void barrier_cancel(struct outflow *outflow, uint64_t wait)
{
    for (GList *link = outflow->barriers.head; link; link = link->next) {
        struct barrier *barrier = link->data;

        if (barrier->order.wait == wait) {
            barrier_abandon(barrier);
            return;
        }
    }
}

void barriers_follow(const struct target *target, uint64_t from, uint64_t to)
{
    for (GList *link = target->steward->outflow->barriers.head; link; link = link->next) {
        const struct barrier *barrier = link->data;

        for (guint i = 0; i < barrier->goals->len; i++) {
            struct goal *goal = goal_at(barrier, i);

            if (goal->target == target && from <= goal->number)
                goal->number = MAX(goal->number, to);
        }
    }
}

void barriers_lose_target(struct outflow *outflow, const struct target *target, const char *reason)
{
    for (GList *link = outflow->barriers.head; link; link = link->next) {
        struct barrier *barrier = link->data;

        for (guint i = 0; i < barrier->goals->len; i++) {
            if (goal_at(barrier, i)->target != target)
                continue;
            add_failure(barrier, target, reason);
            g_array_remove_index(barrier->goals, i);
            break;
        }
    }
    barriers_wake(outflow);
}

void barrier_find_lag(const struct barrier *barrier, struct findings *lag)
{
    findings_merge(lag, &barrier->findings, NULL);
    for (guint i = 0; i < barrier->goals->len; i++) {
        const struct goal *goal = goal_at(barrier, i);

        if (goal->probe)
            findings_merge(lag, &goal->probe->findings, goal->target->peer);
        else
            findings_note_lag(lag, goal->target);
    }
}

void barriers_find_lag_beyond(const struct target *target, struct findings *lag)
{
    for (const GList *link = target->steward->outflow->barriers.head; link; link = link->next) {
        const struct barrier *barrier = link->data;

        for (guint i = 0; i < barrier->goals->len && findings_are_blank(lag); i++) {
            const struct goal *goal = goal_at(barrier, i);

            if (goal->target == target && goal->probe)
                findings_merge(lag, &goal->probe->findings, target->peer);
        }
    }
}

bool barriers_began_round(const struct outflow *outflow, uint64_t round)
{
    for (const GList *link = outflow->barriers.head; link; link = link->next) {
        const struct barrier *barrier = link->data;

        if (barrier->order.round == round && barrier->order.wait != 0)
            return true;
    }
    return false;
}
