#include "controlplane/store/s3/upload.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/store/content_sum.h"
#include "controlplane/store/piece.h"
#include "controlplane/store/s3/convoy.h"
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
    uint64_t sum;          /* the checksum() of all that, while `is_summing` */
    struct convoy *convoy; /* NULL for a single PUT */
    struct part
        *filling; /* the convoy's from the start if it streams, and else once it is closed */
    bool is_summing;
    bool is_given;
};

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
    if (!upload->convoy && source->has_md5) {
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
    if (layout.parts > 0) {
        upload->convoy = convoy_new(bucket, op, &layout);
        return 0;
    }
    upload->filling = next_part(upload, 0);
    op->dropped |= object_dress(bucket, &upload->filling->request, op, 0);
    if (layout.size == 0)
        part_close(upload->filling);
    return 0;
}

int upload_resume(struct upload *upload)
{
    if (!upload->convoy || upload->received > 0)
        return 0;

    int result = convoy_resume(upload->convoy);

    upload->received = upload->op->progress.offset;
    upload->sum = upload->op->progress.sum;
    return result;
}

static int begin_part(struct upload *upload)
{
    convoy_begin(upload->convoy);
    upload->filling = next_part(upload, upload->received / upload->layout.part_size);
    return upload->layout.streams ? convoy_add(upload->convoy, upload->filling) : 0;
}

static int end_part(struct upload *upload)
{
    part_close(upload->filling);
    if (!upload->convoy)
        return 0;

    struct part *part = g_steal_pointer(&upload->filling);

    convoy_note_sum(upload->convoy, upload->sum);
    return upload->layout.streams ? 0 : convoy_add(upload->convoy, part);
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

    if (length > 0 && upload->received == 0 && !upload->convoy && upload->layout.streams)
        part_send(upload->filling, true);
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

void upload_checkpoint(struct upload *upload, const struct checkpoint *reached)
{
    convoy_checkpoint(upload->convoy, reached);
}

int upload_await(struct upload *upload)
{
    if (upload->received < upload->layout.size)
        return -ENODATA;
    if (upload->convoy)
        return convoy_await(upload->convoy);
    return upload->layout.streams ? part_await_last_byte(upload->filling) : 0;
}

static bool server_takes_conditions(const struct upload *upload)
{
    const struct bucket_traits *traits = &upload->bucket->traits;

    /* To such a server a folder is there, marker or not. */
    if (!traits->holds_markers && g_str_has_suffix(upload->op->key, "/"))
        return false;
    if (upload->convoy)
        return traits->completes_conditionally;
    return upload->op->expected.type == ITEM_ABSENT ? traits->honours_if_none_match
                                                    : traits->honours_if_match;
}

/* MinIO locks a key for as long as a conditional PUT lasts, so a stream would stop every look. */
bool upload_takes_conditions(const struct upload *upload)
{
    return (upload->convoy || !upload->layout.streams) && server_takes_conditions(upload);
}

bool upload_launch(struct upload *upload)
{
    if (upload->convoy || upload->received < upload->layout.size ||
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
        publication->is_conditional = server_takes_conditions(upload);
        part_release_last_byte(part, publication);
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
    return upload->convoy ? convoy_complete(upload->convoy, publication)
                          : publish_whole(upload, publication);
}

static void drop_filling(struct upload *upload)
{
    if (!upload->convoy || !upload->layout.streams)
        part_free(upload->filling);
    upload->filling = NULL;
}

void upload_halt(struct upload *upload)
{
    drop_filling(upload);
    if (upload->convoy)
        convoy_halt(upload->convoy);
}

void upload_release(struct upload *upload)
{
    drop_filling(upload);
    g_clear_pointer(&upload->convoy, convoy_free);
    g_free(upload);
}
