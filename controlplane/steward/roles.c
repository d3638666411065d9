#include "controlplane/steward/roles.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/config/entry.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/scanner.h"
#include "controlplane/replica/patrol.h"
#include "controlplane/replica/slave.h"
#include "controlplane/steward/discard.h"
#include "controlplane/steward/fields.h"
#include "controlplane/steward/health.h"
#include "controlplane/steward/sideline.h"
#include "controlplane/steward/unsent.h"

#include <inttypes.h>

enum phase {
    PHASE_CHECKING,
    PHASE_PROBING, /* its job is out, so it is not freed yet */
    PHASE_PATROLLING,
    PHASE_FLUSHING,
    PHASE_SCANNING,
    PHASE_COUNTING,
    PHASE_DISCARDING,
    PHASE_FINISHING, /* nor here */
    PHASE_FINISHED,
};

struct role_work {
    struct sideline sideline;
    struct steward *steward;
    struct role_request request;
    json_t *report; /* NULL once it has ended */
    struct timer timer;
    enum phase phase;
    uint64_t ticket;
    struct discard *discard;

    uint64_t next; /* in the oplog */
    uint64_t unsent;
    uint64_t stranded;
    char *first_stranded;

    /* The job's. */
    struct job job;
    struct store_config *source; /* a source that is to accept */
    struct store_config *bucket; /* one that is to be writable */
    char *identity;
    GError *error;
};

static void work_free(struct role_work *work)
{
    g_clear_error(&work->error);
    g_free(work->identity);
    g_clear_pointer(&work->source, store_entries.free);
    g_clear_pointer(&work->bucket, store_entries.free);
    g_free(work->first_stranded);
    g_free(work);
}

static bool has_job_out(const struct role_work *work)
{
    return work->phase == PHASE_PROBING || work->phase == PHASE_FINISHING;
}

static void cancel(struct role_work *work)
{
    sideline_leave(work->steward, &work->sideline);
    timer_stop(&work->timer);
    g_clear_pointer(&work->discard, discard_cancel);
    json_decref(g_steal_pointer(&work->report));
    if (!has_job_out(work))
        work_free(work);
}

static void end(struct role_work *work, const char *failure)
{
    json_object_set_new(work->report, "done", json_true());
    field_text(work->report, "failure", failure);
    work->request.deliver(work->request.context, work->request.number,
                          g_steal_pointer(&work->report));
    cancel(work);
}

static void stop(struct sideline *sideline, const char *reason)
{
    end(CONTAINER_OF(sideline, struct role_work, sideline), reason);
}

/* The check comes again, since identifying takes whatever is at the location, or makes it. */
static void identify(struct role_work *work)
{
    struct store *store = work->steward->store;
    struct store_options options = config_store_options(work->source);
    g_autofree char *canonical = NULL;
    uint64_t free_bytes;

    options.identity = NULL;
    options.accepting = true;
    if (store->calls->check(store, &free_bytes, &work->error) &&
        store_identify(&options, &canonical, &work->identity, &work->error))
        store->calls->check(store, &free_bytes, &work->error);
}

static void make_durable(struct job *job)
{
    struct role_work *work = CONTAINER_OF(job, struct role_work, job);
    struct database *database = work->steward->host.database;

    if (work->source)
        identify(work);
    if (!database_sync(database) && !work->error)
        error_set(&work->error, "the catalog failed: %s", database_failure(database));
}

static void made_durable(struct job *job)
{
    struct role_work *work = CONTAINER_OF(job, struct role_work, job);

    work->phase = PHASE_FINISHED;
    if (!work->report) {
        work_free(work);
        return;
    }
    if (work->identity)
        field_text(work->report, "identity", work->identity);
    end(work, work->error ? work->error->message : NULL);
}

static void finish(struct role_work *work)
{
    work->phase = PHASE_FINISHING;
    catalog_commit(work->steward->catalog);
    workers_submit(work->steward->upkeep, &work->job, make_durable, made_durable);
}

static void prepare_promotion(struct role_work *work)
{
    const struct steward *steward = work->steward;
    const struct catalog_totals *totals = &steward->catalog->totals;
    g_autoptr(GHashTable) named = g_hash_table_new(g_str_hash, g_str_equal);
    json_t *connected = json_array();

    for (const GList *link = steward->inflow->slaves.head; link; link = link->next) {
        const struct slave *slave = link->data;

        if (g_hash_table_add(named, slave->sender))
            json_array_append_new(connected, json_string(slave->sender));
    }
    json_object_set_new(work->report, "connected", connected);
    json_object_set_new(work->report, "whole", json_boolean(totals->whole));
    field_number(work->report, "foreign", steward->inflow->mending.wanted.count);
    field_time(work->report, "last_heard", totals->last_heard);
    field_time(work->report, "last_received", totals->last_received);
    if (!totals->whole && !work->request.force) {
        end(work, "its first copy never finished, so it may lack keys; let `spate wait` at its "
                  "source succeed first, or pass --force");
        return;
    }
    unsent_begin_term(steward->catalog);
    finish(work);
}

/* What a replica has lost must not travel as a delete once it is writable. */
static void patrol_before_promotion(struct role_work *work)
{
    struct steward *steward = work->steward;

    if (work->request.force || !steward->catalog->totals.whole) {
        prepare_promotion(work);
        return;
    }
    work->phase = PHASE_PATROLLING;
    steward->patrol->forgets_lost = true;
    patrol_request(steward->patrol);
}

/* A server that `store add --writable` would refuse is refused here too, even with --force. */
static void probe(struct job *job)
{
    struct role_work *work = CONTAINER_OF(job, struct role_work, job);
    struct store_options options = config_store_options(work->bucket);
    g_autofree char *canonical = NULL;
    g_autofree char *identity = NULL;

    options.identity = NULL;
    options.writable = true;
    store_identify(&options, &canonical, &identity, &work->error);
}

static void probed(struct job *job)
{
    struct role_work *work = CONTAINER_OF(job, struct role_work, job);

    work->phase = PHASE_PATROLLING;
    if (!work->report)
        work_free(work);
    else if (work->error)
        end(work, work->error->message);
    else
        patrol_before_promotion(work);
}

static void begin_promotion(struct role_work *work)
{
    if (!work->bucket) {
        patrol_before_promotion(work);
        return;
    }
    work->phase = PHASE_PROBING;
    workers_submit(work->steward->upkeep, &work->job, probe, probed);
}

static void discarded(void *context, const struct discard_result *result)
{
    struct role_work *work = context;

    work->discard = NULL;
    field_number(work->report, "discarded", result->discarded);
    field_number(work->report, "kept_aside", result->kept_aside);
    if (result->failure) {
        error_set(&work->error, "%" PRIu64 " %s cannot be moved aside, such as %s", result->stuck,
                  result->stuck == 1 ? "file" : "files", result->failure);
    }
    finish(work);
}

static void tally(void *context, const char *key, const struct record *record,
                  enum delivery delivery)
{
    struct role_work *work = context;

    (void)record;
    if (delivery == DELIVERY_WITHHELD || !key_tally(key))
        return;
    work->unsent++;
    if (delivery == DELIVERY_STRANDED && work->stranded++ == 0)
        work->first_stranded = text_escape(key);
}

static void count_slice(struct role_work *work)
{
    if (unsent_visit_slice(work->steward, &work->next, tally, work)) {
        timer_start(&work->timer, 0);
    } else if (work->stranded > 0 && !work->request.force) {
        g_autofree char *failure = g_strdup_printf(
            "no task would send %" PRIu64 " %s made here, such as to \"%s\"; add a task from this "
            "store, or pass --discard to move what is unsent aside, or --force to leave it",
            work->stranded, work->stranded == 1 ? "change" : "changes", work->first_stranded);

        end(work, failure);
    } else {
        field_number(work->report, "unsent", work->unsent);
        field_number(work->report, "stranded", work->stranded);
        finish(work);
    }
}

/* NULL if the scan saw everything. */
static char *scan_trouble(const struct scanner *scanner)
{
    static const char remedy[] =
        "so changes may be unknown; mend that, or pass --force or --discard";

    if (scanner->failures->len == 0 && !scanner->ignored_failures)
        return NULL;
    if (scanner->failures->len == 0)
        return g_strconcat("a part that no task covers cannot be scanned, ", remedy, NULL);

    const struct scan_failure *first = &g_array_index(scanner->failures, struct scan_failure, 0);
    g_autofree char *key = text_escape(first->key);

    return g_strdup_printf("/%s cannot be scanned (%s), %s", key, store_strerror(first->error),
                           remedy);
}

static void take_in(struct role_work *work)
{
    struct steward *steward = work->steward;

    if (work->phase == PHASE_FLUSHING && follower_has_flushed(steward->follower, work->ticket)) {
        work->phase = PHASE_SCANNING;
        work->ticket = steward->scanner->ignored_failures ? scanner_await(steward->scanner)
                                                          : follower_await_scan(steward->follower);
    }
    if (work->phase == PHASE_SCANNING && rounds_served(&steward->scanner->scans, work->ticket)) {
        g_autofree char *trouble = work->request.force ? NULL : scan_trouble(steward->scanner);

        work->phase = PHASE_COUNTING;
        if (trouble) {
            end(work, trouble);
            return;
        }
    }
    if (work->phase == PHASE_COUNTING)
        count_slice(work);
}

static void go_past_check(struct role_work *work)
{
    switch (work->request.step) {
    case ROLE_CHECK:
    case ROLE_GROW:
        finish(work);
        break;
    case ROLE_PREPARE_PROMOTION:
        begin_promotion(work);
        break;
    case ROLE_PREPARE_DEMOTION:
        work->phase = PHASE_FLUSHING;
        work->ticket = follower_flush(work->steward->follower);
        break;
    case ROLE_DISCARD:
        work->phase = PHASE_DISCARDING;
        work->discard = discard_start(work->steward, discarded, work);
        break;
    }
}

/* A key that is lost, and was not seen to be, would pass for deleted. */
static void conclude_patrol(struct role_work *work)
{
    int failure = work->steward->patrol->failure;

    if (!failure) {
        prepare_promotion(work);
        return;
    }
    g_autofree char *reason =
        g_strdup_printf("not every key could be looked at (%s); try again, or pass --force",
                        store_strerror(failure));

    end(work, reason);
}

static void advance(void *context)
{
    struct role_work *work = context;
    const struct health *health = &work->steward->health;
    bool is_checking = work->phase == PHASE_CHECKING;

    if (has_job_out(work) || (is_checking && !rounds_served(&health->checks, work->ticket)))
        return;
    if (health->state == STORE_MISSING && work->request.discarding && !work->source)
        finish(work);
    else if (health->state == STORE_MISSING)
        end(work, health->reason);
    else if (is_checking)
        go_past_check(work);
    else if (work->phase != PHASE_PATROLLING)
        take_in(work);
    else if (!patrol_is_awaited(work->steward->patrol))
        conclude_patrol(work);
}

static void begin(void *context)
{
    struct role_work *work = context;

    timer_init(&work->timer, work->steward->loop, advance, work);
    work->sideline = (struct sideline){.stop = stop, .wake = &work->timer};
    sideline_join(work->steward, &work->sideline);
    work->ticket = health_check(work->steward);
}

void role_step_begin(struct steward *steward, const struct store_config *store,
                     const struct role_request *request)
{
    struct role_work *work = g_new(struct role_work, 1);

    *work = (struct role_work){.steward = steward, .request = *request, .report = json_object()};
    work->request.discarding &= request->step == ROLE_PREPARE_DEMOTION;
    if (request->step == ROLE_PREPARE_DEMOTION && !store->accept[0])
        work->source = entry_copy(&store_entries, store);
    if (request->step == ROLE_PREPARE_PROMOTION && store_is_bucket(store->location))
        work->bucket = entry_copy(&store_entries, store);
    loop_call(steward->loop, begin, work);
}

struct cancellation {
    struct steward *steward;
    uint64_t number;
};

static void find_and_cancel(void *context)
{
    const struct cancellation *cancellation = context;

    for (const GList *link = cancellation->steward->sidelines.head; link; link = link->next) {
        struct role_work *work = CONTAINER_OF(link->data, struct role_work, sideline);

        if (work->sideline.stop == stop && work->request.number == cancellation->number) {
            cancel(work);
            return;
        }
    }
}

void role_step_cancel(struct steward *steward, uint64_t number)
{
    loop_call(steward->loop, find_and_cancel, &(struct cancellation){steward, number});
}
