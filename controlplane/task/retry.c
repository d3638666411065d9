#include "controlplane/task/retry.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/follower.h"
#include "controlplane/steward/events.h"
#include "controlplane/task/target.h"

#define PAUSE_SHORTEST SECONDS(1)
#define PAUSE_LONGEST SECONDS(30)
#define LOG_PAUSE SECONDS(1)

enum {
    /* Passes over very many keys take at most this fraction of the time. */
    DUTY_DIVISOR = 4,
};

static void begin_pass(void *context)
{
    struct target *target = context;
    struct retry *retry = &target->retry;

    retry->again = retry->running;
    if (retry->running)
        return;
    timer_stop(&retry->timer);
    retry->running = true;
    retry->listed = retry->passed_over = retry->unparked = false;

    retry->began = loop_now();
    retry->passes.begun++;
    lane_wake(&target->lanes[LANE_HISTORY]);
}

void retry_init(struct target *target)
{
    timer_init(&target->retry.timer, target->steward->loop, begin_pass, target);
}

uint64_t retry_request(struct target *target)
{
    uint64_t ticket = rounds_ticket(&target->retry.passes);

    begin_pass(target);
    return ticket;
}

void retry_soon(struct target *target)
{
    timer_start(&target->retry.timer, 0);
}

void retry_cancel(struct target *target)
{
    struct retry *retry = &target->retry;

    timer_stop(&retry->timer);
    g_clear_pointer(&retry->look, look_cancel);
    g_clear_pointer(&retry->page, g_ptr_array_unref);
    g_clear_pointer(&retry->after, g_free);
    retry->running = retry->again = false;
}

/* The caller g_free()s it. A directory that is to go holds nothing back. */
static char *parked_above(struct target *target, const char *key)
{
    g_autofree char *ancestor = target->parked.count > 0 ? g_strdup(key) : NULL;

    while (ancestor && key_to_parent(ancestor) && ancestor[0] != '\0') {
        if (!key_set_has(&target->parked, ancestor))
            continue;
        struct record record = catalog_get(target->steward->catalog, ancestor);
        if (record.item.type == ITEM_DIRECTORY && !record_is_tombstone(&record))
            return g_steal_pointer(&ancestor);
    }
    return NULL;
}

static bool is_due_anyway(struct target *target, const struct record *record)
{
    return target_has_flight(target, record->number) ||
           record->number >= target->lanes[target_lane_for(target, record)].subtask.next;
}

/* A key that the oplog has yet to bring, or that is on its way, stays parked until it lands. */
static void take_up(struct target *target, const char *key)
{
    struct record record = catalog_get(target->steward->catalog, key);
    g_autofree char *above = parked_above(target, key);

    target->retry.passed_over |= above != NULL;
    if (!task_selects(target->task, key, &record))
        retry_unpark_vanished(target, key);
    else if (above || !key_set_has(&target->parked, key))
        return;
    else if (is_due_anyway(target, &record))
        target->retry.upsets++;
    else
        flight_add(&target->lanes[LANE_HISTORY], key, &record, true);
}

static bool is_deleted(const struct target *target, const char *key)
{
    struct record record = catalog_get(target->steward->catalog, key);

    return record_is_tombstone(&record);
}

/* Deletes go children first, or a pass would remove only one level of a tree. */
static void take_up_in_order(struct target *target, const GPtrArray *keys)
{
    g_autoptr(GPtrArray) deleted = g_ptr_array_new();

    for (guint i = 0; i < keys->len; i++) {
        if (is_deleted(target, keys->pdata[i]))
            g_ptr_array_add(deleted, keys->pdata[i]);
        else
            take_up(target, keys->pdata[i]);
    }
    for (guint i = deleted->len; i-- > 0;)
        take_up(target, deleted->pdata[i]);
}

static void take_up_page(void *context)
{
    struct target *target = context;
    struct retry *retry = &target->retry;
    g_autoptr(GPtrArray) page = g_steal_pointer(&retry->page);

    retry->look = NULL;
    take_up_in_order(target, page);
    retry->listed = page->len < KEY_SET_PAGE;
    g_free(retry->after);
    retry->after = retry->listed ? NULL : g_strdup(page->pdata[page->len - 1]);
    lane_wake(&target->lanes[LANE_HISTORY]);
}

/* What came or went is the follower's, which finds renames and goes through directories. */
static bool is_no_matter_of_shape(void *context, const struct sighting *sighting,
                                  const struct record *known)
{
    const struct target *target = context;

    if (sighting->error || nodes_same(&known->item, &sighting->item))
        return true;
    follower_hint(target->steward->follower, sighting->key);
    return false;
}

/* A source is looked at first: the key may have changed, or gone. */
static void list_page(struct target *target)
{
    struct retry *retry = &target->retry;

    retry->page = key_set_page(&target->parked, retry->after);
    if (!target->steward->mints) {
        take_up_page(target);
        return;
    }
    retry->look = look_start(
        target->steward, retry->page,
        (struct look_plan){0, true, is_no_matter_of_shape, take_up_page, .context = target});
}

static void schedule_pass(struct target *target, int64_t at_least)
{
    struct retry *retry = &target->retry;
    int64_t pause = back_off(&retry->pause, PAUSE_SHORTEST, PAUSE_LONGEST);

    timer_start(&retry->timer, MAX(pause, at_least));
}

static void end_pass(struct target *target)
{
    struct retry *retry = &target->retry;

    retry->running = false;
    retry->passes.ended = retry->passes.begun;
    if (retry->again || (retry->passed_over && retry->unparked))
        begin_pass(target);
    else if (target->parked.count > 0)
        schedule_pass(target, (loop_now() - retry->began) * DUTY_DIVISOR);
}

void retry_advance(struct target *target)
{
    struct retry *retry = &target->retry;

    if (!retry->running || retry->look || target->steward->health.state != STORE_READY)
        return;
    uint64_t flights = target->lanes[LANE_HISTORY].flights.retries;

    if (!retry->listed && flights < KEY_SET_PAGE)
        list_page(target);
    else if (retry->listed && flights == 0)
        end_pass(target);
}

/* A full disk can park millions of keys; `status` has the count. */
static void log_parked(struct target *target, const char *key, const char *reason)
{
    g_autofree char *name = text_escape(key);

    if (target->retry.logged != 0 && loop_now() - target->retry.logged < LOG_PAUSE)
        return;
    target->retry.logged = loop_now();
    log_warning("task %s: %s: parked /%s: %s", target->task->name, target->name, name, reason);
}

void retry_park(struct target *target, const char *key, const struct record *record,
                const char *reason, bool routine)
{
    struct retry *retry = &target->retry;
    struct key_set_member member = {key, record->logged_at, item_bytes(&record->item), reason};

    if (target->parked.count == 0) {
        retry->pause = 0;
        timer_stop(&retry->timer);
    }

    if (key_set_add(&target->parked, &member)) {
        retry->upsets++;
        event_emit(target->steward, &(struct event_fields){"parked", key, target->task->name,
                                                           target->name, .reason = reason});
        if (!routine)
            log_parked(target, key, reason);
    }
    if (!retry->running && !retry->timer.place)
        schedule_pass(target, 0);
}

void retry_offer_again(struct target *target, const char *key, const char *reason)
{
    struct record record = catalog_get(target->steward->catalog, key);

    target->retry.upsets++;
    retry_park(target, key, &record, reason, true);
    retry_soon(target);
}

bool retry_park_beneath(struct target *target, const char *key, const struct record *record)
{
    g_autofree char *above = parked_above(target, key);

    if (above)
        retry_park(target, key, record, "it waits for a directory above it", true);
    return above != NULL;
}

void retry_unpark(struct target *target, const char *key)
{
    key_set_remove(&target->parked, key);
    target->retry.unparked = true;
    /* What waited beneath it need not wait for the pause too. */
    if (!target->retry.running && key_set_has_beneath(&target->parked, key))
        retry_soon(target);
}

void retry_unpark_vanished(struct target *target, const char *key)
{
    if (!key_set_has(&target->parked, key))
        return;
    target->retry.vanished++;
    retry_unpark(target, key);
}
