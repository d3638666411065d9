#include "controlplane/task/retry.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/task/target.h"

#include <errno.h>

#define PAUSE_SHORTEST SECONDS(1)
#define PAUSE_LONGEST SECONDS(30)
#define LOG_PAUSE SECONDS(1)

enum {
    PAGE = 1024,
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
    retry->listed = false;
    retry->met_change = false;
    retry->began = loop_now();
    retry->passes.begun++;
    target_wake(target);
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

void retry_cancel(struct target *target)
{
    struct retry *retry = &target->retry;

    timer_stop(&retry->timer);
    g_clear_pointer(&retry->look, look_cancel);
    g_clear_pointer(&retry->page, g_ptr_array_unref);
    g_clear_pointer(&retry->after, g_free);
    retry->running = retry->again = false;
}

/* A key that the oplog has yet to bring, or that is on its way, stays parked until it lands. */
static void take_up(struct target *target, const char *key)
{
    struct record record = catalog_get(target->steward->catalog, key);

    target->retry.vanished += record.item.type == ITEM_ABSENT;
    if (!task_carries(target->task, key, &record.item))
        key_set_remove(&target->parked, key);
    else if (record.number < target->history.next && !flights_find(&target->flights, record.number))
        flight_add(target, key, &record, true);
}

static void take_up_page(void *context)
{
    struct target *target = context;
    struct retry *retry = &target->retry;
    g_autoptr(GPtrArray) page = g_steal_pointer(&retry->page);

    retry->look = NULL;
    for (guint i = 0; i < page->len; i++)
        take_up(target, page->pdata[i]);
    retry->listed = page->len < PAGE;
    g_free(retry->after);
    retry->after = retry->listed ? NULL : g_strdup(page->pdata[page->len - 1]);
    target_wake(target);
}

static bool add_to_page(void *context, const struct key_set_member *member)
{
    GPtrArray *page = context;

    g_ptr_array_add(page, g_strdup(member->key));
    return page->len < PAGE;
}

/* A source is looked at first: the key may have changed, or gone. */
static void list_page(struct target *target)
{
    struct retry *retry = &target->retry;

    retry->page = g_ptr_array_new_with_free_func(g_free);
    key_set_visit(&target->parked, retry->after, add_to_page, retry->page);
    if (target->steward->is_replica)
        take_up_page(target);
    else
        retry->look = look_start(target->steward, retry->page, take_up_page, target);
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
    if (retry->again)
        begin_pass(target);
    else if (target->parked.count > 0)
        schedule_pass(target, (loop_now() - retry->began) * DUTY_DIVISOR);
}

void retry_advance(struct target *target)
{
    struct retry *retry = &target->retry;

    if (!retry->running || retry->look || target->steward->health.state != STORE_READY)
        return;
    if (!retry->listed && target->flights.retries < PAGE)
        list_page(target);
    else if (retry->listed && target->flights.retries == 0)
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

void retry_park(const struct flight *flight, const char *reason)
{
    struct target *target = flight->target;
    struct retry *retry = &target->retry;
    struct key_set_member member = {flight->key, flight->record.logged_at,
                                    item_bytes(&flight->record.item), reason};

    if (target->parked.count == 0) {
        retry->pause = 0;
        timer_stop(&retry->timer);
    }
    retry->met_change |= flight->error == -ESTALE;
    if (key_set_add(&target->parked, &member))
        log_parked(target, flight->key, reason);
    if (!retry->running && !retry->timer.place)
        schedule_pass(target, 0);
}
