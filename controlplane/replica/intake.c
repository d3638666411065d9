#include "controlplane/replica/intake.h"

#include "controlplane/replica/landing.h"

#include <errno.h>

enum {
    PIECES_PER_JOB = 8
};

struct intake {
    struct job job;
    struct arrival *arrival;
    struct store *store;
    uint64_t received; /* the offset of the piece that is due */
    GQueue waiting;

    bool is_resuming;
    bool has_more_to_check;

    /* The worker's while `count` is not 0: */
    size_t count;
    struct chunk *chunks[PIECES_PER_JOB];
    bool ends_file;
    uint64_t unsaved; /* bytes of data since the last checkpoint began */

    /* Another worker's while it `is_out`. */
    struct {
        struct job job;
        bool is_out;
        struct checkpoint reached;
        int result;
    } saving;
    int sync_error;
};

void intake_free(struct intake *intake)
{
    while (intake->waiting.head)
        exchange_consumed(&intake->arrival->slave->exchange, g_queue_pop_head(&intake->waiting));
    g_free(intake);
}

bool intake_is_busy(const struct intake *intake)
{
    return intake->count > 0 || intake->saving.is_out || intake->is_resuming;
}

static bool open_piece(const struct chunk *chunk, struct store_piece *piece, uint64_t *sum)
{
    struct message message;
    uint64_t number;

    return message_open(chunk, &message) && piece_decode(&message, &number, piece) &&
           piece_is_intact(chunk, piece, sum);
}

/* Progress stops short of the end: only the last piece shows that the master found all in order. */
static void write_pieces(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct store *store = intake->store;
    struct store_op *op = &intake->arrival->change.op;
    struct store_piece pieces[PIECES_PER_JOB];
    struct checkpoint reached = op->progress;

    for (size_t i = 0; i < intake->count; i++) {
        if (!open_piece(intake->chunks[i], &pieces[i], &reached.sum)) {
            op->error = -EBADMSG;
            return;
        }
        reached.offset = pieces[i].end;
        intake->unsaved += pieces[i].length;
    }
    store->calls->write(store, op, pieces, intake->count);
    reached.is_unproven |= intake->arrival->offer.may_grow;
    if (intake->ends_file)
        store->calls->finish(store, op);
    else
        op->progress = reached;
}

static void go_on(struct intake *intake);

static void save(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, saving.job);

    intake->saving.result = intake->store->calls->checkpoint(
        intake->store, &intake->arrival->change.op, &intake->saving.reached);
}

static void saved(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, saving.job);

    intake->saving.is_out = false;
    intake->sync_error = intake->saving.result;
    go_on(intake);
}

static void save_if_due(struct intake *intake)
{
    const struct store_op *op = &intake->arrival->change.op;

    if (!op->is_resumable || intake->saving.is_out ||
        intake->unsaved < intake->store->checkpoint_bytes)
        return;
    intake->unsaved = 0;
    intake->saving.is_out = true;
    intake->saving.reached = op->progress;
    workers_submit(intake->arrival->slave->inflow->checkpointers, &intake->saving.job, save, saved);
}

static void written(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);

    for (size_t i = 0; i < intake->count; i++)
        exchange_consumed(&intake->arrival->slave->exchange, intake->chunks[i]);
    intake->count = 0;
    go_on(intake);
}

static void start_writing(struct intake *intake)
{
    struct arrival *arrival = intake->arrival;

    while (intake->waiting.head && intake->count < PIECES_PER_JOB)
        intake->chunks[intake->count++] = g_queue_pop_head(&intake->waiting);
    intake->ends_file = !intake->waiting.head && intake->received == arrival->offer.attributes.size;
    workers_submit(arrival->slave->dock->workers, &intake->job, write_pieces, written);
}

/* After an interruption, what has come is still written if it can be resumed from. */
static void go_on(struct intake *intake)
{
    struct arrival *arrival = intake->arrival;
    struct store_op *op = &arrival->change.op;

    if (intake->count > 0)
        return;
    if (!op->error)
        op->error = intake->sync_error;

    bool is_wanted = !op->error && !intake->ends_file &&
                     (!arrival->withdrawn || (op->is_resumable && !arrival->is_outdated));

    if (is_wanted && !arrival->withdrawn)
        save_if_due(intake);
    if (is_wanted && intake->waiting.head)
        start_writing(intake);
    if (intake_is_busy(intake))
        return;
    if (op->error || (arrival->withdrawn && !intake->ends_file)) {
        arrival_end(arrival, OUTCOME_WITHDRAWN);
    } else if (intake->ends_file) {
        g_clear_pointer(&arrival->intake, intake_free);
        landing_add(arrival);
    }
}

bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct store_piece *piece)
{
    struct intake *intake = arrival->intake;

    if (!intake || intake->is_resuming || piece->offset != intake->received ||
        piece->end > arrival->offer.attributes.size)
        return false;
    intake->received = piece->end;
    g_queue_push_tail(&intake->waiting, chunk);
    go_on(intake);
    return true;
}

static void ask_for_the_rest(struct intake *intake)
{
    struct arrival *arrival = intake->arrival;
    const struct checkpoint *held = &arrival->change.op.progress;

    intake->received = held->offset;
    exchange_note(&arrival->slave->exchange,
                  &(struct note){NOTE_WANT_CONTENT, arrival->offer.number, .held = *held});
}

static void check_partial(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);

    intake->has_more_to_check =
        intake->store->calls->resume(intake->store, &intake->arrival->change.op);
}

/* A lost link does not end the check, or one that fails often would never see it done. */
static void partial_checked(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct arrival *arrival = intake->arrival;
    struct steward *steward = arrival->slave->inflow->steward;

    if (intake->has_more_to_check && !steward->stopping && !arrival->is_outdated) {
        workers_submit(steward->hashers, job, check_partial, partial_checked);
        return;
    }
    intake->is_resuming = false;
    if (intake->has_more_to_check || arrival->withdrawn || arrival->change.op.error)
        arrival_end(arrival, OUTCOME_WITHDRAWN);
    else
        ask_for_the_rest(intake);
}

void intake_begin(struct arrival *arrival)
{
    struct steward *steward = arrival->slave->inflow->steward;
    struct intake *intake = arrival->intake = g_new0(struct intake, 1);

    arrival->stage = ARRIVAL_RECEIVING;
    intake->arrival = arrival;
    intake->store = steward->store;
    intake->is_resuming = arrival->change.op.progress.offset > 0;
    if (intake->is_resuming)
        workers_submit(steward->hashers, &intake->job, check_partial, partial_checked);
    else
        ask_for_the_rest(intake);
}
