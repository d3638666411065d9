#include "controlplane/steward/losses.h"

#include "controlplane/base/log.h"
#include "controlplane/steward/loss_count.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/target.h"

enum {
    SLICE = 4096
};

/* They lie in the oplog from the totals' `first_loss` to `last`. */
struct losses {
    struct steward *steward;
    uint64_t last;
    uint64_t held_to;     /* by a verdict, these wait for the operator */
    uint64_t released_to; /* or these go ahead; 0 once they have */
    struct timer timer;
    struct shortfall stock; /* the largest that a target has shown */

    uint64_t ticket;
    struct loss_count *count;
};

struct slice {
    uint64_t next;
    uint64_t last;
    size_t steps;
    GPtrArray *keys;
};

static uint64_t first_of(const struct losses *losses)
{
    return losses->steward->catalog->totals.first_loss;
}

static void set_first(struct losses *losses, uint64_t number)
{
    losses->steward->catalog->totals.first_loss = number;
    losses->steward->catalog->totals_changed = true;
}

static void close_all(struct losses *losses)
{
    set_first(losses, 0);
    losses->last = losses->held_to = losses->released_to = 0;
    losses->stock = (struct shortfall){0};
    barriers_wake(losses->steward->outflow);
}

void losses_note(struct losses *losses, uint64_t number)
{
    if (!losses)
        return;
    losses->last = MAX(losses->last, number);
    /* A new task can come upon old ones, which no verdict so far was about. */
    if (first_of(losses) == 0 || number < first_of(losses)) {
        set_first(losses, number);
        losses->held_to = losses->released_to = 0;
    }
}

bool losses_are_pending(const struct losses *losses)
{
    return losses && losses->last > losses->held_to;
}

bool losses_are_undecided(const struct losses *losses)
{
    return losses_are_pending(losses) && losses->held_to == 0;
}

void losses_note_stock(struct losses *losses, uint64_t gone, uint64_t named)
{
    if (gone > losses->stock.gone)
        losses->stock = (struct shortfall){gone, named};
}

static bool gather_held(void *context, const char *key, const struct record *record)
{
    struct slice *slice = context;

    if (record->number > slice->last)
        return false;
    if (slice->steps++ == SLICE) {
        slice->next = record->number;
        return false;
    }
    if (record->flags & RECORD_HELD)
        g_ptr_array_add(slice->keys, g_strdup(key));
    return true;
}

/* The lanes have passed it, so it gets a new place in the oplog. */
static void release(struct catalog *catalog, const char *key)
{
    struct record known = catalog_get(catalog, key);
    struct record released = known;

    released.flags &= ~(unsigned)RECORD_HELD;
    catalog_log(catalog, key, &known, &released, NULL);
}

static void release_slice(void *context)
{
    struct losses *losses = context;
    struct steward *steward = losses->steward;
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct slice slice = {losses->released_to + 1, losses->released_to, .keys = keys};

    if (losses->released_to == 0)
        return;
    catalog_visit_oplog(steward->catalog, first_of(losses), gather_held, &slice);
    for (guint i = 0; i < keys->len; i++)
        release(steward->catalog, keys->pdata[i]);
    set_first(losses, slice.next);
    steward_sync_oplog(steward);
    if (slice.next <= losses->released_to) {
        timer_start(&losses->timer, 0);
        return;
    }
    losses->released_to = 0;
    if (slice.next > losses->last)
        close_all(losses);
}

void losses_judge(struct losses *losses, uint64_t up_to, bool are_held)
{
    up_to = MIN(up_to, losses->last);
    if (up_to == 0 || up_to < first_of(losses))
        return;
    if (!are_held) {
        losses->released_to = up_to;
        losses->stock = (struct shortfall){0};
        timer_start(&losses->timer, 0);
        return;
    }
    if (losses->held_to == 0)
        log_warning("store %s: most of it is gone, so its deletes are held", losses->steward->name);
    losses->held_to = up_to;
    barriers_wake(losses->steward->outflow);
}

/* What no task would send waits for a task that would. */
static bool has_unconfirmed(const struct losses *losses, uint64_t up_to, bool only_carried)
{
    const GPtrArray *targets = losses->steward->outflow->targets;
    bool any_deletes = false;

    for (guint i = 0; i < targets->len; i++) {
        const struct target *target = targets->pdata[i];
        bool may_carry = target->held.count > 0 || target_cursor(target) < up_to;

        if (!target->task->deletes)
            continue;
        any_deletes = true;
        if (target->bounds.confirmed < up_to && (may_carry || !only_carried))
            return true;
    }
    return !any_deletes;
}

static void follow_ticket(struct losses *losses, uint64_t ticket)
{
    if (ticket != losses->ticket || (losses->count && loss_count_has_failed(losses->count)))
        g_clear_pointer(&losses->count, loss_count_free);
    losses->ticket = ticket;
    if (ticket != 0 && !losses->count && losses->released_to == 0)
        losses->count = loss_count_start(losses->steward, first_of(losses));
}

struct deletes_review losses_review(struct losses *losses, uint64_t ticket)
{
    if (losses->last != 0 && !has_unconfirmed(losses, losses->last, !losses_are_pending(losses)))
        close_all(losses);
    follow_ticket(losses, ticket);

    struct deletes_review review = {
        .unjudged_to = losses->last > MAX(losses->held_to, losses->released_to) ? losses->last : 0,
        .are_held = losses->held_to != 0 && has_unconfirmed(losses, losses->held_to, true),
        .loss.of_target = losses->stock,
    };

    review.is_counted = losses->count && loss_count_result(losses->count, &review.loss.of_source);
    return review;
}

struct losses *losses_new(struct steward *steward)
{
    struct losses *losses = g_new(struct losses, 1);
    const struct catalog_totals *totals = &steward->catalog->totals;

    *losses = (struct losses){steward, .last = totals->first_loss != 0 ? totals->head : 0};
    timer_init(&losses->timer, steward->loop, release_slice, losses);
    return losses;
}

void losses_free(struct losses *losses)
{
    timer_stop(&losses->timer);
    g_clear_pointer(&losses->count, loss_count_free);
    g_free(losses);
}
