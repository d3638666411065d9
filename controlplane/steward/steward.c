#include "controlplane/steward/steward.h"

#include "controlplane/feed/follower.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/steward/census.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/key_status.h"
#include "controlplane/steward/losses.h"
#include "controlplane/steward/membership.h"
#include "controlplane/steward/sideline.h"
#include "controlplane/store/sample.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/outflow.h"

enum {
    UPKEEP_WORKERS = 8
};

/* The arguments of a call from the control thread, which waits for it. */
struct request {
    struct steward *steward;
    const char *text;
    uint64_t number;
    const struct config *config;
    struct stream *stream;
    const struct greeting *greeting;
    const struct store_config *store;
    json_t **answer;
    struct sample *sample;
};

static void sync_catalog(struct job *job)
{
    database_sync(CONTAINER_OF(job, struct steward, sync)->host.database);
}

static void catalog_synced(struct job *job)
{
    struct steward *steward = CONTAINER_OF(job, struct steward, sync);

    steward->syncing = false;
    steward_oplog_synced(steward, steward->syncing_to);
    steward_sync_oplog(steward);
}

void steward_sync_oplog(struct steward *steward)
{
    if (steward->syncing || steward->durable == steward->catalog->totals.head ||
        database_failure(steward->host.database))
        return;
    catalog_commit(steward->catalog);
    steward->syncing = true;
    steward->syncing_to = steward->catalog->totals.head;
    workers_submit(steward->upkeep, &steward->sync, sync_catalog, catalog_synced);
}

void steward_oplog_synced(struct steward *steward, uint64_t number)
{
    if (number <= steward->durable || database_failure(steward->host.database))
        return;
    steward->durable = number;
    outflow_wake(steward->outflow);
}

static void observe_catalog(void *context, const char *key, const struct record *before,
                            const struct record *after)
{
    struct steward *steward = context;

    outflow_observe(steward->outflow, key, before, after);
    if (steward->census)
        census_observe(steward->census, key, after);
    if (after && (after->flags & RECORD_HELD) && after->number != before->number)
        losses_note(steward->losses, after->number);
    /* Other sites may have kept what was in the directory, and have long since offered it. */
    if ((before->flags & RECORD_UPROOTED) && after && !(after->flags & RECORD_UPROOTED))
        mend_ask_for_everything(steward);
}

static void open_parts(void *context)
{
    const struct request *request = context;
    struct steward *steward = request->steward;
    struct origin origin = {loop_wall_clock_ns(), loop_random()};

    /* If its site ever becomes a cluster, what is minted under leases descends from this. */
    if (steward->store->is_flat && !request->store->accept[0])
        origin.random = steward->id;
    steward->exchanges = g_hash_table_new(g_int64_hash, g_int64_equal);
    steward->upkeep = workers_new(steward->loop, UPKEEP_WORKERS);
    steward->lookers = workers_new(steward->loop, steward_workers(steward));
    steward->followers = workers_new(steward->loop, steward_workers(steward) + 1);
    steward->hashers = workers_new(steward->loop, steward_workers(steward));
    steward->catalog =
        catalog_open(steward->host.database, steward->id, &origin, observe_catalog, steward);
    steward->described_to = steward->catalog->totals.head;
    steward->holding = holding_new(steward);
    steward->census = steward->holding ? census_new(steward) : NULL;
    steward->losses = steward->holding ? losses_new(steward) : NULL;
    steward->outflow = outflow_new(steward);
    if (request->store->accept[0])
        steward->inflow = inflow_new(steward);
    if (steward->mints) {

        steward->follower = follower_new(steward, request->store);
        steward->scanner = scanner_new(steward);
    } else {
        steward->patrol = patrol_new(steward);
    }
    if (steward->mints && steward->inflow)
        steward->own_writes = own_writes_new(steward);
    if (!steward->store->is_flat)
        catalog_keep_indexes(steward->catalog, (steward->mints ? INDEX_NODES : 0) |
                                                   (steward->inflow ? INDEX_LINKS : 0));
    health_start(steward);
    steward_sync_oplog(steward);
}

static void end_turn(void *context)
{
    struct steward *steward = context;

    if (steward->catalog)
        catalog_commit(steward->catalog);
    events_pass_on(steward);
}

static void close_parts(void *context)
{
    struct steward *steward = context;

    health_stop(steward);
    g_clear_pointer(&steward->scanner, scanner_free);
    g_clear_pointer(&steward->follower, follower_free);
    g_clear_pointer(&steward->patrol, patrol_free);
    g_clear_pointer(&steward->own_writes, own_writes_free);
    g_clear_pointer(&steward->inflow, inflow_free);
    outflow_free(steward->outflow);
    g_clear_pointer(&steward->losses, losses_free);
    g_clear_pointer(&steward->census, census_free);
    g_clear_pointer(&steward->holding, holding_free);
    catalog_close(steward->catalog);
    workers_free(steward->hashers);
    workers_free(steward->followers);
    workers_free(steward->lookers);
    workers_free(steward->upkeep);
    g_hash_table_unref(steward->exchanges);
    steward->store->calls->close(steward->store);
    steward->host.stopped(steward->host.context, steward);
}

struct steward *steward_start(const struct steward_host *host, const struct store_config *store)
{
    struct steward *steward = g_new0(struct steward, 1);
    struct store_options options = config_store_options(store);

    steward->host = *host;
    steward->name = g_strdup(store->name);
    steward->id = store->id;
    steward->mints = !store->accept[0] || store->writable;
    steward->privileged = store->privileged;
    steward->scan_seconds = store->scan_seconds;
    options.term = host->membership ? host->membership->term : NULL;
    options.member = host->membership ? host->membership->member : 0;
    steward->store = store_open(&options);
    steward->loop = loop_start(end_turn, close_parts, steward);
    loop_call(steward->loop, open_parts, &(struct request){steward, .store = store});
    return steward;
}

static void call(void (*function)(void *context), struct request request)
{
    loop_call(request.steward->loop, function, &request);
}

static void configure(void *context)
{
    const struct request *request = context;
    struct steward *steward = request->steward;
    const struct store_config *store = config_find(request->config->stores, steward->name);

    if (steward->inflow)
        inflow_keep_only(steward->inflow, store->accept);
    sidelines_keep_only(steward, store->accept);
    outflow_configure(steward->outflow, request->config, request->number);
}

void steward_configure(struct steward *steward, const struct config *config, size_t share_memory)
{
    call(configure, (struct request){steward, .config = config, .number = share_memory});
}

static void admit(void *context)
{
    const struct request *request = context;

    inflow_admit(request->steward->inflow, request->stream, request->text, request->greeting);
}

void steward_admit(struct steward *steward, struct stream *stream, const char *sender,
                   const struct greeting *greeting)
{
    call(admit, (struct request){steward, sender, .stream = stream, .greeting = greeting});
}

static void count_refused_sender(void *context)
{
    ((struct steward *)context)->refused.sender++;
}

void steward_count_refused_sender(struct steward *steward)
{
    loop_call(steward->loop, count_refused_sender, steward);
}

static void link_up(void *context)
{
    const struct request *request = context;

    outflow_link_up(request->steward->outflow, request->text);
}

void steward_link_up(struct steward *steward, const char *peer)
{
    call(link_up, (struct request){steward, .text = peer});
}

static void rescan(void *context)
{
    struct steward *steward = context;

    if (steward->scanner) {
        outflow_rescan(steward->outflow);
        scanner_want_details(steward->scanner);
        scanner_await(steward->scanner);
    } else {
        patrol_request(steward->patrol);
    }
}

void steward_rescan(struct steward *steward)
{
    loop_call(steward->loop, rescan, steward);
}

static void confirm_deletes(void *context)
{
    const struct request *request = context;

    outflow_confirm_deletes(request->steward->outflow, request->text);
    catalog_commit(request->steward->catalog);
}

void steward_confirm_deletes(struct steward *steward, const char *task)
{
    call(confirm_deletes, (struct request){steward, .text = task});
}

static void stat_key(void *context)
{
    const struct request *request = context;

    *request->answer = key_status(request->steward, request->text);
}

json_t *steward_stat(struct steward *steward, const char *key)
{
    json_t *status;

    call(stat_key, (struct request){steward, key, .answer = &status});
    return status;
}

static bool add_to_sample(void *sample, const char *key, const struct record *record)
{
    return !*key || record_is_tombstone(record) || sample_add(sample, key, &record->item);
}

static void take_sample(void *context)
{
    const struct request *request = context;
    struct catalog *catalog = request->steward->catalog;
    g_autoptr(GPtrArray) first = catalog_list(catalog, "", NULL, SAMPLE_MAX / 2);
    uint64_t head = catalog->totals.head;

    for (guint i = 0; i < first->len; i++) {
        struct record record = catalog_get(catalog, first->pdata[i]);

        add_to_sample(request->sample, first->pdata[i], &record);
    }
    catalog_visit_oplog(catalog, head - MIN(head, SAMPLE_MAX / 2) + 1, add_to_sample,
                        request->sample);
}

void steward_sample(struct steward *steward, struct sample *sample)
{
    call(take_sample, (struct request){steward, .sample = sample});
}

static void begin_wait(void *context)
{
    const struct request *request = context;

    barrier_begin(request->steward->outflow, request->number, request->text, NULL);
}

void steward_begin_wait(struct steward *steward, uint64_t wait, const char *task)
{
    call(begin_wait, (struct request){steward, task, .number = wait});
}

static void cancel_wait(void *context)
{
    const struct request *request = context;

    barrier_cancel(request->steward->outflow, request->number);
}

void steward_cancel_wait(struct steward *steward, uint64_t wait)
{
    call(cancel_wait, (struct request){steward, .number = wait});
}

static void stop(void *context)
{
    const struct request *request = context;
    struct steward *steward = request->steward;

    steward->stopping = true;
    if (steward->store->calls->interrupt)
        steward->store->calls->interrupt(steward->store);
    sidelines_stop(steward, request->text);
    outflow_stop(steward->outflow, request->text);
    if (steward->follower)
        follower_store_changed(steward->follower);
    if (steward->inflow)
        inflow_close_slaves(steward->inflow, NULL);
    loop_stop(steward->loop);
}

void steward_stop(struct steward *steward, const char *reason)
{
    call(stop, (struct request){steward, .text = reason});
}

void steward_free(struct steward *steward)
{
    loop_free(steward->loop);
    g_free(steward->health.reason);
    g_free(steward->name);
    g_free(steward);
}
