#include "controlplane/replica/landing.h"

#include "controlplane/replica/doubts.h"
#include "controlplane/replica/landed.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/steward/health.h"

#include <errno.h>

/* A sync costs the same for few keys as for many, so history waits this long for company. */
#define GATHER_LONGEST MILLISECONDS(100)

/* A bucket has nothing to sync, and holds what is staged in memory. */
#define BUCKET_GATHER_LONGEST MILLISECONDS(5)

enum {
    GATHER_KEYS = 4096,
    GATHER_BYTES = 256 * 1024 * 1024,
    OPS_PER_PUBLISHER = 256,
};

struct slice;

struct landing {
    struct dock *dock;
    struct steward *steward;
    uint64_t number;
    GPtrArray *arrivals;
    GPtrArray *ops;          /* of the arrivals that change the store */
    struct touched *touched; /* in a writable store */
    size_t slices_out;
    void (*next_step)(struct landing *landing);
    atomic_bool doubtful; /* something was published, and may not be durable or whole */
    uint64_t head;
};

/* A worker's part of a step. */
struct slice {
    struct job job;
    struct landing *landing;
    struct store *store;
    struct store_op *const *ops;
    size_t count;
};

static struct slice *slice_of(struct job *job)
{
    return CONTAINER_OF(job, struct slice, job);
}

static void slice_done(struct job *job)
{
    g_autofree struct slice *slice = slice_of(job);

    if (--slice->landing->slices_out == 0)
        slice->landing->next_step(slice->landing);
}

/* A local disk is synced by one job, which must not queue behind content. */
static void take_step(struct landing *landing, void (*work)(struct job *job), size_t usual_share,
                      void (*next_step)(struct landing *landing))
{
    struct steward *steward = landing->steward;
    size_t total = landing->ops->len;
    size_t share = dock_share(landing->dock, total, usual_share ? usual_share : total);
    bool is_sync = usual_share == 0 && !steward->store->is_remote;
    struct workers *workers = is_sync ? steward->upkeep : landing->dock->workers;
    size_t first = 0;

    if (landing->dock->publishers)
        workers = landing->dock->publishers;
    landing->next_step = next_step;
    do {
        struct slice *slice = g_new(struct slice, 1);

        slice->landing = landing;
        slice->store = steward->store;
        slice->ops = total > 0 ? (struct store_op *const *)landing->ops->pdata + first : NULL;
        slice->count = MIN(share, total - first);
        landing->slices_out++;
        workers_submit(workers, &slice->job, work, slice_done);
        first += share;
    } while (first < total);
}

static void acknowledge(struct landing *landing)
{
    struct steward *steward = landing->steward;

    /* The masters will offer it all again. */
    if (database_failure(steward->host.database))
        health_demand_recovery(steward);
    landing->dock->landing -= landing->arrivals->len;
    for (guint i = 0; i < landing->arrivals->len; i++)
        arrival_landed(landing->arrivals->pdata[i]);
    inflow_report(steward->inflow);
    steward_oplog_synced(steward, landing->head);
    g_ptr_array_unref(landing->ops);
    g_ptr_array_unref(landing->arrivals);
    g_free(landing);
}

/* Last, since the store's notes of what it kept aside are needed until the catalog has them. */
static void sync_and_release(struct job *job)
{
    const struct slice *slice = slice_of(job);

    database_sync(slice->landing->steward->host.database);
    slice->store->calls->release(slice->store, slice->ops, slice->count);
}

static void log_arrival(struct steward *steward, struct arrival *arrival)
{
    const struct change *change = &arrival->change;

    arrival->is_publishing = false;
    if (step_changes_store(arrival->step))
        doubts_consider(steward->inflow->doubts, change);
    landed_log_conflict(steward, change);
    if (!change->op.error)
        landed_log(steward, change, &arrival->peek);
    else if (change->op.error == -ENOTEMPTY && arrival->offer.is_final)
        landed_log_outlived(steward, change);
    else
        landed_log_failure(steward, change);
}

static void check_directory_of(struct steward *steward, const struct store_op *op, const char *key,
                               char *last_checked)
{
    const char *slash = strrchr(key, '/');
    size_t length = slash ? (size_t)(slash - key) : 0;

    if (length == 0 || (strncmp(key, last_checked, length) == 0 && last_checked[length] == '\0'))
        return;
    g_strlcpy(last_checked, key, length + 1);
    landed_check_directory(steward, last_checked, op);
}

static void check_directories(const struct landing *landing)
{
    char last_checked[KEY_MAX + 1] = "";

    for (guint i = 0; i < landing->ops->len; i++) {
        const struct store_op *op = landing->ops->pdata[i];

        if (!op->error)
            check_directory_of(landing->steward, op, op->key, last_checked);
        if (!op->error && op->kind == STORE_MOVE)
            check_directory_of(landing->steward, op, op->link_key, last_checked);
    }
}

static void commit_catalog(struct landing *landing)
{
    struct steward *steward = landing->steward;

    for (guint i = 0; i < landing->arrivals->len; i++)
        log_arrival(steward, landing->arrivals->pdata[i]);
    if (!steward->store->is_flat)
        check_directories(landing);
    if (landing->doubtful)
        health_demand_recovery(steward);
    else
        intent_drop(steward->catalog, landing->number);
    catalog_commit(steward->catalog);
    if (landing->touched) {
        own_writes_end(steward->own_writes, landing->touched);
        for (size_t i = 0; i < G_N_ELEMENTS(steward->inflow->docks); i++)
            landing_wake(&steward->inflow->docks[i]);
    }
    landing->head = steward->catalog->totals.head;
    take_step(landing, sync_and_release, 0, acknowledge);
}

static size_t count_failed(const struct slice *slice)
{
    size_t failed = 0;

    for (size_t i = 0; i < slice->count; i++)
        failed += slice->ops[i]->error != 0;
    return failed;
}

static void flush(struct job *job)
{
    const struct slice *slice = slice_of(job);
    size_t failed_before = count_failed(slice);

    slice->store->calls->flush(slice->store, slice->ops, slice->count);
    if (count_failed(slice) > failed_before)
        slice->landing->doubtful = true;
    for (size_t i = 0; i < slice->count; i++) {
        if (slice->ops[i]->is_half_done)
            slice->landing->doubtful = true;
    }
}

static void published(struct landing *landing)
{
    take_step(landing, flush, 0, commit_catalog);
}

static struct appearance appearance_now(const struct slice *slice, const struct store_op *op,
                                        const struct item *directory)
{
    return appearance_read(slice->store, op->key, directory, slice->landing->steward->privileged);
}

/* The store's compare-and-swap does not see a user's chmod of a directory since it was judged. */
static void spare_redressed(const struct slice *slice)
{
    for (size_t i = 0; i < slice->count; i++) {
        struct store_op *op = slice->ops[i];
        uint64_t seen = CONTAINER_OF(op, struct arrival, change.op)->appearance_seen;

        if (op->kind == STORE_DIRECTORY && seen != 0 && !op->error &&
            appearance_now(slice, op, &op->expected).sum != seen)
            op->error = -ESTALE;
    }
}

static void publish(struct job *job)
{
    const struct slice *slice = slice_of(job);

    spare_redressed(slice);
    slice->store->calls->commit(slice->store, slice->ops, slice->count);
    /* Where something was dropped, only the store knows what a directory looks like now. */
    for (size_t i = 0; i < slice->count; i++) {
        struct store_op *op = slice->ops[i];

        if (op->kind == STORE_DIRECTORY && op->dropped && !op->error)
            CONTAINER_OF(op, struct change, op)->appearance =
                appearance_now(slice, op, &op->landed);
    }
}

static void prepared(struct landing *landing)
{
    take_step(landing, publish, OPS_PER_PUBLISHER, published);
    landing->dock->preparing = false;
    landing_wake(landing->dock);
}

static void prepare(struct job *job)
{
    const struct slice *slice = slice_of(job);

    slice->store->calls->prepare(slice->store, slice->ops, slice->count);
    if (database_sync(slice->landing->steward->host.database))
        return;
    for (size_t i = 0; i < slice->count; i++)
        slice->ops[i]->error = -EIO;
}

static bool still_holds(struct catalog *catalog, const struct arrival *arrival, const char *key,
                        const struct version *judged)
{
    struct record held = key == arrival->change.op.key
                             ? catalog_get_again(catalog, key, &arrival->peek)
                             : catalog_get(catalog, key);

    return version_compare(&held.pedigree.version, judged) == 0;
}

/* The name that it is to be linked to may have become another file's, or its only one. */
static bool sibling_is_kin(struct catalog *catalog, const struct arrival *arrival)
{
    return arrival->step != STEP_LINK ||
           catalog_get(catalog, arrival->sibling).link.group == arrival->offer.link.group;
}

/* A long transfer must not hold up the minting of a user's change, so the two can cross. */
static void set_aside_overtaken(struct catalog *catalog, GPtrArray *staged)
{
    guint kept = 0;

    for (guint i = 0; i < staged->len; i++) {
        struct arrival *arrival = staged->pdata[i];
        const char *from = arrival->offer.move.from;

        if (still_holds(catalog, arrival, arrival->offer.key, &arrival->held) &&
            sibling_is_kin(catalog, arrival) &&
            (!from || still_holds(catalog, arrival, from, &arrival->old_name_held)))
            staged->pdata[kept++] = arrival;
        else
            arrival_start_over(arrival);
    }
    g_ptr_array_set_size(staged, (gint)kept);
}

static void begin(struct dock *dock)
{
    struct steward *steward = dock->inflow->steward;
    g_autoptr(GPtrArray) later = g_ptr_array_new();
    struct touched *touched = NULL;

    if (steward->own_writes) {
        set_aside_overtaken(steward->catalog, dock->staged);
        touched = own_writes_begin(steward->own_writes, dock->staged, later);
    }
    if (touched && dock->staged->len == 0) {
        own_writes_end(steward->own_writes, touched);
        g_ptr_array_extend(dock->staged, later, NULL, NULL);
        dock->staged_bytes = 0;
        return;
    }

    struct landing *landing = g_new0(struct landing, 1);
    g_autoptr(GPtrArray) changes = g_ptr_array_sized_new(dock->staged->len);

    landing->touched = touched;
    landing->dock = dock;
    landing->steward = steward;
    landing->number = ++dock->inflow->landings;
    landing->arrivals = dock->staged;
    landing->ops = g_ptr_array_sized_new(dock->staged->len);
    dock->landing += dock->staged->len;
    dock->staged = g_steal_pointer(&later);
    dock->staged_bytes = 0;
    dock->preparing = true;
    for (guint i = 0; i < landing->arrivals->len; i++) {
        struct arrival *arrival = landing->arrivals->pdata[i];

        if (!step_changes_store(arrival->step))
            continue;
        g_ptr_array_add(changes, &arrival->change);
        g_ptr_array_add(landing->ops, &arrival->change.op);
    }
    intent_save(steward->catalog, landing->number, (struct change **)changes->pdata, changes->len);
    catalog_commit(steward->catalog);
    take_step(landing, prepare, 0, prepared);
}

void landing_consider(void *context)
{
    struct dock *dock = context;
    size_t count = dock->staged->len;

    if (count == 0 || dock->preparing)
        return;

    bool more_is_coming = dock->arrivals > count + dock->landing + dock->waiting;
    int64_t longest = dock->publishers ? BUCKET_GATHER_LONGEST : GATHER_LONGEST;
    int64_t patience = dock->staged_since + longest - loop_now();

    if (more_is_coming && !dock->is_live && !dock->inflow->steward->stopping && patience > 0 &&
        count < GATHER_KEYS && dock->staged_bytes < GATHER_BYTES)
        timer_start(&dock->landing_timer, patience);
    else
        begin(dock);
}

void landing_wake(struct dock *dock)
{
    if (dock->staged->len > 0)
        timer_start(&dock->landing_timer, 0);
}

void landing_add(struct arrival *arrival)
{
    struct dock *dock = arrival->slave->dock;

    arrival->stage = ARRIVAL_LANDING;
    if (dock->staged->len == 0)
        dock->staged_since = loop_now();
    g_ptr_array_add(dock->staged, arrival);
    dock->staged_bytes += arrival->offer.attributes.size;
    landing_wake(dock);
}
