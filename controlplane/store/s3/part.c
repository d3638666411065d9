#include "controlplane/store/s3/part.h"

#include "dataplane/chunk.h"

#include <errno.h>

enum {
    SHARED_MIN = CHUNK_PAYLOAD / 4 * 3, /* less is not worth holding a whole chunk for */
    UNSENT_MIN = 2 << 20,               /* what keeps a stream going, room or not */
};

struct segment {
    GList link;
    uint64_t offset;
    struct bytes content;
    struct chunk *chunk;
    size_t cost;
    uint8_t copy[];
};

static uint8_t zeros[CHUNK_CAPACITY];

static uint64_t end_of(const GList *link)
{
    const struct segment *segment = link->data;

    return segment->offset + segment->content.length;
}

/* Under the lock. */
static void drop_before(struct part *part, uint64_t offset)
{
    size_t cost = 0;

    while (part->segments.head && end_of(part->segments.head) <= offset) {
        struct segment *segment = g_queue_pop_head_link(&part->segments)->data;

        cost += segment->cost;
        chunk_unref(segment->chunk);
        g_free(segment);
    }
    if (cost == 0)
        return;
    part->cursor = NULL;
    part->cost -= cost;
    (part->is_draining ? budget_drained : budget_give)(part->account, cost);
    g_cond_broadcast(&part->changed);
}

/* Under the lock. */
static ssize_t copy_out(struct part *part, uint64_t offset, uint8_t *to, size_t room)
{
    uint64_t end = MIN(MIN(part->added, part->length - part->holds_last_byte), offset + room);
    GList *link = part->cursor && offset >= part->sent ? part->cursor : part->segments.head;

    if (offset < end && (!link || offset < ((struct segment *)link->data)->offset))
        return -STORE_ESERVER;
    for (part->sent = offset; part->sent < end; link = link->next) {
        const struct segment *segment = link->data;
        uint64_t until = MIN(end, end_of(link));

        if (until <= part->sent)
            continue;
        memcpy(to + (part->sent - offset), segment->content.data + (part->sent - segment->offset),
               until - part->sent);
        part->sent = until;
        part->cursor = link;
    }
    if (part->sheds)
        drop_before(part, part->sent);
    return (ssize_t)(part->sent - offset);
}

/* Under the lock. The seal is the adder's until the part is closed. */
static ssize_t copy_framed(struct part *part, uint64_t offset, uint8_t *to, size_t room)
{
    struct frame frame =
        seal_frame_at(part->is_draining ? part->seal.crc32c : 0, part->length, offset);
    size_t length = MIN(room, frame.length);

    if (!frame.text[0])
        return copy_out(part, frame.offset, to, length);
    if (frame.is_last && !part->is_draining)
        return 0;
    memcpy(to, frame.text, length);
    return (ssize_t)length;
}

/* Under the lock, on the thread that alone may change the headers. May this attempt go on? */
static bool bind_later_attempts(struct part *part, uint64_t offset)
{
    if (!part->later)
        return true;
    publication_begin(g_steal_pointer(&part->later), &part->request);
    return offset == part->length - 1;
}

static ssize_t fill(struct s3_request *request, uint64_t offset, uint8_t *to, size_t room)
{
    struct part *part = request->context;

    g_mutex_lock(&part->lock);
    ssize_t result = -STORE_ESERVER;
    if (bind_later_attempts(part, offset))
        result = (part->seal.kind == SEAL_TRAILER ? copy_framed : copy_out)(part, offset, to, room);
    part->is_starved = result == 0;
    if (part->holds_last_byte && part->sent == part->length - 1)
        g_cond_broadcast(&part->changed);
    g_mutex_unlock(&part->lock);
    return result;
}

static void done(struct s3_request *request)
{
    struct part *part = request->context;

    g_mutex_lock(&part->lock);
    bool is_whole = part->is_draining && part->sent == part->length;
    g_mutex_unlock(&part->lock);
    if (!request->error && (!is_whole || !s3_reply_header(request, "etag")))
        request->error = -STORE_ESERVER;
    if (!request->error && seal_is_contradicted(&part->seal, request))
        request->error = -STORE_EMISMATCH;
    if (part->ended)
        part->ended(part);
    g_mutex_lock(&part->lock);
    drop_before(part, UINT64_MAX);
    part->has_ended = true;
    g_cond_broadcast(&part->changed);
    g_mutex_unlock(&part->lock);
}

struct part *part_new(struct s3_client *client, const char *object)
{
    struct part *part = g_new0(struct part, 1);

    s3_request_init(&part->request, "PUT", object);
    part->request.fill = fill;
    part->request.done = done;
    part->request.context = part;
    part->client = client;
    g_mutex_init(&part->lock);
    g_cond_init(&part->changed);
    return part;
}

void part_free(struct part *part)
{
    if (!part)
        return;
    if (part->is_sent_off && !part_has_ended(part)) {
        s3_cancel(part->client, &part->request);
        part_await(part);
    }
    drop_before(part, UINT64_MAX);
    g_clear_pointer(&part->seal.hashing, EVP_MD_CTX_free);
    s3_request_clear(&part->request);
    g_cond_clear(&part->changed);
    g_mutex_clear(&part->lock);
    g_free(part);
}

/* Ends a change that was made under the lock. */
static void unlock_and_wake(struct part *part)
{
    bool wakes = part->is_starved;

    part->is_starved = false;
    g_mutex_unlock(&part->lock);
    if (wakes)
        s3_wake(part->client, &part->request);
}

/* A stream waits only for itself: the server gives up on one that is idle. */
static void make_room_in_stream(struct part *part, size_t cost)
{
    g_mutex_lock(&part->lock);
    while (!budget_try(part->account, cost)) {
        part->sheds = true;
        drop_before(part, part->sent);
        if (part->has_ended || part->added - part->sent < UNSENT_MIN) {
            budget_force(part->account, cost);
            break;
        }
        g_cond_wait(&part->changed, &part->lock);
    }
    g_mutex_unlock(&part->lock);
}

/* Zeros are charged too, or a hole would start any number of parts at once. */
static struct segment *segment_new(struct part *part, struct bytes content, struct chunk *chunk)
{
    bool shares = chunk && content.data && content.length >= SHARED_MIN;
    size_t copied = content.data && !shares ? content.length : 0;
    size_t cost = sizeof(struct segment) + (shares ? CHUNK_CAPACITY : content.length);

    if (part->never_waits)
        budget_force(part->account, cost);
    else if (part->streams)
        make_room_in_stream(part, cost);
    else
        budget_take(part->account, cost);

    struct segment *segment = g_malloc(sizeof(*segment) + copied);

    *segment = (struct segment){
        {segment, NULL, NULL}, part->added, content, shares ? chunk_ref(chunk) : NULL, cost};
    if (!shares)
        segment->content.data = copied > 0 ? memcpy(segment->copy, content.data, copied) : zeros;
    return segment;
}

static int error_so_far(const struct part *part)
{
    return part->has_ended ? part->request.error : 0;
}

int part_add(struct part *part, struct bytes content, struct chunk *chunk)
{
    seal_add(&part->seal, (struct bytes){content.data ? content.data : zeros, content.length});

    struct segment *segment = segment_new(part, content, chunk);

    g_mutex_lock(&part->lock);
    g_queue_push_tail_link(&part->segments, &segment->link);
    part->added += content.length;
    part->cost += segment->cost;
    int error = error_so_far(part);
    if (error)
        drop_before(part, UINT64_MAX);
    unlock_and_wake(part);
    return error;
}

void part_close(struct part *part)
{
    seal_end(&part->seal);
    g_mutex_lock(&part->lock);
    part->is_draining = true;
    budget_drain(part->account, part->cost);
    unlock_and_wake(part);
}

void part_send(struct part *part, bool holds_last_byte)
{
    g_mutex_lock(&part->lock);
    part->holds_last_byte = holds_last_byte;
    part->is_sent_off = true;
    g_mutex_unlock(&part->lock);
    seal_request(&part->seal, &part->request, part->length);
    s3_submit(part->client, &part->request);
}

void part_give_up(struct part *part, int error)
{
    part->request.error = error;
    done(&part->request);
}

int part_await_last_byte(struct part *part)
{
    g_mutex_lock(&part->lock);
    while (!part->has_ended && part->sent < part->length - 1)
        g_cond_wait(&part->changed, &part->lock);
    int error = error_so_far(part);
    g_mutex_unlock(&part->lock);
    return error;
}

void part_release_last_byte(struct part *part, const struct publication *later)
{
    g_mutex_lock(&part->lock);
    part->later = later;
    part->holds_last_byte = false;
    unlock_and_wake(part);
}

bool part_has_ended(struct part *part)
{
    g_mutex_lock(&part->lock);
    bool has_ended = part->has_ended;
    g_mutex_unlock(&part->lock);
    return has_ended;
}

int part_await(struct part *part)
{
    g_mutex_lock(&part->lock);
    while (!part->has_ended)
        g_cond_wait(&part->changed, &part->lock);
    g_mutex_unlock(&part->lock);
    return part->request.error;
}
