#include "controlplane/replica/patrol.h"

#include "controlplane/catalog/catalog.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/inventory.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/sideline.h"

#define USUAL_PAUSE SECONDS(86400)

enum {
    PAGE = 2048
};

static bool is_foreign(const struct steward *steward, const struct record *known,
                       const struct store_lookup *found)
{
    if (record_is_tombstone(known))
        return false;
    /* Its master's offer has it looked at again, and names the cause if that fails too. */
    if (found->error)
        return store_error_may_pass(found->error) && found->error != -ENOMEDIUM;
    if (item_matches(&known->item, &found->item))
        return false;
    if (found->item.type != ITEM_DIRECTORY || known->item.type != ITEM_DIRECTORY)
        return true;
    struct appearance seen =
        appearance_read(steward->store, found->key, &found->item, steward->privileged);
    return !appearance_equal(&known->appearance, &seen);
}

static void look_at_page(struct job *job)
{
    struct patrol *patrol = CONTAINER_OF(job, struct patrol, job);
    struct steward *steward = patrol->steward;
    struct store_lookup *lookups = g_new0(struct store_lookup, patrol->page->len);
    struct reader *reader = reader_new(steward->host.database);

    for (guint i = 0; i < patrol->page->len; i++)
        lookups[i] = (struct store_lookup){patrol->page->pdata[i], .aim = LOOKUP_LISTED};
    steward->store->calls->stat(steward->store, lookups, patrol->page->len);
    for (guint i = 0; i < patrol->page->len; i++) {
        struct record known = catalog_peek_next(steward->catalog, reader, lookups[i].key);

        if (lookups[i].error && patrol->failure != -ENOMEDIUM)
            patrol->failure = lookups[i].error;
        if (!is_foreign(steward, &known, &lookups[i]))
            continue;
        g_ptr_array_add(patrol->foreign, patrol->page->pdata[i]);
        if (!lookups[i].error && lookups[i].item.type == ITEM_ABSENT)
            g_ptr_array_add(patrol->lost, patrol->page->pdata[i]);
    }
    reader_free(reader);
    g_free(lookups);
}

static void end_round(struct patrol *patrol)
{
    struct steward *steward = patrol->steward;
    int64_t pause = steward->scan_seconds > 0 ? SECONDS(steward->scan_seconds) : USUAL_PAUSE;

    /* One round follows each start by itself, when stock is taken of all that is new anyway. */
    if (patrol->rounds.ended > 0 || patrol->awaited > 0)
        inventory_store_scanned(steward->inflow, patrol->awaited == patrol->rounds.begun);
    patrol->rounds.ended = patrol->rounds.begun;
    patrol->forgets_lost &= patrol_is_awaited(patrol);
    patrol->last_scan = loop_wall_clock_seconds();
    timer_start(&patrol->timer, patrol_is_awaited(patrol) ? 0 : pause);
    event_emit(steward, &(struct event_fields){.event = "scanned"});
    inflow_store_checked(steward->inflow);
    sidelines_wake(steward);
}

static void forget_lost(const struct patrol *patrol, const char *key)
{
    struct steward *steward = patrol->steward;
    struct record record = catalog_get(steward->catalog, key);

    if (record.number != 0 && record.number <= patrol->head &&
        !g_hash_table_contains(steward->inflow->key_holders, key))
        catalog_forget(steward->catalog, key, &record);
}

static void take_page(struct patrol *patrol, const char *after);

/* A key that was landing meanwhile is asked for needlessly, and no harm comes of that. */
static void looked(struct job *job)
{
    struct patrol *patrol = CONTAINER_OF(job, struct patrol, job);
    struct steward *steward = patrol->steward;
    g_autoptr(GPtrArray) page = g_steal_pointer(&patrol->page);

    for (guint i = 0; i < patrol->foreign->len; i++)
        mend_found_foreign(steward, patrol->foreign->pdata[i], true);
    for (guint i = 0; patrol->forgets_lost && i < patrol->lost->len; i++)
        forget_lost(patrol, patrol->lost->pdata[i]);
    g_ptr_array_set_size(patrol->lost, 0);
    g_ptr_array_set_size(patrol->foreign, 0);
    if (steward->stopping)
        return;
    if (patrol->failure == -ENOMEDIUM)
        health_check(steward);
    if (steward->health.state != STORE_READY || patrol->failure == -ENOMEDIUM)
        patrol->is_due = true;
    else if (page->len == PAGE)
        take_page(patrol, page->pdata[PAGE - 1]);
    else
        end_round(patrol);
}

static void take_page(struct patrol *patrol, const char *after)
{
    patrol->head = patrol->steward->catalog->totals.head;
    patrol->page = catalog_list(patrol->steward->catalog, "", after, PAGE);
    workers_submit(patrol->steward->lookers, &patrol->job, look_at_page, looked);
}

static void begin_round(void *context)
{
    struct patrol *patrol = context;
    struct steward *steward = patrol->steward;

    if (patrol->page || steward->stopping)
        return;
    if (steward->health.state != STORE_READY) {
        patrol->is_due = true;
        return;
    }
    patrol->is_due = false;
    patrol->failure = 0;
    patrol->rounds.begun++;
    event_emit(steward, &(struct event_fields){.event = "scan"});
    take_page(patrol, NULL);
}

struct patrol *patrol_new(struct steward *steward)
{
    struct patrol *patrol = g_new0(struct patrol, 1);

    patrol->steward = steward;
    patrol->foreign = g_ptr_array_new();
    patrol->lost = g_ptr_array_new();
    timer_init(&patrol->timer, steward->loop, begin_round, patrol);
    patrol->is_due = true;
    return patrol;
}

void patrol_free(struct patrol *patrol)
{
    timer_stop(&patrol->timer);
    g_ptr_array_unref(patrol->lost);
    g_ptr_array_unref(patrol->foreign);
    g_free(patrol);
}

void patrol_store_checked(struct patrol *patrol)
{
    if (patrol->is_due)
        begin_round(patrol);
}

void patrol_soon(struct patrol *patrol)
{
    timer_start(&patrol->timer, 0);
}

void patrol_request(struct patrol *patrol)
{
    patrol->awaited = rounds_ticket(&patrol->rounds);
    patrol_soon(patrol);
}

bool patrol_is_awaited(const struct patrol *patrol)
{
    return patrol && !rounds_served(&patrol->rounds, patrol->awaited);
}
