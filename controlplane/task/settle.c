#include "controlplane/task/settle.h"

#include "controlplane/replica/mend.h"
#include "controlplane/steward/events.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/parcel.h"

#include <errno.h>

enum {
    /* After this many small files in a row that the slave had, content is no longer pushed. */
    NEEDLESS_PUSHES_MAX = 32,
    /* After this many in a row that it lacked, it is no longer thought to have the rest. */
    UNLIKELY_LANDINGS_MAX = 32,
};

static struct record current_record(const struct flight *flight)
{
    return catalog_get(flight->lane->steward->catalog, flight->key);
}

bool settle_is_current(const struct flight *flight)
{
    return current_record(flight).number == flight->record.number;
}

/*
 * A user of the target, or of another of its masters, has got in the way. What is in the key's path
 * there may be about to go, or on its way here to displace the directory.
 */
static bool has_met_user(int error)
{
    return error == -ESTALE || error == -ENOTDIR || error == -ELOOP;
}

/* What keeps a directory from going may be on its way out too. */
static bool waits_for_contents(const struct note *answer)
{
    return answer->outcome == OUTCOME_NOT_EMPTY;
}

static bool will_pass(const struct flight *flight, const struct note *answer)
{
    return flight->error == -ESTALE || flight->error == -STORE_EUNREACHABLE ||
           answer->error == -STORE_EUNREACHABLE || answer->error == -STORE_ELEASE ||
           waits_for_contents(answer);
}

static char *explain(const struct flight *flight, const struct note *answer)
{
    if (flight->error)
        return g_strconcat("at the source: ", store_strerror(flight->error), NULL);
    if (waits_for_contents(answer))
        return g_strdup("at the target: it waits for what is in it to go");
    return g_strconcat("at the target: ", answer->error ? store_strerror(answer->error) : "", NULL);
}

/* A flight that is no longer current needs no parking: its successor is in the oplog. */
static void fail(struct flight *flight, const struct note *answer)
{
    struct target *target = flight->lane->target;
    uint64_t current = current_record(flight).number;

    if (current == flight->record.number) {
        bool needs_mending = !target->steward->mints && store_error_is_change(flight->error);
        bool is_passing = will_pass(flight, answer);
        g_autofree char *reason = explain(flight, answer);

        target->retry.upsets +=
            is_passing || needs_mending || !flight->is_retry || has_met_user(answer->error);
        retry_park(target, flight->key, &flight->record, reason,
                   is_passing || flight->record.item.type == ITEM_ABSENT);
        if (needs_mending)
            mend_found_foreign(target->steward, flight->key, false);
    } else {
        target->retry.upsets += flight->is_retry;
        barriers_follow(target, flight->record.number, current);
    }
    flight->lane->has_settled = true;
    flight_abandon(flight);
}

void settle_failed(struct flight *flight)
{
    fail(flight, &(struct note){NOTE_ACKNOWLEDGE, .outcome = OUTCOME_WITHDRAWN});
}

static void learn_whether_to_push(struct lane *lane, enum outcome outcome)
{
    lane->unlikely_landings = outcome == OUTCOME_LANDED ? lane->unlikely_landings + 1 : 0;
    if (lane->unlikely_landings >= UNLIKELY_LANDINGS_MAX)
        lane->likely_there_to = 0;
    lane->needless_pushes = outcome == OUTCOME_LANDED ? 0 : lane->needless_pushes + 1;
    if (lane->needless_pushes < NEEDLESS_PUSHES_MAX)
        lane->push = PUSH_CONTENT;
    else
        lane->push = outcome == OUTCOME_ADOPTED ? PUSH_SUM : PUSH_NOTHING;
}

/*
 * A key that landed late is logged again. The cursor passed its old place without it, so a target
 * that is restored to that time would never be offered it.
 */
static void unpark(const struct flight *flight, bool landed)
{
    struct target *target = flight->lane->target;

    if (!key_set_has(&target->parked, flight->key))
        return;

    struct record current = current_record(flight);
    struct record again = current;

    if (current.number != flight->record.number) {
        target->retry.upsets++;
        return;
    }
    retry_unpark(target, flight->key);
    /* Under a new number, a delete that was confirmed would be held again. */
    if (flight->is_retry && landed && !(current.flags & RECORD_HELD)) {
        catalog_log(target->steward->catalog, flight->key, &current, &again, NULL);
        steward_sync_oplog(target->steward);
    }
}

void settle(struct flight *flight, const struct note *acknowledgement)
{
    struct lane *lane = flight->lane;
    struct target *target = lane->target;
    enum outcome outcome = acknowledgement->outcome;
    uint64_t bytes = item_bytes(&flight->record.item);

    if (outcome == OUTCOME_FAILED || outcome == OUTCOME_WITHDRAWN ||
        (waits_for_contents(acknowledgement) && !flight->is_final)) {
        fail(flight, acknowledgement);
        return;
    }
    if (outcome == OUTCOME_NEWER_AND_DIFFERENT && settle_is_current(flight)) {
        key_set_add(&target->superseded,
                    &(struct key_set_member){flight->key, loop_wall_clock_seconds(), bytes,
                                             "the target holds a newer version"});
    } else {
        key_set_remove(&target->superseded, flight->key);
    }
    if (bytes > 0 && !flight->is_withheld && parcel_pushes(&flight->record))
        learn_whether_to_push(lane, outcome);
    if (outcome == OUTCOME_LANDED || outcome == OUTCOME_ADOPTED) {
        event_emit(lane->steward, &(struct event_fields){"sent", flight->key, target->task->name,
                                                         .target = target->name});
    }
    unpark(flight, outcome <= OUTCOME_DUPLICATE);
    target->done_keys += key_tally(flight->key);
    if (outcome == OUTCOME_LANDED)
        lane->flights.saved_bytes += flight->base.kept;
    lane->open_pause = 0;
    lane->has_settled = true;
    flight_sent_to(flight, bytes);
    flight_free(flight);
}
