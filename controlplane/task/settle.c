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

static const char NOT_EMPTY_YET[] = "it waits for what is in it to go";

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
static bool has_met_user(const char *target_says)
{
    return g_strcmp0(target_says, store_strerror(ESTALE)) == 0 ||
           g_strcmp0(target_says, store_strerror(ENOTDIR)) == 0 ||
           g_strcmp0(target_says, store_strerror(ELOOP)) == 0;
}

static bool has_met_outage(const struct flight *flight, const char *target_says)
{
    return flight->error == -STORE_EUNREACHABLE ||
           g_strcmp0(target_says, store_strerror(STORE_EUNREACHABLE)) == 0;
}

/* A flight that is no longer current needs no parking: its successor is in the oplog. */
void settle_failed(struct flight *flight, const char *target_says)
{
    struct target *target = flight->lane->target;
    uint64_t current = current_record(flight).number;
    g_autofree char *reason =
        flight->error ? g_strconcat("at the source: ", store_strerror(flight->error), NULL)
                      : g_strconcat("at the target: ", target_says, NULL);

    if (current == flight->record.number) {
        bool needs_mending = !target->steward->mints && store_error_is_change(flight->error);
        bool is_passing = flight->error == -ESTALE || has_met_outage(flight, target_says) ||
                          target_says == NOT_EMPTY_YET ||
                          g_strcmp0(target_says, store_strerror(STORE_ELEASE)) == 0;

        target->retry.upsets +=
            is_passing || needs_mending || !flight->is_retry || has_met_user(target_says);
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
    if (flight->is_retry && landed) {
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

    if (outcome == OUTCOME_FAILED || outcome == OUTCOME_WITHDRAWN) {
        settle_failed(flight, acknowledgement->reason);
        return;
    }
    /* What keeps a directory from going may be on its way out too. */
    if (outcome == OUTCOME_NOT_EMPTY && !flight->is_final) {
        settle_failed(flight, NOT_EMPTY_YET);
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
