/*
 * Where a stream's owner and its core meet. The owner leaves requests in the stream and posts the
 * stream itself, once however many there are; the core answers through the outlet.
 */
#include "dataplane/braid.h"
#include "dataplane/core.h"
#include "dataplane/memory.h"
#include "dataplane/rates.h"

#include <assert.h>
#include <string.h>
#include <sys/param.h>

/* Less returned credit than this can wait for the end of a nap. */
enum {
    URGENT_CREDIT = 2 * CHUNK_CAPACITY
};

/* In one piece with the peer's name. */
static struct stream_opening *copy_opening(const struct stream_opening *opening)
{
    size_t name_size = opening->peer == NULL ? 0 : strlen(opening->peer) + 1;
    struct stream_opening *copy = memory_zeroed(sizeof(*copy) + name_size);
    *copy = *opening;
    if (opening->peer != NULL)
        copy->peer = memcpy(copy + 1, opening->peer, name_size);
    return copy;
}

static void forget_opening(struct stream *stream)
{
    free(stream->opening);
    stream->opening = NULL;
}

static void detach(struct stream *stream)
{
    if (stream->carrier != NULL)
        LIST_REMOVE(stream, siblings);
    stream->carrier = NULL;
    chunk_queue_clear(&stream->outgoing);
}

static void finish(struct stream *stream, char *reason)
{
    if (stream->carrier != NULL)
        stream->carrier->close(stream, reason);
    detach(stream);
    forget_opening(stream);
    chunk_queue_clear(&stream->requests.messages);
    pthread_mutex_destroy(&stream->requests.lock);
    outlet_destroy(&stream->outlet);
    free(reason);
    free(stream);
}

static void attend(struct command *command)
{
    struct stream *stream = (struct stream *)command;
    struct stream_requests *requests = &stream->requests;

    pthread_mutex_lock(&requests->lock);
    chunk_queue_move(&stream->outgoing, &requests->messages);
    size_t consumed = requests->consumed;
    uint64_t task = requests->task;
    char *close_reason = requests->close_reason;
    requests->consumed = 0;
    requests->posted = false;
    pthread_mutex_unlock(&requests->lock);

    if (close_reason != NULL) {
        finish(stream, close_reason);
        return;
    }
    if (stream->opening != NULL) {
        core_open_stream(stream->core, stream, stream->opening);
        forget_opening(stream);
    }
    if (stream->carrier != NULL && task != stream->task)
        rates_enrol(stream, task);
    if (stream->carrier != NULL)
        stream->carrier->carry(stream, consumed);
    else
        chunk_queue_clear(&stream->outgoing);
}

/* Called with the requests locked. A closed stream may be freed as soon as they are not. */
static void post_and_unlock(struct stream *stream)
{
    struct inbox *inbox = stream->core->inbox;
    bool was_posted = stream->requests.posted;
    stream->requests.posted = true;
    pthread_mutex_unlock(&stream->requests.lock);
    if (!was_posted)
        inbox_post(inbox, &stream->attend);
}

static void submit_and_unlock(struct stream *stream, bool urgent)
{
    struct inbox *inbox = stream->core->inbox;
    post_and_unlock(stream);
    inbox_ring(inbox, urgent);
}

struct stream *stream_new(struct core *core)
{
    struct stream *stream = memory_zeroed(sizeof(*stream));
    stream->attend.run = attend;
    stream->core = core;
    stream->window = CHUNK_CAPACITY;
    pthread_mutex_init(&stream->requests.lock, NULL);
    outlet_init(&stream->outlet);
    return stream;
}

struct stream *stream_start(struct core *core, const struct stream_opening *opening,
                            struct stream_listener listener)
{
    struct stream *stream = stream_new(core);
    stream->opening = copy_opening(opening);
    stream->is_strand = opening->is_strand;
    outlet_listen(&stream->outlet, listener);
    pthread_mutex_lock(&stream->requests.lock);
    submit_and_unlock(stream, true);
    /* Looked at after posting: a core that is not stopping yet will still see the stream. */
    if (core->shared->stopping)
        outlet_end(&stream->outlet, STREAM_LOST, CORE_STOPPED);
    return stream;
}

void stream_join_task(struct stream *stream, uint64_t task)
{
    if (stream->braid != NULL) {
        braid_join_task(stream->braid, task);
        return;
    }
    pthread_mutex_lock(&stream->requests.lock);
    stream->requests.task = task;
    submit_and_unlock(stream, false);
}

struct stream_load stream_load(const struct stream *stream)
{
    if (stream->braid != NULL)
        return braid_load(stream->braid);
    return (struct stream_load){stream->queued, stream->window, stream->hindrance,
                                stream->hindrance_now, stream->is_limited};
}

enum hindrance stream_hindrance(const struct stream *stream)
{
    struct stream_load load = stream_load(stream);
    return load.queued > 0 ? load.hindrance : HINDRANCE_NONE;
}

enum hindrance stream_hindrance_now(const struct stream *stream)
{
    struct stream_load load = stream_load(stream);
    return load.queued > 0 ? load.hindrance_now : HINDRANCE_NONE;
}

size_t stream_backlog(const struct stream *stream)
{
    return stream_load(stream).queued;
}

void stream_accept(struct stream *stream, struct stream_listener listener)
{
    outlet_listen(&stream->outlet, listener);
}

void stream_queue(struct stream *stream, struct chunk *message)
{
    assert(message->length > 0 && message->length <= CHUNK_CAPACITY);
    if (stream->braid != NULL) {
        braid_send(stream->braid, message);
        return;
    }
    stream->queued += chunk_cost(message->length);
    if (stream->outlet.over) {
        chunk_unref(message);
        return;
    }
    /* Or thousands of short messages, each in a full buffer, would fit in one window. */
    message = chunk_fit(message);
    pthread_mutex_lock(&stream->requests.lock);
    chunk_queue_push(&stream->requests.messages, message);
    post_and_unlock(stream);
}

void stream_send(struct stream *stream, struct chunk *message)
{
    stream_queue(stream, message);
    if (stream->braid == NULL)
        inbox_ring(stream->core->inbox, true);
}

void stream_push(struct stream *stream)
{
    if (stream->braid == NULL)
        core_stand_in(stream->core);
}

static size_t room_of(struct stream_load load)
{
    return load.window > load.queued ? load.window - load.queued : 0;
}

size_t stream_room(const struct stream *stream)
{
    return room_of(stream_load(stream));
}

/* The owner and the core both call this after their change, so at least one sees both. */
void stream_report_room(struct stream *stream)
{
    size_t wanted = stream->room_wanted;
    if (wanted == 0)
        return;
    struct stream_load load = stream_load(stream);
    size_t enough = wanted;
    if (load.is_limited)
        enough = MIN(wanted, MAX(load.window / 4, (size_t)CHUNK_CAPACITY));
    if (room_of(load) < enough && load.queued > 0)
        return;
    if (atomic_compare_exchange_strong(&stream->room_wanted, &wanted, 0))
        outlet_room(&stream->outlet);
}

void stream_want_room(struct stream *stream, size_t cost)
{
    stream->room_wanted = cost;
    if (cost == 0)
        outlet_room(&stream->outlet);
    else
        stream_report_room(stream);
}

void stream_consumed(struct stream *stream, size_t cost)
{
    if (cost == 0)
        return;
    if (stream->braid != NULL) {
        braid_consumed(stream->braid, cost);
        return;
    }
    pthread_mutex_lock(&stream->requests.lock);
    stream->requests.consumed += cost;
    submit_and_unlock(stream, stream->requests.consumed >= URGENT_CREDIT);
}

void stream_close(struct stream *stream, const char *reason)
{
    outlet_shut(&stream->outlet);
    if (stream->braid != NULL) {
        braid_close(stream->braid, reason);
        return;
    }
    char *copy = memory_checked(strndup(reason == NULL ? "" : reason, STREAM_REASON_MAX - 1));
    pthread_mutex_lock(&stream->requests.lock);
    stream->requests.close_reason = copy;
    submit_and_unlock(stream, true);
}

void stream_attach(struct stream *stream, const struct carrier *carrier, struct stream_list *list)
{
    stream->carrier = carrier;
    LIST_INSERT_HEAD(list, stream, siblings);
}

void stream_release(struct stream *stream, size_t cost, size_t window)
{
    stream->window = window;
    stream->queued -= cost;
    if (cost > 0)
        stream->core->last_traffic = stream->core->now;
    if (stream->is_strand)
        outlet_room(&stream->outlet);
    else
        stream_report_room(stream);
}

void stream_end(struct stream *stream, enum stream_event_kind kind, const char *reason)
{
    detach(stream);
    outlet_end(&stream->outlet, kind, reason);
}
