#include "controlplane/replica/judge.h"

#include "controlplane/replica/examine.h"
#include "controlplane/replica/intake.h"
#include "controlplane/replica/landing.h"

/* Of arrivals that are judged again; the first time, a message is a job. */
enum {
    ARRIVALS_PER_JOB = 128
};

struct hearing {
    struct job job;
    struct steward *steward;
    struct slave *slave; /* with `chunk`, or NULL */
    struct chunk *chunk;
    size_t count;
    struct arrival *arrivals[];
};

static void ask(struct arrival *arrival, enum note_kind question, enum arrival_stage stage)
{
    arrival->stage = stage;
    exchange_note(&arrival->slave->exchange,
                  &(struct note){.kind = question, .number = arrival->offer.number});
}

static void compare_if_complete(struct arrival *arrival)
{
    struct comparison *comparison = arrival->comparison;

    if (comparison->hashing || !comparison->heard)
        return;
    if (comparison->unreadable || memcmp(comparison->ours.content, comparison->theirs.content,
                                         sizeof(comparison->ours.content)) != 0)
        comparison->likeness = LIKENESS_DIFFERENT;
    else if (comparison->ours.layout != comparison->theirs.layout)
        comparison->likeness = LIKENESS_SAME_BUT_HOLES;
    else
        comparison->likeness = LIKENESS_SAME;
    arrival_admit(arrival);
}

static void learn_own_digest(void *context, const struct digest *digest, int error)
{
    struct arrival *arrival = context;

    arrival->comparison->hashing = NULL;
    arrival->comparison->ours = *digest;
    arrival->comparison->unreadable = error != 0;
    compare_if_complete(arrival);
}

/* Both ends hash at the same time. */
static void begin_comparison(struct arrival *arrival)
{
    struct comparison *comparison = arrival->comparison = g_new0(struct comparison, 1);

    comparison->subject = arrival->change.op.expected;
    comparison->hashing = hashing_start(arrival->slave->inflow->steward, arrival->offer.key,
                                        &comparison->subject, learn_own_digest, arrival);
    ask(arrival, NOTE_WANT_DIGEST, ARRIVAL_COMPARING);
}

bool judge_learn_digest(struct arrival *arrival, const struct digest *digest)
{
    if (arrival->stage != ARRIVAL_COMPARING || arrival->comparison->heard)
        return false;
    arrival->comparison->theirs = *digest;
    arrival->comparison->heard = true;
    compare_if_complete(arrival);
    return true;
}

bool judge_learn_lineage(struct arrival *arrival, const struct lineage *lineage)
{
    if (arrival->stage != ARRIVAL_QUERYING)
        return false;
    arrival->change.lineage = lineage_copy(lineage);
    arrival_admit(arrival);
    return true;
}

static void forget_sibling(struct arrival *arrival)
{
    struct catalog *catalog = arrival->slave->inflow->steward->catalog;
    struct record record;
    g_autofree char *sibling = catalog_find_sibling(catalog, &arrival->offer.link, &record);

    if (g_strcmp0(sibling, arrival->change.op.link_key) == 0)
        catalog_set_sibling(catalog, arrival->offer.link.group, NULL);
    arrival->change.op.dropped = 0;
}

static void take_step(struct arrival *arrival)
{
    const struct store_op *op = &arrival->change.op;

    arrival_drop_content(arrival);
    if (op->error || arrival->withdrawn) {
        arrival_end(arrival, OUTCOME_WITHDRAWN);
    } else if (arrival->step == STEP_DUPLICATE) {
        arrival_end(arrival, OUTCOME_DUPLICATE);
    } else if (arrival->step == STEP_NEWER) {
        arrival_end(arrival, arrival->differs ? OUTCOME_NEWER_AND_DIFFERENT : OUTCOME_NEWER);
    } else if (arrival->step == STEP_QUERY) {
        ask(arrival, NOTE_QUERY, ARRIVAL_QUERYING);
    } else if (arrival->step == STEP_COMPARE) {
        begin_comparison(arrival);
    } else if (arrival->sibling_stale) {
        forget_sibling(arrival);
        arrival_admit(arrival);
    } else if (arrival->step == STEP_TRANSFER && op->content_from == CONTENT_WRITTEN) {
        arrival->intake = intake_new(arrival);
        ask(arrival, NOTE_WANT_CONTENT, ARRIVAL_RECEIVING);
    } else {
        landing_add(arrival);
    }
}

static void hear(struct job *job)
{
    struct hearing *hearing = CONTAINER_OF(job, struct hearing, job);

    examine(hearing->steward, hearing->arrivals, hearing->count);
}

static void heard(struct job *job)
{
    g_autofree struct hearing *hearing = CONTAINER_OF(job, struct hearing, job);

    if (hearing->slave) {
        exchange_consumed(&hearing->slave->exchange, hearing->chunk);
        slave_unref(hearing->slave);
    }
    for (size_t i = 0; i < hearing->count; i++)
        take_step(hearing->arrivals[i]);
}

static void start_hearing(struct inflow *inflow, size_t first, size_t count, struct slave *slave,
                          struct chunk *chunk)
{
    struct hearing *hearing = g_malloc(sizeof(*hearing) + count * sizeof(struct arrival *));

    hearing->steward = inflow->steward;
    hearing->slave = slave;
    hearing->chunk = chunk;
    hearing->count = count;
    for (size_t i = 0; i < count; i++)
        hearing->arrivals[i] = inflow->unjudged->pdata[first + i];
    workers_submit(inflow->workers, &hearing->job, hear, heard);
}

void judge_soon(struct arrival *arrival)
{
    struct inflow *inflow = arrival->slave->inflow;

    arrival->stage = ARRIVAL_JUDGING;
    if (inflow->unjudged->len == 0)
        timer_start(&inflow->judge_timer, 0);
    g_ptr_array_add(inflow->unjudged, arrival);
}

void judge_waiting(void *context)
{
    struct inflow *inflow = context;
    size_t count = inflow->unjudged->len;

    for (size_t first = 0; first < count; first += ARRIVALS_PER_JOB)
        start_hearing(inflow, first, MIN(ARRIVALS_PER_JOB, count - first), NULL, NULL);
    g_ptr_array_set_size(inflow->unjudged, 0);
}

void judge_with_content(struct slave *slave, struct chunk *chunk)
{
    struct inflow *inflow = slave->inflow;

    start_hearing(inflow, 0, inflow->unjudged->len, slave_ref(slave), chunk);
    g_ptr_array_set_size(inflow->unjudged, 0);
}
