#include "controlplane/replica/intake.h"

#include "controlplane/replica/landing.h"
#include "controlplane/replica/remaker.h"
#include "controlplane/replica/signer.h"
#include "controlplane/store/content_sum.h"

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

    struct base_hint base;
    struct signer *signer;
    struct remaker *remaker;
    bool awaits_rewinding;

    bool is_resuming;
    bool has_more_to_check;

    /* The worker's while there are chunks or a batch: */
    struct remade *batch;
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

static void stop_receiving(struct intake *intake)
{
    while (intake->waiting.head)
        exchange_consumed(&intake->arrival->slave->exchange, g_queue_pop_head(&intake->waiting));
    g_clear_pointer(&intake->signer, signer_cancel);
    g_clear_pointer(&intake->remaker, remaker_cancel);
}

void intake_free(struct intake *intake)
{
    stop_receiving(intake);
    g_free(intake);
}

static bool is_writing(const struct intake *intake)
{
    return intake->count > 0 || intake->batch;
}

bool intake_is_busy(const struct intake *intake)
{
    return is_writing(intake) || intake->saving.is_out || intake->is_resuming;
}

static bool open_piece(const struct chunk *chunk, struct store_piece *piece, uint64_t *sum)
{
    struct message message;
    uint64_t number;

    return message_open(chunk, &message) && piece_decode(&message, &number, piece) &&
           piece_is_intact(chunk, piece, sum);
}

/* Progress stops short of the end: only the last piece shows that the master found all in order. */
static void put(struct intake *intake, const struct store_piece *pieces, size_t count, uint64_t sum)
{
    struct store *store = intake->store;
    struct store_op *op = &intake->arrival->change.op;
    struct checkpoint reached = {pieces[count - 1].end, sum,
                                 op->progress.is_unproven || intake->arrival->offer.may_grow};

    for (size_t i = 0; i < count; i++)
        intake->unsaved += pieces[i].length;
    store->calls->write(store, op, pieces, count);
    intake->ends_file = reached.offset == op->attributes.size;
    if (intake->ends_file)
        store->calls->finish(store, op);
    else
        op->progress = reached;
}

static void write_pieces(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct store_op *op = &intake->arrival->change.op;
    struct store_piece pieces[PIECES_PER_JOB];
    uint64_t sum = op->progress.sum;

    for (size_t i = 0; i < intake->count; i++) {
        if (!open_piece(intake->chunks[i], &pieces[i], &sum)) {
            op->error = -EBADMSG;
            return;
        }
        pieces[i].chunk = intake->chunks[i];
    }
    put(intake, pieces, intake->count, sum);
}

static void write_batch(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct store_op *op = &intake->arrival->change.op;
    const struct remade *batch = intake->batch;

    if (batch->result == REMAKE_NONSENSE) {
        op->error = -EBADMSG;
    } else if (batch->count > 0) {
        uint64_t span = batch->pieces[batch->count - 1].end - op->progress.offset;

        put(intake, batch->pieces, batch->count,
            content_sum_join(op->progress.sum, batch->sum, span));
    }
}

static void ask_for_the_rest(struct intake *intake, enum note_kind kind)
{
    struct arrival *arrival = intake->arrival;
    const struct checkpoint *held = &arrival->change.op.progress;

    intake->received = held->offset;
    exchange_note(&arrival->slave->exchange,
                  &(struct note){kind, arrival->offer.number, .held = *held, .base = intake->base});
}

/* After a wrong guess, sums may still find much. After anything else the base is given up. */
static void ask_again(struct intake *intake, enum remake_result failure)
{
    bool was_guess = failure == REMAKE_UNLIKE && !intake->signer && !intake->base.is_unlike;

    if (!was_guess)
        intake->base.size = 0;
    intake->base.is_unlike = true;
    intake->awaits_rewinding = true;
    stop_receiving(intake);
    if (!intake->arrival->withdrawn && !intake->arrival->change.op.error)
        ask_for_the_rest(intake, NOTE_WANT_AGAIN);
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
    if (intake->batch) {
        intake->base.kept += intake->batch->kept;
        if (intake->batch->result != REMAKE_DONE)
            ask_again(intake, intake->batch->result);
        remade_free(intake->arrival->slave, g_steal_pointer(&intake->batch));
    }
    go_on(intake);
}

static bool is_next(const struct intake *intake, enum message_kind kind)
{
    struct message message;

    return intake->waiting.head && message_open(intake->waiting.head->data, &message) &&
           message.kind == kind;
}

static void batch_is_ready(void *intake)
{
    go_on(intake);
}

/* Not after an interruption: a few patches can stand for hours of work. */
static void feed_remaker(struct intake *intake)
{
    if (intake->arrival->withdrawn || !is_next(intake, MESSAGE_PATCH))
        return;
    if (!intake->remaker)
        intake->remaker = remaker_new(intake->arrival, batch_is_ready, intake);
    if (remaker_wants_patch(intake->remaker))
        remaker_add(intake->remaker, g_queue_pop_head(&intake->waiting));
}

/* What the remaker has comes before all that waits. */
static void start_writing(struct intake *intake)
{
    bool is_remaking = intake->remaker && !remaker_is_idle(intake->remaker);

    if (is_remaking && !intake->arrival->withdrawn)
        intake->batch = remaker_take(intake->remaker);
    while (!is_remaking && is_next(intake, MESSAGE_PIECE) && intake->count < PIECES_PER_JOB)
        intake->chunks[intake->count++] = g_queue_pop_head(&intake->waiting);
    if (is_writing(intake))
        workers_submit(intake->arrival->slave->dock->workers, &intake->job,
                       intake->batch ? write_batch : write_pieces, written);
    feed_remaker(intake);
}

/* After an interruption, the pieces that have come are still written if they can be resumed from.
 */
static void go_on(struct intake *intake)
{
    struct arrival *arrival = intake->arrival;
    struct store_op *op = &arrival->change.op;

    if (is_writing(intake)) {
        feed_remaker(intake);
        return;
    }
    if (!op->error)
        op->error = intake->sync_error;

    bool is_wanted = !op->error && !intake->ends_file &&
                     (!arrival->withdrawn || (op->is_resumable && !arrival->is_outdated));

    if (is_wanted && !arrival->withdrawn)
        save_if_due(intake);
    if (is_wanted)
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

bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct portion *portion)
{
    struct intake *intake = arrival->intake;

    if (intake && intake->awaits_rewinding) {
        exchange_consumed(&arrival->slave->exchange, chunk);
        return true;
    }
    if (!intake || intake->is_resuming || portion->offset != intake->received ||
        portion->end > arrival->offer.attributes.size ||
        (portion->is_patch && intake->base.size == 0))
        return false;
    intake->received = portion->end;
    g_queue_push_tail(&intake->waiting, chunk);
    go_on(intake);
    return true;
}

bool intake_hear(struct arrival *arrival, const struct note *note)
{
    struct intake *intake = arrival->intake;

    if (!intake || intake->is_resuming)
        return false;
    if (intake->awaits_rewinding) {
        intake->awaits_rewinding = note->kind != NOTE_REWOUND;
        return true;
    }
    if (note->kind == NOTE_REWOUND || intake->base.size == 0)
        return false;
    if (!intake->signer || !signer_extend(intake->signer, &note->request)) {
        g_clear_pointer(&intake->signer, signer_cancel);
        intake->signer = signer_new(arrival, &note->request);
    }
    return true;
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
        ask_for_the_rest(intake, NOTE_WANT_CONTENT);
}

static uint64_t usable_base_size(const struct store *store, const struct store_op *op)
{
    uint64_t size = op->expected.type == ITEM_FILE ? op->expected.fingerprint.size : 0;

    return store->base_bytes_min > 0 && MIN(size, op->attributes.size) >= store->base_bytes_min
               ? size
               : 0;
}

void intake_begin(struct arrival *arrival)
{
    struct steward *steward = arrival->slave->inflow->steward;
    struct intake *intake = arrival->intake = g_new0(struct intake, 1);

    arrival->stage = ARRIVAL_RECEIVING;
    intake->arrival = arrival;
    intake->store = steward->store;
    intake->base.size = usable_base_size(intake->store, &arrival->change.op);
    intake->base.is_remote = intake->store->is_remote;
    intake->is_resuming = arrival->change.op.progress.offset > 0;
    if (intake->is_resuming)
        workers_submit(steward->hashers, &intake->job, check_partial, partial_checked);
    else
        ask_for_the_rest(intake, NOTE_WANT_CONTENT);
}
