#include "controlplane/base/units.h"
#include "controlplane/volume/mirror/verification.h"

#include <errno.h>

struct order;

/* Runs in every turn until it sets the next step or ends the order. */
typedef void step_fn(struct mirror *mirror, struct order *order);

struct order {
    step_fn *step; /* NULL once it has ended */
    bool has_begun;
    bool insists; /* --force or --discard */
    uint64_t size;
    uint64_t newest_count; /* when a promotion began */
    uint64_t state_change;
    char *failure;
    mirror_done_fn *done;
    void *context;
};

static void free_order(void *data)
{
    struct order *order = data;

    g_free(order->failure);
    g_free(order);
}

void orders_destroy(struct orders *orders)
{
    g_queue_clear_full(&orders->queue, free_order);
}

static void give(struct mirror *mirror, struct order order)
{
    g_queue_push_tail(&mirror->orders.queue, g_memdup2(&order, sizeof(order)));
}

static G_GNUC_PRINTF(2, 3) void fail(struct order *order, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    order->failure = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    order->step = NULL;
}

static void await_state(struct mirror *mirror, struct order *order)
{
    if (durable_is_stored(mirror, order->state_change))
        order->step = NULL;
}

static void end_when_stored(struct mirror *mirror, struct order *order)
{
    order->state_change = mirror->durable.changes;
    order->step = await_state;
}

static void grow_image(struct mirror *mirror, struct order *order)
{
    int error = durable_grow(mirror, order->size);

    if (error == -EINPROGRESS)
        return;
    if (error) {
        fail(order, "%s cannot grow from %s to %s: %s", mirror->host.name,
             units_size((double)mirror->state.size).text, units_size((double)order->size).text,
             error == -EOPNOTSUPP ? "its device is too small; enlarge that first"
                                  : g_strerror(-error));
        return;
    }
    copy_enlarge(mirror, order->size);
    end_when_stored(mirror, order);
}

static void begin_growth(struct mirror *mirror, struct order *order)
{
    const char *name = mirror->host.name;

    if (order->size == mirror->state.size)
        end_when_stored(mirror, order);
    else if (copy_hindrance(mirror))
        fail(order, "%s", copy_hindrance(mirror));
    else if (!mirror->state.is_primary)
        fail(order, "%s is a replica; grow its primary, and it follows", name);
    else if (order->size < mirror->state.size)
        fail(order, "%s has %" PRIu64 " bytes, and a volume cannot shrink", name,
             mirror->state.size);
    else if (order->size % VOLUME_SECTOR != 0 || order->size > SEQUENCE_MAX)
        fail(order, "a volume's size is a multiple of %d bytes", VOLUME_SECTOR);
    else
        order->step = grow_image;
}

void mirror_grow(struct mirror *mirror, uint64_t size, mirror_done_fn *done, void *context)
{
    give(mirror,
         (struct order){.step = begin_growth, .size = size, .done = done, .context = context});
}

static void become_primary(struct mirror *mirror, struct order *order)
{
    struct copy_state *state = &mirror->state;

    if (!durable_come_to_rest(mirror))
        return;
    if (state->newest_count > order->newest_count && !order->insists) {
        mirror->is_withdrawn = false;
        fail(order, "another copy was promoted meanwhile; leave %s a replica, or use --force",
             mirror->host.name);
        return;
    }

    uint64_t count = MAX(epochs_last(&state->epochs).count, state->newest_count) + 1;
    uint64_t highest = mirror->disk->calls->highest_sequence(mirror->disk);

    copy_begin_epoch(mirror, count, state->watermark, DISK_NONE);
    /* It answers for what its predecessors flushed. */
    state->flushed = mirror->clients.flushed = state->watermark;
    state->flushed_run = mirror->clients.flushed_run = epochs_last(&state->epochs).run;
    state->holder_count = 0;
    state->watermark = MAX(state->watermark, highest);
    mirror->sequence = mirror->durable.now.applied = state->watermark;
    state->is_primary = true;
    state->is_open = state->is_fenced = state->is_blocked = state->may_promote = false;
    copy_tell(mirror, false, "promoted: epoch %" PRIu64 " begins after write %" PRIu64, count,
              state->flushed);
    end_when_stored(mirror, order);
}

static void begin_promotion(struct mirror *mirror, struct order *order)
{
    const struct copy_state *state = &mirror->state;
    const char *name = mirror->host.name;

    if (state->is_primary && !state->is_fenced) {
        end_when_stored(mirror, order);
    } else if (state->volume == 0) {
        fail(order, "%s is inconsistent: no primary has reached it yet; promote another copy",
             name);
    } else if (!state->is_consistent) {
        fail(order,
             "%s is inconsistent: its recovery has not ended, and not even --force promotes "
             "it; let its primary finish, or promote another copy",
             name);
    } else if (!state->may_promote && !order->insists) {
        fail(order,
             "%s may lack writes: it was not connected and drained when a primary was "
             "demoted; demote the primary first, or promote with --force",
             name);
    } else {
        mirror->is_withdrawn = true;
        follower_drop(mirror, LINE_OUTAGE, "the replica is being promoted");
        order->newest_count = state->newest_count;
        order->step = become_primary;
    }
}

void mirror_promote(struct mirror *mirror, bool force, mirror_done_fn *done, void *context)
{
    give(mirror, (struct order){
                     .step = begin_promotion, .insists = force, .done = done, .context = context});
}

static void await_handover(struct mirror *mirror, struct order *order)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        const struct mirror_target *target = mirror->targets[i];

        if (target->phase >= PHASE_FINISHING && target->heard.settled < target->sent.settled)
            return;
    }
    targets_drop_all(mirror, LINE_OUTAGE, "the primary has been demoted");
    order->step = NULL;
}

/* Only a copy that can never serve again may tell others that they have everything. */
static void hand_over(struct mirror *mirror, struct order *order)
{
    if (!durable_is_stored(mirror, order->state_change))
        return;
    for (unsigned i = 0; i < mirror->target_count; i++)
        if (mirror->targets[i]->phase >= PHASE_FINISHING)
            target_settle(mirror->targets[i], SETTLE_HANDED_OVER);
    order->step = await_handover;
}

static bool refuses_as_blocked(struct mirror *mirror, struct order *order)
{
    if (!mirror->state.is_blocked || order->insists)
        return false;
    fail(order, "%s", copy_hindrance(mirror));
    return true;
}

static void give_up_flushes(struct mirror *mirror)
{
    mirror->state.flushed = 0;
    mirror->state.is_blocked = false;
    follower_note_refusal(mirror, NULL);
    durable_change_state(mirror);
}

static void become_replica(struct mirror *mirror, struct order *order)
{
    struct copy_state *state = &mirror->state;

    if (!clients_are_answered(mirror) || !durable_come_to_rest(mirror) ||
        refuses_as_blocked(mirror, order))
        return;
    clients_count_flushes_exactly(mirror);
    if (order->insists)
        give_up_flushes(mirror);
    state->is_primary = state->is_open = state->is_fenced = false;
    order->state_change = durable_change_state(mirror);
    order->step = hand_over;
    copy_tell(mirror, false, "demoted after write %" PRIu64, state->watermark);
}

static void begin_demotion(struct mirror *mirror, struct order *order)
{
    if (refuses_as_blocked(mirror, order))
        return;
    if (!mirror->state.is_primary) {
        if (order->insists && mirror->state.volume != 0)
            give_up_flushes(mirror);
        end_when_stored(mirror, order);
        return;
    }
    mirror->is_withdrawn = true;
    for (unsigned i = 0; i < mirror->target_count; i++) {
        struct mirror_target *target = mirror->targets[i];

        if (target->phase < PHASE_FINISHING)
            target_drop(target, LINE_OUTAGE, "the primary is being demoted");
        else
            verification_abandon(target, "the primary is being demoted");
    }
    order->step = become_replica;
}

void mirror_demote(struct mirror *mirror, bool discard, mirror_done_fn *done, void *context)
{
    give(mirror, (struct order){
                     .step = begin_demotion, .insists = discard, .done = done, .context = context});
}

static void run(struct mirror *mirror, struct order *order)
{
    if (mirror->error || (mirror->is_closing && !order->has_begun))
        fail(order, "%s", mirror->error ? mirror->failure : "the volume was closed; try again");
    for (step_fn *last = NULL; mirror->has_started && order->step && order->step != last;) {
        last = order->step;
        order->has_begun = true;
        order->step(mirror, order);
        mirror->is_stirred |= order->step != last;
    }
}

void orders_advance(struct mirror *mirror)
{
    struct order *order;

    while ((order = g_queue_peek_head(&mirror->orders.queue))) {
        run(mirror, order);
        if (order->step)
            return;
        g_queue_pop_head(&mirror->orders.queue);
        order->done(order->context, order->failure);
        free_order(order);
    }
}

void mirror_close(struct mirror *mirror, mirror_done_fn *done, void *context)
{
    mirror->is_closing = true;
    mirror->orders.closed = done;
    mirror->orders.closed_context = context;
}

bool orders_have_closed(struct mirror *mirror)
{
    if (!mirror->orders.closed || mirror->orders.queue.length > 0)
        return false;
    if (mirror->error)
        return mirror->operations_out == 0;
    if (!mirror->has_started || !durable_come_to_rest(mirror))
        return false;
    if (!mirror->state.is_open)
        return true;
    clients_count_flushes_exactly(mirror);
    mirror->state.is_open = false;
    durable_change_state(mirror);
    return false;
}
