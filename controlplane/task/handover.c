/*
 * Thousands of offers can be out while a limit lets only a few objects through. So only content
 * that is being read or is sent is waited for, which a stream's window bounds. The rest is
 * withdrawn as the slave asks for it; any sooner, and its request would cross the withdrawal.
 */
#include "controlplane/task/handover.h"

#include "controlplane/steward/sideline.h"
#include "controlplane/store/key_range.h"
#include "controlplane/task/target.h"

#include <errno.h>

#define LANDING_PATIENCE SECONDS(3)
/* After this the lanes are closed, as not even a withdrawal gets through. */
#define WITHDRAWAL_PATIENCE SECONDS(6)
#define LOOK_PAUSE MILLISECONDS(20)

struct handover {
    struct sideline sideline;
    struct outflow *outflow;
    GArray *keys;
    uint64_t head; /* later records are of a later tenure */
    int64_t began;
    struct timer timer;
    void (*done)(void *context);
    void *context;
};

static bool is_leaving(const struct handover *handover, const struct flight *flight)
{
    return flight->record.number <= handover->head && key_ranges_have(handover->keys, flight->key);
}

/* Forgotten first, so that it is not parked; and as outdated, so that no partial is kept. */
static void withdraw(struct flight *flight)
{
    struct catalog *catalog = flight->lane->steward->catalog;
    struct record record = catalog_get(catalog, flight->key);

    if (record.number == flight->record.number)
        catalog_forget(catalog, flight->key, &record);
    lane_fail_flight(flight, -ESTALE);
}

static void thin_out(const struct handover *handover, const GQueue *queue)
{
    bool is_overdue = loop_now() - handover->began >= LANDING_PATIENCE;
    GList *next;

    for (GList *link = queue->head; link; link = next) {
        struct flight *flight = link->data;

        next = link->next;
        if (!is_leaving(handover, flight))
            continue;
        if (flight->stage == FLIGHT_UNOFFERED)
            flight_abandon(flight);
        else if (is_overdue || flight->unread == 0)
            withdraw(flight);
    }
}

static void tend(const struct handover *handover, struct lane *lane)
{
    thin_out(handover, &lane->flights.unoffered);
    thin_out(handover, &lane->flights.pulled);
}

void handovers_tend(struct lane *lane)
{
    for (const GList *link = lane->steward->outflow->handovers.head; link; link = link->next)
        tend(link->data, lane);
}

static gboolean finds_leaving(void *number, void *flight, void *handover)
{
    (void)number;
    return is_leaving(handover, flight);
}

static bool has_leaving(struct handover *handover, const struct lane *lane)
{
    return g_hash_table_find(lane->flights.by_number, finds_leaving, handover) != NULL;
}

static void close_lanes(struct handover *handover)
{
    for (guint i = 0; i < handover->outflow->lanes->len; i++) {
        struct lane *lane = handover->outflow->lanes->pdata[i];

        if (has_leaving(handover, lane))
            target_reopen(lane->target);
    }
}

static void end(struct sideline *sideline, const char *reason)
{
    struct handover *handover = CONTAINER_OF(sideline, struct handover, sideline);

    (void)reason;
    sideline_leave(handover->outflow->steward, sideline);
    g_queue_remove(&handover->outflow->handovers, handover);
    timer_stop(&handover->timer);
    if (handover->done)
        handover->done(handover->context);
    g_array_unref(handover->keys);
    g_free(handover);
}

static void look(void *context)
{
    struct handover *handover = context;
    bool is_over = true;

    if (loop_now() - handover->began >= WITHDRAWAL_PATIENCE)
        close_lanes(handover);
    for (guint i = 0; i < handover->outflow->lanes->len; i++) {
        struct lane *lane = handover->outflow->lanes->pdata[i];

        tend(handover, lane);
        lane_wake(lane);
        is_over &= !has_leaving(handover, lane);
    }
    if (is_over)
        end(&handover->sideline, NULL);
    else
        timer_start(&handover->timer, LOOK_PAUSE);
}

void handover_start(struct outflow *outflow, const GArray *keys, bool gently,
                    void (*done)(void *context), void *context)
{
    struct steward *steward = outflow->steward;
    struct handover *handover = g_new(struct handover, 1);

    *handover = (struct handover){
        .sideline.stop = end,
        .outflow = outflow,
        .keys = key_ranges_copy(keys),
        .head = steward->catalog->totals.head,
        .began = loop_now(),
        .done = done,
        .context = context,
    };
    sideline_join(steward, &handover->sideline);
    g_queue_push_tail(&outflow->handovers, handover);
    timer_init(&handover->timer, steward->loop, look, handover);
    timer_start(&handover->timer, 0);
    if (!gently)
        close_lanes(handover);
}
