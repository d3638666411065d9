#include "controlplane/replica/landing.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/steward/health.h"

#include <errno.h>

/* A sync costs the same for few keys as for many, so a landing waits this long for company. */
#define GATHER_LONGEST MILLISECONDS(100)

enum {
    GATHER_KEYS = 4096,
    GATHER_BYTES = 256 * 1024 * 1024,
    OPS_PER_JOB = 256,
};

struct landing {
    struct job job;
    struct inflow *inflow;
    uint64_t number;
    GPtrArray *arrivals;
    GPtrArray *ops; /* of the arrivals that change the store */
    size_t slices_out;
    bool doubtful; /* something was published, and may not be durable */
    uint64_t head;
};

struct slice {
    struct job job;
    struct landing *landing;
    size_t first;
    size_t count;
};

static struct landing *landing_of(struct job *job)
{
    return CONTAINER_OF(job, struct landing, job);
}

static struct store_op *const *ops_of(const struct landing *landing)
{
    return (struct store_op *const *)landing->ops->pdata;
}

static void forget_key(void *context, const char *key)
{
    struct catalog *catalog = context;
    struct record record = catalog_get(catalog, key);

    catalog_forget(catalog, key, &record);
}

void landing_log(struct steward *steward, const struct change *change)
{
    struct catalog *catalog = steward->catalog;
    const struct store_op *op = &change->op;
    struct record before = catalog_get(catalog, op->key);
    struct record after = {
        .logged_at = loop_wall_clock_seconds(),
        .pedigree = change->pedigree,
        .item = op->landed,
        .link = change->link,
        .dropped = op->dropped,
        .mode = op->attributes.mode,
        .modified = op->attributes.modified,
    };

    if (before.item.type == ITEM_DIRECTORY && after.item.type != ITEM_DIRECTORY)
        catalog_change_beneath(catalog, op->key, forget_key, catalog);
    /* Landing or replacing another of its names will move the ctime. */
    if (after.link.group != 0)
        after.item.fingerprint.changed_ns = 0;
    catalog_log(catalog, op->key, &before, &after, change->lineage);
    if (after.link.group != 0)
        catalog_set_sibling(catalog, after.link.group, op->key);
    steward->last_received = after.logged_at;
}

void landing_log_conflict(struct steward *steward, const struct change *change)
{
    const struct store_op *op = &change->op;

    if (!op->kept_as)
        return;

    enum conflict_cause unforeseen = op->clear_path ? CONFLICT_IN_THE_WAY : CONFLICT_FOREIGN;
    struct conflict conflict = {op->key, op->kept_as,
                                change->conflict != CONFLICT_NONE ? change->conflict : unforeseen,
                                loop_wall_clock_seconds()};
    g_autofree char *kept_as = text_escape(op->kept_as);

    conflict_add(steward->catalog, &conflict);
    log_warning("store %s: kept aside %s: %s", steward->name, kept_as,
                conflict_cause_text(conflict.cause));
}

/* Last, since the store's notes of what it kept aside are needed until the catalog has them. */
static void sync_and_release(struct job *job)
{
    struct landing *landing = landing_of(job);
    struct steward *steward = landing->inflow->steward;

    database_sync(steward->host.database);
    steward->store->calls->release(steward->store, ops_of(landing), landing->ops->len);
}

static void acknowledge(struct job *job)
{
    g_autofree struct landing *landing = landing_of(job);
    struct inflow *inflow = landing->inflow;
    struct steward *steward = inflow->steward;

    /* The masters will offer it all again. */
    if (landing->doubtful || database_failure(steward->host.database))
        health_demand_recovery(steward);
    inflow->landing -= landing->arrivals->len;
    for (guint i = 0; i < landing->arrivals->len; i++) {
        struct arrival *arrival = landing->arrivals->pdata[i];

        arrival_end(arrival, arrival->step == STEP_ADOPT ? OUTCOME_ADOPTED : OUTCOME_LANDED);
    }
    inflow_report(inflow);
    steward_oplog_synced(steward, landing->head);
    g_ptr_array_unref(landing->ops);
    g_ptr_array_unref(landing->arrivals);
}

static void commit_catalog(struct job *job)
{
    struct landing *landing = landing_of(job);
    struct steward *steward = landing->inflow->steward;

    for (guint i = 0; i < landing->arrivals->len; i++) {
        const struct arrival *arrival = landing->arrivals->pdata[i];

        landing_log_conflict(steward, &arrival->change);
        if (!arrival->change.op.error)
            landing_log(steward, &arrival->change);
    }
    if (!landing->doubtful)
        intent_drop(steward->catalog, landing->number);
    catalog_commit(steward->catalog);
    landing->head = steward->catalog->totals.head;
    workers_submit(steward->upkeep, job, sync_and_release, acknowledge);
}

static size_t count_failed(const struct landing *landing)
{
    size_t failed = 0;

    for (guint i = 0; i < landing->ops->len; i++)
        failed += ops_of(landing)[i]->error != 0;
    return failed;
}

static void flush(struct job *job)
{
    struct landing *landing = landing_of(job);
    struct store *store = landing->inflow->steward->store;
    size_t failed_before = count_failed(landing);

    store->calls->flush(store, ops_of(landing), landing->ops->len);
    landing->doubtful = count_failed(landing) > failed_before;
}

static void flush_when_published(struct landing *landing)
{
    if (landing->slices_out == 0)
        workers_submit(landing->inflow->steward->upkeep, &landing->job, flush, commit_catalog);
}

static void publish(struct job *job)
{
    const struct slice *slice = CONTAINER_OF(job, struct slice, job);
    struct store *store = slice->landing->inflow->steward->store;

    store->calls->commit(store, ops_of(slice->landing) + slice->first, slice->count);
}

static void published(struct job *job)
{
    g_autofree struct slice *slice = CONTAINER_OF(job, struct slice, job);

    slice->landing->slices_out--;
    flush_when_published(slice->landing);
}

static void prepare(struct job *job)
{
    struct landing *landing = landing_of(job);
    struct steward *steward = landing->inflow->steward;

    steward->store->calls->prepare(steward->store, ops_of(landing), landing->ops->len);
    if (database_sync(steward->host.database))
        return;
    for (guint i = 0; i < landing->ops->len; i++)
        ops_of(landing)[i]->error = -EIO;
}

static void prepared(struct job *job)
{
    struct landing *landing = landing_of(job);
    struct inflow *inflow = landing->inflow;

    for (size_t first = 0; first < landing->ops->len; first += OPS_PER_JOB) {
        struct slice *slice = g_new(struct slice, 1);

        slice->landing = landing;
        slice->first = first;
        slice->count = MIN(OPS_PER_JOB, landing->ops->len - first);
        landing->slices_out++;
        workers_submit(inflow->workers, &slice->job, publish, published);
    }
    flush_when_published(landing);
    inflow->preparing = false;
    landing_wake(inflow);
}

static void begin(struct inflow *inflow)
{
    struct steward *steward = inflow->steward;
    struct landing *landing = g_new0(struct landing, 1);
    g_autoptr(GPtrArray) changes = g_ptr_array_sized_new(inflow->staged->len);

    landing->inflow = inflow;
    landing->number = ++inflow->landings;
    landing->arrivals = inflow->staged;
    landing->ops = g_ptr_array_sized_new(inflow->staged->len);
    inflow->landing += inflow->staged->len;
    inflow->staged = g_ptr_array_new();
    inflow->staged_bytes = 0;
    inflow->preparing = true;
    for (guint i = 0; i < landing->arrivals->len; i++) {
        struct arrival *arrival = landing->arrivals->pdata[i];

        if (!step_changes_store(arrival->step))
            continue;
        g_ptr_array_add(changes, &arrival->change);
        g_ptr_array_add(landing->ops, &arrival->change.op);
    }
    intent_save(steward->catalog, landing->number, (struct change **)changes->pdata, changes->len);
    catalog_commit(steward->catalog);
    workers_submit(steward->upkeep, &landing->job, prepare, prepared);
}

void landing_consider(void *context)
{
    struct inflow *inflow = context;
    size_t count = inflow->staged->len;

    if (count == 0 || inflow->preparing)
        return;

    bool more_is_coming =
        inflow->arrivals > count + inflow->landing + inflow->waiting && !inflow->steward->stopping;
    int64_t patience = inflow->staged_since + GATHER_LONGEST - loop_now();

    if (more_is_coming && patience > 0 && count < GATHER_KEYS &&
        inflow->staged_bytes < GATHER_BYTES)
        timer_start(&inflow->landing_timer, patience);
    else
        begin(inflow);
}

void landing_wake(struct inflow *inflow)
{
    if (inflow->staged->len > 0)
        timer_start(&inflow->landing_timer, 0);
}

void landing_add(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;

    arrival->stage = ARRIVAL_LANDING;
    if (inflow->staged->len == 0)
        inflow->staged_since = loop_now();
    g_ptr_array_add(inflow->staged, arrival);
    inflow->staged_bytes += arrival->offer.attributes.size;
    landing_wake(inflow);
}
