#include "controlplane/store/s3/convoy.h"

#include "controlplane/store/s3/writes.h"

#include <errno.h>

struct convoy {
    struct bucket *bucket;
    struct store_op *op;
    struct roster *roster;
    struct enrolment wanted;
    struct s3_request creation;
    GQueue parts;    /* those that are not freed yet, in order */
    uint32_t closed; /* so many parts have all their content */
    bool is_completed;

    GMutex lock; /* of all that follows */
    GCond changed;
    struct enrolment *enrolment;
    struct receipt *receipts; /* NULL until it has begun or resumed */
    uint64_t *sums;           /* of all up to the end of each part */
    GQueue unsent;            /* they wait for the opening */
    uint32_t acknowledged;    /* so many parts from the first on */
    bool is_opening;
    int error;
};

static bool may_pass(int error)
{
    return error == -STORE_EUNREACHABLE || error == -STORE_ESERVER || error == -ECANCELED ||
           error == -STORE_ELEASE;
}

static const struct layout *layout_of(const struct convoy *convoy)
{
    return &convoy->wanted.upload.layout;
}

struct convoy *convoy_new(struct bucket *bucket, struct store_op *op, const struct layout *layout)
{
    struct convoy *convoy = g_new(struct convoy, 1);

    *convoy = (struct convoy){bucket, op, .roster = bucket->writes->roster};
    convoy->wanted = (struct enrolment){
        .upload = {(char *)op->key, NULL, *layout, bucket->traits.checks_crc32c},
        .edition = op->edition,
        .is_sparse = op->attributes.sparse,
    };
    g_mutex_init(&convoy->lock);
    g_cond_init(&convoy->changed);
    errand_init(&convoy->creation, bucket, "POST", op->key);
    op->dropped |= object_dress(bucket, &convoy->creation, op, layout->parts);
    op->is_resumable = op->content_from == CONTENT_WRITTEN && layout->parts > 1 &&
                       edition_compare(&op->edition, &(struct edition){0}) != 0;
    convoy->enrolment = op->is_resumable ? roster_find(convoy->roster, &convoy->wanted) : NULL;
    op->progress = convoy->enrolment ? convoy->enrolment->reached : (struct checkpoint){0};
    return convoy;
}

static void make_receipts(struct convoy *convoy)
{
    convoy->receipts = g_new0(struct receipt, layout_of(convoy)->parts);
    convoy->sums = g_new0(uint64_t, layout_of(convoy)->parts);
}

int convoy_resume(struct convoy *convoy)
{
    const struct enrolment *enrolment = convoy->enrolment;

    if (!enrolment || convoy->receipts)
        return 0;

    uint32_t held = enrolment->reached.offset / layout_of(convoy)->part_size;

    make_receipts(convoy);

    int result = multipart_list(convoy->bucket, &enrolment->upload, convoy->receipts, held);

    if (result == 0) {
        convoy->acknowledged = convoy->closed = held;
        convoy->sums[held - 1] = enrolment->reached.sum;
        return 0;
    }
    receipts_free(g_steal_pointer(&convoy->receipts), held);
    g_clear_pointer(&convoy->sums, g_free);
    if (may_pass(result))
        return result;
    roster_abort(convoy->roster, g_steal_pointer(&convoy->enrolment));
    convoy->op->progress = (struct checkpoint){0};
    return 0;
}

static void take_receipt(struct part *part)
{
    struct convoy *convoy = part->context;
    struct receipt *receipt = &convoy->receipts[part->index];

    g_mutex_lock(&convoy->lock);
    if (part->request.error) {
        convoy->error = convoy->error ? convoy->error : part->request.error;
    } else {
        receipt->etag = g_strdup(s3_reply_header(&part->request, "etag"));
        receipt->crc32c = seal_crc32c_text(part->seal.crc32c);
    }
    while (convoy->acknowledged < layout_of(convoy)->parts &&
           convoy->receipts[convoy->acknowledged].etag)
        convoy->acknowledged++;
    g_cond_broadcast(&convoy->changed);
    g_mutex_unlock(&convoy->lock);
}

static void send_unless(struct convoy *convoy, struct part *part, int error)
{
    if (error) {
        part_give_up(part, error);
        return;
    }
    part->ended = take_receipt;
    part->context = convoy;
    multipart_address(&convoy->enrolment->upload, &part->request, part->index);
    part_send(part, false);
}

void convoy_open(struct convoy *convoy)
{
    struct enrolment *enrolment = NULL;
    int result = roster_begin(convoy->roster, &convoy->wanted, &convoy->creation, &enrolment);

    g_mutex_lock(&convoy->lock);
    convoy->enrolment = enrolment;
    convoy->error = result;
    while (convoy->unsent.head) {
        struct part *part = g_queue_pop_head(&convoy->unsent);

        g_mutex_unlock(&convoy->lock);
        send_unless(convoy, part, result);
        g_mutex_lock(&convoy->lock);
    }
    convoy->is_opening = false;
    g_cond_broadcast(&convoy->changed);
    g_mutex_unlock(&convoy->lock);
}

void convoy_begin(struct convoy *convoy)
{
    if (convoy->receipts)
        return;
    if (convoy->enrolment)
        roster_abort(convoy->roster, g_steal_pointer(&convoy->enrolment));
    make_receipts(convoy);
    convoy->is_opening = true;
    g_thread_pool_push(convoy->bucket->writes->openers, convoy, NULL);
}

int convoy_add(struct convoy *convoy, struct part *part)
{
    while (convoy->parts.head && part_has_ended(convoy->parts.head->data))
        part_free(g_queue_pop_head(&convoy->parts));
    g_queue_push_tail(&convoy->parts, part);
    g_mutex_lock(&convoy->lock);
    bool waits = convoy->is_opening;
    int error = convoy->error;
    if (waits)
        g_queue_push_tail(&convoy->unsent, part);
    g_mutex_unlock(&convoy->lock);
    if (!waits)
        send_unless(convoy, part, error);
    return error;
}

void convoy_note_sum(struct convoy *convoy, uint64_t sum)
{
    convoy->sums[convoy->closed++] = sum;
}

/* Gives the number of parts that are acknowledged: `wanted` or more, unless the upload failed. */
static uint32_t await_parts(struct convoy *convoy, uint32_t wanted)
{
    g_mutex_lock(&convoy->lock);
    while (convoy->is_opening || (convoy->acknowledged < wanted && !convoy->error))
        g_cond_wait(&convoy->changed, &convoy->lock);
    uint32_t acknowledged = convoy->acknowledged;
    g_mutex_unlock(&convoy->lock);
    return acknowledged;
}

/* The last part is always sent again: only its end shows that the master found all in order. */
static void record(struct convoy *convoy, uint32_t parts, bool is_unproven)
{
    const struct layout *layout = layout_of(convoy);
    uint32_t wanted = MIN(parts, layout->parts - 1);
    uint32_t acknowledged = await_parts(convoy, wanted);
    uint32_t held = MIN(acknowledged, wanted);

    if (held > 0)
        roster_advance(
            convoy->roster, convoy->enrolment,
            &(struct checkpoint){layout_offset(layout, held), convoy->sums[held - 1], is_unproven});
}

void convoy_checkpoint(struct convoy *convoy, const struct checkpoint *reached)
{
    record(convoy, reached->offset / layout_of(convoy)->part_size, reached->is_unproven);
}

int convoy_await(struct convoy *convoy)
{
    uint32_t parts = layout_of(convoy)->parts;

    return await_parts(convoy, parts) < parts ? convoy->error : 0;
}

int convoy_complete(struct convoy *convoy, struct publication *publication)
{
    int result = multipart_complete(convoy->bucket, &convoy->enrolment->upload, convoy->receipts,
                                    publication);

    convoy->is_completed = result == 0;
    return result;
}

void convoy_halt(struct convoy *convoy)
{
    await_parts(convoy, 0);
    g_queue_clear_full(&convoy->parts, (GDestroyNotify)part_free);
}

/* A server that is away for a while is no reason to send all again. */
static bool leaves_partial(const struct convoy *convoy)
{
    const struct store_op *op = convoy->op;

    return op->is_resumable && !convoy->is_completed &&
           (op->error ? may_pass(op->error) : op->keeps_partial);
}

void convoy_free(struct convoy *convoy)
{
    const struct checkpoint *progress = &convoy->op->progress;
    bool is_kept = leaves_partial(convoy);

    if (is_kept)
        record(convoy, MIN(convoy->closed, progress->offset / layout_of(convoy)->part_size),
               progress->is_unproven);
    convoy_halt(convoy);
    if (convoy->is_completed)
        roster_completed(convoy->roster, convoy->enrolment);
    else if (convoy->enrolment && is_kept && convoy->enrolment->reached.offset > 0)
        roster_let_go(convoy->roster, convoy->enrolment);
    else if (convoy->enrolment)
        roster_abort(convoy->roster, convoy->enrolment);
    s3_request_clear(&convoy->creation);
    receipts_free(convoy->receipts, layout_of(convoy)->parts);
    g_free(convoy->sums);
    g_cond_clear(&convoy->changed);
    g_mutex_clear(&convoy->lock);
    g_free(convoy);
}
