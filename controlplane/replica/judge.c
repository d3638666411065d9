#include "controlplane/replica/judge.h"

#include "controlplane/replica/claims.h"
#include "controlplane/replica/examine.h"
#include "controlplane/replica/intake.h"
#include "controlplane/replica/landing.h"
#include "controlplane/replica/likeness.h"
#include "controlplane/replica/nested.h"

#include <errno.h>

/* Of arrivals that are judged again; the first time, a message is a job. */
enum {
    ARRIVALS_PER_JOB = 128
};

/* Below this, to hash a file takes less than another round trip may. */
#define HEAD_FIRST_BYTES (UINT64_C(64) << 20)

/* A message with content, consumed when the last job that needs it is back. */
struct loan {
    struct slave *slave;
    struct chunk *chunk;
    size_t jobs;
};

struct hearing {
    struct job job;
    struct steward *steward;
    struct loan *loan; /* or NULL */
    size_t count;
    struct arrival *arrivals[];
};

static void ask_for_lineage(struct arrival *arrival)
{
    arrival->stage = ARRIVAL_QUERYING;
    exchange_note(&arrival->slave->exchange,
                  &(struct note){.kind = NOTE_QUERY, .number = arrival->offer.number});
}

static void ask_for_digests(struct arrival *arrival);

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
    if (comparison->is_of_head && comparison->likeness != LIKENESS_DIFFERENT) {
        *comparison = (struct comparison){.key = comparison->key, .subject = comparison->subject};
        ask_for_digests(arrival);
    } else {
        arrival_admit(arrival);
    }
}

static void learn_own_digest(void *context, const struct digest *digest, int error)
{
    struct arrival *arrival = context;

    arrival->comparison->hashing = NULL;
    if (likeness_must_wait(error)) {
        arrival->change.op.error = error;
        arrival_end(arrival, OUTCOME_FAILED);
        return;
    }
    arrival->comparison->ours = *digest;
    arrival->comparison->unreadable = error != 0;
    compare_if_complete(arrival);
}

/* Both ends hash at the same time. */
static void ask_for_digests(struct arrival *arrival)
{
    struct comparison *comparison = arrival->comparison;
    struct digest_request wanted = {hashing_draw_key(), comparison->is_of_head};

    comparison->hashing = hashing_start(arrival->slave->inflow->steward, comparison->key,
                                        &comparison->subject, &wanted, learn_own_digest, arrival);
    arrival->stage = ARRIVAL_COMPARING;
    exchange_note(&arrival->slave->exchange,
                  &(struct note){NOTE_WANT_DIGEST, arrival->offer.number, .wanted = wanted});
}

/* A file with another time has probably been written to, and its head may show that. */
static void begin_comparison(struct arrival *arrival)
{
    const struct attributes *offered = &arrival->offer.attributes;
    struct comparison *comparison = arrival->comparison = g_new0(struct comparison, 1);

    comparison->key = arrival->step == STEP_COMPARE ? arrival->offer.key : arrival->offer.move.from;
    comparison->subject = arrival->change.op.expected;
    comparison->is_of_head =
        offered->size >= HEAD_FIRST_BYTES &&
        comparison->subject.fingerprint.modified_ns != wrapped_ns(offered->modified);
    ask_for_digests(arrival);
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

/* What stood in its path may be about to become a directory, or have just become one. */
static bool tries_path_again(struct arrival *arrival)
{
    struct store_op *op = &arrival->change.op;

    if ((op->error != -ENOTDIR && op->error != -ELOOP) || op->staged)
        return false;
    if (!claims_wait_for_path(arrival)) {
        if (arrival->judged_again)
            return false;
        arrival->judged_again = true;
        judge_soon(arrival);
    }
    op->error = 0;
    return true;
}

static bool displaces_directory(const struct arrival *arrival)
{
    const struct store_op *op = &arrival->change.op;

    return step_changes_store(arrival->step) && op->expected.type == ITEM_DIRECTORY &&
           op->kind != STORE_DIRECTORY && op->kind != STORE_REMOVE;
}

/* A bucket can hold `x` beside `x/y`. */
static bool would_displace_objects(const struct arrival *arrival)
{
    return displaces_directory(arrival) && arrival->offer.has_bare_parents &&
           claims_any_alive_beneath(arrival);
}

/* The deletes of what a directory holds may come by the other subtask, or be parked. */
static bool displaces_directory_too_soon(const struct arrival *arrival)
{
    return displaces_directory(arrival) && arrival->change.op.deletes_displaced &&
           !arrival->offer.is_final && claims_any_beneath(arrival);
}

/* What this store cannot hold is not there to be deleted. */
static bool deletes_the_impossible(const struct arrival *arrival)
{
    int error = arrival->change.op.error;

    return arrival->offer.attributes.type == ITEM_ABSENT && !arrival->withdrawn &&
           (error == -STORE_ENAME || (error == -ENAMETOOLONG && arrival->crossing));
}

static void take_step(struct arrival *arrival)
{
    const struct store_op *op = &arrival->change.op;

    arrival_drop_content(arrival);
    if (!arrival->withdrawn && tries_path_again(arrival))
        return;
    if (deletes_the_impossible(arrival)) {
        arrival->change.op.error = 0;
        arrival_end(arrival, OUTCOME_DUPLICATE);
    } else if (op->error || arrival->withdrawn) {
        arrival_end(arrival, OUTCOME_WITHDRAWN);
    } else if (arrival->step == STEP_DUPLICATE) {
        arrival_end(arrival, arrival->has_landed ? OUTCOME_LANDED : OUTCOME_DUPLICATE);
    } else if (arrival->step == STEP_NEWER) {
        arrival_end(arrival, arrival->differs ? OUTCOME_NEWER_AND_DIFFERENT : OUTCOME_NEWER);
    } else if (arrival->step == STEP_MINT) {
        claims_wait_for_mint(arrival);
    } else if (arrival->step == STEP_QUERY) {
        ask_for_lineage(arrival);
    } else if (arrival->step == STEP_COMPARE || arrival->step == STEP_COMPARE_OLD_NAME) {
        begin_comparison(arrival);
    } else if (nested_would_hide(arrival)) {
        arrival->change.op.error = -STORE_ENAME;
        arrival_end(arrival, OUTCOME_FAILED);
    } else if (would_displace_objects(arrival)) {
        arrival->change.op.error = -STORE_ETAKEN;
        arrival_end(arrival, OUTCOME_FAILED);
    } else if (displaces_directory_too_soon(arrival)) {
        arrival_end(arrival, OUTCOME_NOT_EMPTY);
    } else if (arrival->sibling_stale) {
        arrival->change.op.dropped = 0;
        claims_seek_other_sibling(arrival);
    } else if (arrival->step == STEP_TRANSFER && op->content_from == CONTENT_WRITTEN) {
        intake_begin(arrival);
    } else {
        landing_add(arrival);
    }
}

static void hear(struct job *job)
{
    struct hearing *hearing = CONTAINER_OF(job, struct hearing, job);

    examine(hearing->steward, hearing->arrivals, hearing->count);
}

static void repay(struct loan *loan)
{
    if (!loan || --loan->jobs > 0)
        return;
    exchange_consumed(&loan->slave->exchange, loan->chunk);
    slave_unref(loan->slave);
    g_free(loan);
}

static void heard(struct job *job)
{
    g_autofree struct hearing *hearing = CONTAINER_OF(job, struct hearing, job);

    repay(hearing->loan);
    for (size_t i = 0; i < hearing->count; i++)
        take_step(hearing->arrivals[i]);
}

/* Hard links are admitted file by file, and land far more cheaply directory by directory. */
static int compare_links(const void *a, const void *b)
{
    const struct arrival *left = *(struct arrival *const *)a;
    const struct arrival *right = *(struct arrival *const *)b;

    if (left->sibling && right->sibling)
        return strcmp(left->offer.key, right->offer.key);
    return (left->sibling != NULL) - (right->sibling != NULL);
}

static void start_hearings(struct dock *dock, size_t usual_share, struct loan *loan)
{
    size_t total = dock->unjudged->len;
    size_t share = dock_share(dock, total, usual_share);

    g_ptr_array_sort(dock->unjudged, compare_links);
    for (size_t first = 0; first < total; first += share) {
        size_t count = MIN(share, total - first);
        struct hearing *hearing = g_malloc(sizeof(*hearing) + count * sizeof(struct arrival *));

        hearing->steward = dock->inflow->steward;
        hearing->loan = loan;
        hearing->count = count;
        memcpy(hearing->arrivals, dock->unjudged->pdata + first, count * sizeof(struct arrival *));
        if (loan)
            loan->jobs++;
        workers_submit(dock->workers, &hearing->job, hear, heard);
    }
    g_ptr_array_set_size(dock->unjudged, 0);
}

void judge_soon(struct arrival *arrival)
{
    struct dock *dock = arrival->slave->dock;

    arrival->stage = ARRIVAL_JUDGING;
    if (dock->unjudged->len == 0)
        timer_start(&dock->judge_timer, 0);
    g_ptr_array_add(dock->unjudged, arrival);
}

void judge_waiting(void *dock)
{
    start_hearings(dock, ARRIVALS_PER_JOB, NULL);
}

void judge_with_content(struct slave *slave, struct chunk *chunk)
{
    struct loan *loan = g_new(struct loan, 1);

    *loan = (struct loan){slave_ref(slave), chunk, 1};
    start_hearings(slave->dock, slave->dock->unjudged->len, loan);
    repay(loan);
}
