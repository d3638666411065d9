#include "controlplane/store/s3/upload.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/store/content_sum.h"
#include "controlplane/store/piece.h"
#include "controlplane/store/s3/part.h"
#include "controlplane/store/s3/writes.h"
#include "dataplane/checksum.h"
#include "dataplane/chunk.h"

#include <errno.h>
#include <inttypes.h>

struct upload {
    struct bucket *bucket;
    struct store_op *op;
    struct layout layout;
    uint64_t received;
    uint64_t sum;         /* the checksum() of all that, while `is_summing` */
    struct part *filling; /* a single PUT's stays here */
    GQueue parts;         /* the others that are not freed yet, in order */
    struct s3_request creation;
    bool is_summing;
    bool is_given;
    bool has_begun;
    bool is_completed;

    GMutex lock; /* of all that follows, which only a multipart upload has */
    GCond changed;
    struct enrolment *enrolment;
    struct receipt *receipts;
    uint64_t *sums;        /* of all up to the end of each part */
    GQueue unsent;         /* they wait for the opening */
    uint32_t acknowledged; /* so many parts from the first on */
    bool is_opening;
    int error;
};

static bool may_pass(int error)
{
    return error == -STORE_EUNREACHABLE || error == -STORE_ESERVER || error == -ECANCELED;
}

static struct roster *roster_of(const struct upload *upload)
{
    return upload->bucket->writes->roster;
}

static struct enrolment enrolment_for(const struct upload *upload)
{
    return (struct enrolment){
        .upload = {(char *)upload->op->key, NULL, upload->layout,
                   upload->bucket->traits.checks_crc32c},
        .edition = upload->op->edition,
        .is_sparse = upload->op->attributes.sparse,
    };
}

static struct part *next_part(struct upload *upload, uint32_t index)
{
    struct bucket *bucket = upload->bucket;
    const struct object_facts *source = &upload->op->attributes.object;
    g_autofree char *name = bucket_object_name(bucket, upload->op->key);
    struct part *part = part_new(bucket->client, name);

    part->account =
        upload->layout.size <= LAYOUT_PART_MIN ? &bucket->writes->small : &bucket->writes->large;
    part->index = index;
    part->length = layout_length(&upload->layout, index);
    part->streams = upload->layout.streams;
    part->context = upload;
    if (upload->layout.parts == 0 && source->has_md5) {
        part->seal.kind = SEAL_KNOWN_MD5;
        memcpy(part->seal.md5, source->etag.digest, sizeof(part->seal.md5));
    } else if (part->streams) {
        part->seal.kind = SEAL_TRAILER;
    } else {
        part->seal.kind = bucket->traits.checks_crc32c ? SEAL_CRC32C : SEAL_MD5;
    }
    return part;
}

static int plan(const struct bucket *bucket, const struct store_op *op, struct layout *layout)
{
    /* What streams is published without a condition, which will not do where users write. */
    struct layout_terms terms = {budget_limit(), !bucket->writable,
                                 bucket->traits.checks_crc32c && bucket->traits.checks_trailer};
    int result = layout_plan(&op->attributes, terms, layout);

    if (result != -ENOMEM)
        return result == -EFBIG ? -STORE_ETOOLARGE : result;

    g_autofree char *key = text_escape(op->key);

    /* Buckets get half of the daemon's memory. */
    log_warning("bucket %s: the parts of %s need spated --memory %" PRIu64 "M", bucket->name, key,
                2 * layout_memory_needed(op->attributes.size) >> 20);
    return -STORE_EPARTSIZE;
}

int upload_stage(struct bucket *bucket, struct store_op *op)
{
    struct layout layout;
    int result = plan(bucket, op, &layout);

    if (result < 0)
        return result;

    struct upload *upload = op->staged = g_new0(struct upload, 1);

    *upload = (struct upload){bucket, op, .layout = layout};
    g_mutex_init(&upload->lock);
    g_cond_init(&upload->changed);
    if (layout.parts == 0)
        upload->filling = next_part(upload, 0);
    else
        errand_init(&upload->creation, bucket, "POST", op->key);
    op->dropped |=
        object_dress(bucket, layout.parts == 0 ? &upload->filling->request : &upload->creation, op,
                     layout.parts);
    if (layout.size == 0)
        part_close(upload->filling);

    struct enrolment wanted = enrolment_for(upload);

    op->is_resumable = op->content_from == CONTENT_WRITTEN && layout.parts > 1 &&
                       edition_compare(&op->edition, &(struct edition){0}) != 0;
    upload->enrolment = op->is_resumable ? roster_find(roster_of(upload), &wanted) : NULL;
    op->progress = upload->enrolment ? upload->enrolment->reached : (struct checkpoint){0};
    return 0;
}

static void make_receipts(struct upload *upload)
{
    upload->receipts = g_new0(struct receipt, upload->layout.parts);
    upload->sums = g_new0(uint64_t, upload->layout.parts);
}

int upload_resume(struct upload *upload)
{
    struct enrolment *enrolment = upload->enrolment;

    if (!enrolment || upload->has_begun)
        return 0;

    uint32_t held = enrolment->reached.offset / upload->layout.part_size;

    make_receipts(upload);

    int result = multipart_list(upload->bucket, &enrolment->upload, upload->receipts, held);

    if (result == 0) {
        upload->has_begun = true;
        upload->acknowledged = held;
        upload->received = enrolment->reached.offset;
        upload->sum = upload->sums[held - 1] = enrolment->reached.sum;
        return 0;
    }
    receipts_free(g_steal_pointer(&upload->receipts), held);
    g_clear_pointer(&upload->sums, g_free);
    if (may_pass(result))
        return result;
    roster_abort(roster_of(upload), g_steal_pointer(&upload->enrolment));
    upload->op->progress = (struct checkpoint){0};
    return 0;
}

static void take_receipt(struct part *part)
{
    struct upload *upload = part->context;
    struct receipt *receipt = &upload->receipts[part->index];

    g_mutex_lock(&upload->lock);
    if (part->request.error) {
        upload->error = upload->error ? upload->error : part->request.error;
    } else {
        receipt->etag = g_strdup(s3_reply_header(&part->request, "etag"));
        receipt->crc32c = seal_crc32c_text(part->seal.crc32c);
    }
    while (upload->acknowledged < upload->layout.parts &&
           upload->receipts[upload->acknowledged].etag)
        upload->acknowledged++;
    g_cond_broadcast(&upload->changed);
    g_mutex_unlock(&upload->lock);
}

static void send_part(struct upload *upload, struct part *part, int error_of_opening)
{
    if (error_of_opening) {
        part_give_up(part, error_of_opening);
        return;
    }
    part->ended = take_receipt;
    multipart_address(&upload->enrolment->upload, &part->request, part->index);
    part_send(part, false);
}

void upload_open(struct upload *upload)
{
    struct enrolment wanted = enrolment_for(upload);
    struct enrolment *enrolment = NULL;
    int result = roster_begin(roster_of(upload), &wanted, &upload->creation, &enrolment);

    g_mutex_lock(&upload->lock);
    upload->enrolment = enrolment;
    upload->error = result;
    while (upload->unsent.head) {
        struct part *part = g_queue_pop_head(&upload->unsent);

        g_mutex_unlock(&upload->lock);
        send_part(upload, part, result);
        g_mutex_lock(&upload->lock);
    }
    upload->is_opening = false;
    g_cond_broadcast(&upload->changed);
    g_mutex_unlock(&upload->lock);
}

/* Only once content flows, since thousands of puts may be staged. */
static void begin(struct upload *upload)
{
    upload->has_begun = true;
    if (upload->layout.parts == 0) {
        if (upload->layout.streams)
            part_send(upload->filling, true);
        return;
    }
    if (upload->enrolment)
        roster_abort(roster_of(upload), g_steal_pointer(&upload->enrolment));
    make_receipts(upload);
    upload->is_opening = true;
    g_thread_pool_push(upload->bucket->writes->openers, upload, NULL);
}

static int dispatch(struct upload *upload, struct part *part)
{
    g_mutex_lock(&upload->lock);
    bool waits = upload->is_opening;
    int error = upload->error;
    if (waits)
        g_queue_push_tail(&upload->unsent, part);
    g_mutex_unlock(&upload->lock);
    if (!waits)
        send_part(upload, part, error);
    return error;
}

static int begin_part(struct upload *upload)
{
    while (upload->parts.head && part_has_ended(upload->parts.head->data))
        part_free(g_queue_pop_head(&upload->parts));
    upload->filling = next_part(upload, upload->received / upload->layout.part_size);
    return upload->layout.streams ? dispatch(upload, upload->filling) : 0;
}

static int end_part(struct upload *upload)
{
    struct part *part = upload->filling;

    part_close(part);
    if (upload->layout.parts == 0)
        return 0;
    upload->sums[part->index] = upload->sum;
    g_queue_push_tail(&upload->parts, g_steal_pointer(&upload->filling));
    return upload->layout.streams ? 0 : dispatch(upload, part);
}

static int add_to_part(struct upload *upload, struct bytes content, struct chunk *chunk)
{
    upload->filling->never_waits = upload->is_given;

    int result = part_add(upload->filling, content, chunk);

    if (upload->is_summing)
        upload->sum = content.data ? checksum(upload->sum, content.data, content.length)
                                   : content_sum_skip(upload->sum, content.length);
    upload->received += content.length;
    return result == 0 && upload->filling->added == upload->filling->length ? end_part(upload)
                                                                            : result;
}

/* Zeros, if there is no data. */
static int add(struct upload *upload, const uint8_t *data, uint64_t length, struct chunk *chunk)
{
    int result = 0;

    if (length > 0 && !upload->has_begun)
        begin(upload);
    for (uint64_t done = 0; done < length && result == 0;) {
        result = upload->filling ? 0 : begin_part(upload);

        uint64_t room = upload->filling->length - upload->filling->added;
        struct bytes step = {data ? data + done : NULL,
                             MIN(MIN(length - done, room), CHUNK_CAPACITY)};

        if (result == 0)
            result = add_to_part(upload, step, chunk);
        done += step.length;
    }
    return result;
}

int upload_give(struct upload *upload, struct bytes content)
{
    upload->is_given = true;
    return add(upload, content.data, content.length, NULL);
}

static int write_piece(struct upload *upload, const struct store_piece *piece)
{
    const uint8_t *data = piece->data;
    int result =
        piece->offset >= upload->received && store_piece_is_valid(piece, upload->layout.size)
            ? 0
            : -EBADMSG;

    if (result == 0 && piece->offset > upload->received && !upload->op->attributes.sparse)
        result = -ENODATA;
    for (size_t i = 0; i < piece->run_count && result == 0; i++) {
        result = add(upload, NULL, piece->runs[i].offset - upload->received, NULL);
        if (result == 0)
            result = add(upload, data, piece->runs[i].length, piece->chunk);
        data += piece->runs[i].length;
    }
    return result < 0 ? result : add(upload, NULL, piece->end - upload->received, NULL);
}

/* A caller that keeps `progress` has the sum so far, so only a write that ends a part is summed. */
static void choose_summing(struct upload *upload, uint64_t end)
{
    const struct checkpoint *progress = &upload->op->progress;
    uint64_t part_size = upload->layout.part_size;
    bool is_kept = upload->received > 0 && progress->offset == upload->received;

    if (is_kept)
        upload->sum = progress->sum;
    upload->is_summing = !is_kept || end / part_size > upload->received / part_size;
}

int upload_write(struct upload *upload, const struct store_piece *pieces, size_t count)
{
    int result = 0;

    if (upload->op->is_resumable && count > 0)
        choose_summing(upload, pieces[count - 1].end);
    for (size_t i = 0; i < count && result == 0; i++)
        result = write_piece(upload, &pieces[i]);
    return result;
}

int upload_finish(struct upload *upload)
{
    uint64_t rest = upload->layout.size - upload->received;

    return rest > 0 && !upload->op->attributes.sparse ? -ENODATA : add(upload, NULL, rest, NULL);
}

/* Gives the number of parts that are acknowledged: `wanted` or more, unless the upload failed. */
static uint32_t await_parts(struct upload *upload, uint32_t wanted)
{
    g_mutex_lock(&upload->lock);
    while (upload->is_opening || (upload->acknowledged < wanted && !upload->error))
        g_cond_wait(&upload->changed, &upload->lock);
    uint32_t acknowledged = upload->acknowledged;
    g_mutex_unlock(&upload->lock);
    return acknowledged;
}

void upload_checkpoint(struct upload *upload, const struct checkpoint *reached)
{
    uint64_t part_size = upload->layout.part_size;
    uint32_t wanted = MIN(reached->offset / part_size, upload->layout.parts - 1);
    uint32_t acknowledged = await_parts(upload, wanted);
    uint32_t held = MIN(acknowledged, wanted);

    if (held > 0)
        roster_advance(
            roster_of(upload), upload->enrolment,
            &(struct checkpoint){held * part_size, upload->sums[held - 1], reached->is_unproven});
}

int upload_await(struct upload *upload)
{
    if (upload->received < upload->layout.size)
        return -ENODATA;
    if (upload->layout.parts > 0)
        return await_parts(upload, upload->layout.parts) < upload->layout.parts ? upload->error : 0;
    return upload->layout.streams ? part_await_last_byte(upload->filling) : 0;
}

bool upload_takes_conditions(const struct upload *upload)
{
    const struct bucket_traits *traits = &upload->bucket->traits;

    /* To such a server a folder is there, marker or not. */
    if (!traits->holds_markers && g_str_has_suffix(upload->op->key, "/"))
        return false;
    if (upload->layout.parts > 0)
        return traits->completes_conditionally;
    return !upload->layout.streams &&
           (upload->op->expected.type == ITEM_ABSENT ? traits->honours_if_none_match
                                                     : traits->honours_if_match);
}

bool upload_launch(struct upload *upload)
{
    if (upload->layout.parts > 0 || upload->received < upload->layout.size ||
        upload->op->expected.type != ITEM_ABSENT || !upload_takes_conditions(upload))
        return false;
    publication_begin(&(struct publication){.is_conditional = true}, &upload->filling->request);
    part_send(upload->filling, false);
    return true;
}

static int publish_whole(struct upload *upload, struct publication *publication)
{
    struct part *part = upload->filling;

    if (upload->layout.streams) {
        part_release_last_byte(part);
    } else if (!part->is_sent_off) {
        publication_begin(publication, &part->request);
        part_send(part, false);
    }

    int result = part_await(part);

    publication_end(publication, &part->request);
    if (result == 0)
        publication->etag = g_strdup(s3_reply_header(&part->request, "etag"));
    return result;
}

int upload_publish(struct upload *upload, struct publication *publication)
{
    if (upload->layout.parts == 0)
        return publish_whole(upload, publication);

    int result = multipart_complete(upload->bucket, &upload->enrolment->upload, upload->receipts,
                                    publication);

    upload->is_completed = result == 0;
    return result;
}

void upload_halt(struct upload *upload)
{
    await_parts(upload, 0);
    g_clear_pointer(&upload->filling, part_free);
    g_queue_clear_full(&upload->parts, (GDestroyNotify)part_free);
}

/* A server that is away for a while is no reason to send all again. */
static bool leaves_partial(const struct upload *upload)
{
    const struct store_op *op = upload->op;

    return op->is_resumable && !upload->is_completed &&
           (op->error ? may_pass(op->error) : op->keeps_partial);
}

void upload_release(struct upload *upload)
{
    bool is_kept = leaves_partial(upload);

    if (is_kept && upload->has_begun)
        upload_checkpoint(upload,
                          &(struct checkpoint){MIN(upload->op->progress.offset, upload->received),
                                               .is_unproven = upload->op->progress.is_unproven});
    upload_halt(upload);
    if (upload->is_completed)
        roster_completed(roster_of(upload), upload->enrolment);
    else if (upload->enrolment && is_kept && upload->enrolment->reached.offset > 0)
        roster_let_go(roster_of(upload), upload->enrolment);
    else if (upload->enrolment)
        roster_abort(roster_of(upload), upload->enrolment);
    if (upload->layout.parts > 0)
        s3_request_clear(&upload->creation);
    receipts_free(upload->receipts, upload->layout.parts);
    g_free(upload->sums);
    g_cond_clear(&upload->changed);
    g_mutex_clear(&upload->lock);
    g_free(upload);
}
