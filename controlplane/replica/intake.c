#include "controlplane/replica/intake.h"

#include "controlplane/replica/landing.h"

#include <errno.h>

enum {
    PIECES_PER_JOB = 8
};

struct intake {
    struct job job;
    struct arrival *arrival;
    uint64_t received; /* the offset of the piece that is due */
    GQueue waiting;

    /* The worker's while `count` is not 0: */
    size_t count;
    struct chunk *chunks[PIECES_PER_JOB];
    bool ends_file;
};

struct intake *intake_new(struct arrival *arrival)
{
    struct intake *intake = g_new0(struct intake, 1);

    intake->arrival = arrival;
    return intake;
}

void intake_free(struct intake *intake)
{
    while (intake->waiting.head)
        exchange_consumed(&intake->arrival->slave->exchange, g_queue_pop_head(&intake->waiting));
    g_free(intake);
}

bool intake_is_busy(const struct intake *intake)
{
    return intake->count > 0;
}

static bool open_piece(const struct chunk *chunk, struct store_piece *piece)
{
    struct message message;
    uint64_t number;

    return message_is_intact(chunk) && message_open(chunk, &message) &&
           piece_decode(&message, &number, piece);
}

static void write_pieces(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct store *store = intake->arrival->slave->inflow->steward->store;
    struct store_op *op = &intake->arrival->change.op;
    struct store_piece pieces[PIECES_PER_JOB];

    for (size_t i = 0; i < intake->count; i++) {
        if (!open_piece(intake->chunks[i], &pieces[i])) {
            op->error = -EBADMSG;
            return;
        }
    }
    store->calls->write(store, op, pieces, intake->count);
    if (intake->ends_file)
        store->calls->finish(store, op);
}

static void start_writing(struct intake *intake);

static void written(struct job *job)
{
    struct intake *intake = CONTAINER_OF(job, struct intake, job);
    struct arrival *arrival = intake->arrival;

    for (size_t i = 0; i < intake->count; i++)
        exchange_consumed(&arrival->slave->exchange, intake->chunks[i]);
    intake->count = 0;
    if (arrival->change.op.error || (arrival->withdrawn && !intake->ends_file)) {
        arrival_end(arrival, OUTCOME_WITHDRAWN);
    } else if (intake->ends_file) {
        g_clear_pointer(&arrival->intake, intake_free);
        landing_add(arrival);
    } else if (intake->waiting.head) {
        start_writing(intake);
    }
}

static void start_writing(struct intake *intake)
{
    struct arrival *arrival = intake->arrival;

    while (intake->waiting.head && intake->count < PIECES_PER_JOB)
        intake->chunks[intake->count++] = g_queue_pop_head(&intake->waiting);
    intake->ends_file = !intake->waiting.head && intake->received == arrival->offer.attributes.size;
    workers_submit(arrival->slave->dock->workers, &intake->job, write_pieces, written);
}

bool intake_add(struct arrival *arrival, struct chunk *chunk, const struct store_piece *piece)
{
    struct intake *intake = arrival->intake;

    if (!intake || piece->offset != intake->received || piece->end > arrival->offer.attributes.size)
        return false;
    intake->received = piece->end;
    g_queue_push_tail(&intake->waiting, chunk);
    if (!intake_is_busy(intake))
        start_writing(intake);
    return true;
}
