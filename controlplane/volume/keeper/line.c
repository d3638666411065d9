#include "controlplane/volume/keeper/line.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/steward/exchange.h"
#include "controlplane/volume/keeper/targets.h"
#include "dataplane/chunk_queue.h"

struct arrivals {
    struct chunk_queue messages;
    bool has_room;
    enum stream_event_kind end;
    char *end_reason; /* NULL until the last event */
};

/*
 * Events gather in the line, which is posted to the ring once however many there are. Only that
 * errand frees it, so none can outlive it.
 */
struct line {
    struct errand errand;
    struct keeper *keeper;
    GList link;
    struct stream *stream;        /* NULL once it is closed */
    struct volume_target *target; /* of one that was opened here */
    char *sender;                 /* of one that was admitted */
    size_t consumed;
    bool has_queued;
    struct arrivals taken; /* changes places with `arrived`, so that both keep their slots */

    GMutex lock; /* for the rest, which the data plane's threads touch too */
    struct arrivals arrived;
    bool is_posted;
};

static void post_and_unlock(struct line *line)
{
    bool was_posted = line->is_posted;

    line->is_posted = true;
    g_mutex_unlock(&line->lock);
    if (!was_posted)
        ring_post(line->keeper->ring, &line->errand);
}

static void deliver(void *context, uint64_t tag, const struct stream_event *event)
{
    struct line *line = context;

    (void)tag;
    g_mutex_lock(&line->lock);
    if (event->kind == STREAM_MESSAGE) {
        chunk_queue_push(&line->arrived.messages, event->message);
    } else if (event->kind == STREAM_ROOM) {
        line->arrived.has_room = true;
    } else {
        line->arrived.end = event->kind;
        line->arrived.end_reason = text_printable(event->reason ? event->reason : "");
    }
    post_and_unlock(line);
}

static void close_line(struct line *line, enum line_end end, const char *reason)
{
    g_autofree char *told =
        g_strconcat(end == LINE_OUTAGE && reason ? EXCHANGE_OUTAGE : "", reason, NULL);

    exchange_turn_away(g_steal_pointer(&line->stream), told);
    g_queue_unlink(&line->keeper->lines, &line->link);
    if (line->target)
        volume_target_lost(line->target, end, reason);
    keeper_wake(line->keeper);
    g_mutex_lock(&line->lock);
    post_and_unlock(line);
}

void line_drop(struct line *line, enum line_end end, const char *reason)
{
    mirror_lost(line->keeper->mirror, line);
    close_line(line, end, reason);
}

static void clear_arrivals(struct arrivals *arrivals)
{
    chunk_queue_clear(&arrivals->messages);
    g_free(arrivals->end_reason);
}

static void free_line(struct line *line)
{
    clear_arrivals(&line->taken);
    clear_arrivals(&line->arrived);
    g_mutex_clear(&line->lock);
    g_free(line->sender);
    g_free(line);
}

static void take_arrivals(struct line *line)
{
    struct arrivals empty = {.messages = line->taken.messages};

    g_mutex_lock(&line->lock);
    line->taken = line->arrived;
    line->arrived = empty;
    line->is_posted = false;
    g_mutex_unlock(&line->lock);
}

/* The mirror may close the line in any of these calls. */
static void attend(struct errand *errand)
{
    struct line *line = CONTAINER_OF(errand, struct line, errand);
    struct mirror *mirror = line->keeper->mirror;
    struct arrivals *taken = &line->taken;

    if (!line->stream) {
        free_line(line);
        return;
    }
    take_arrivals(line);
    ring_count_requests(line->keeper->ring, taken->messages.chunks.count);
    while (line->stream && taken->messages.chunks.count > 0)
        mirror_receive(mirror, line, chunk_queue_pop(&taken->messages));
    if (line->stream && taken->has_room)
        mirror_room(mirror, line);
    if (line->stream && taken->end_reason) {
        bool refused;
        const char *reason = exchange_explain_end(taken->end, taken->end_reason, &refused);

        /* The mirror says that the target is out, and cannot know why. */
        if (!refused && line->target && volume_target_state(line->target) != TARGET_OUT)
            log_info("task %s: %s: %s", line->target->task, line->target->name, reason);
        line_drop(line, refused ? LINE_REFUSED : LINE_OUTAGE, reason);
    }
}

static struct line *line_new(struct keeper *keeper)
{
    struct line *line = g_new0(struct line, 1);

    line->errand.run = attend;
    line->keeper = keeper;
    line->link.data = line;
    g_mutex_init(&line->lock);
    g_queue_push_tail_link(&keeper->lines, &line->link);
    return line;
}

struct line *line_open(struct keeper *keeper, struct volume_target *target)
{
    struct line *line = line_new(keeper);
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    greeting_encode(&out, &(struct greeting){.route = target->task_id,
                                             .live = true,
                                             .store = target->store,
                                             .purpose = PURPOSE_VOLUME});
    line->target = target;
    line->stream = stream_open(keeper->host.dataplane, target->peer, STREAM_LIVE, buffer,
                               encoded_length(&out), (struct stream_listener){deliver, line, 0});
    stream_join_task(line->stream, target->task_id);
    return line;
}

void line_admit(struct keeper *keeper, struct stream *stream, const char *sender)
{
    struct line *line = line_new(keeper);

    line->sender = g_strdup(sender);
    line->stream = stream;
    stream_accept(stream, (struct stream_listener){deliver, line, 0});
    mirror_admit(keeper->mirror, line);
}

void lines_keep_only_accepted(struct keeper *keeper)
{
    const char *const *accepted = (const char *const *)keeper->store->accept;

    for (GList *link = keeper->lines.head; link;) {
        struct line *line = link->data;

        link = link->next;
        if (line->sender && !g_strv_contains(accepted, line->sender)) {
            /* It learns why when it tries again. */
            line_drop(line, LINE_OUTAGE, NULL);
            link = keeper->lines.head;
        }
    }
}

void lines_end_turn(struct keeper *keeper)
{
    for (const GList *link = keeper->lines.head; link; link = link->next) {
        struct line *line = link->data;

        stream_consumed(line->stream, line->consumed);
        if (line->has_queued)
            stream_push(line->stream);
        line->consumed = 0;
        line->has_queued = false;
    }
}

enum hindrance line_hindrance(const struct line *line)
{
    return stream_hindrance(line->stream);
}

static void send_message(struct line *line, struct chunk *message)
{
    if (line->target)
        line->target->sent_bytes += message->length;
    stream_queue(line->stream, message);
    line->has_queued = true;
}

static size_t room(struct line *line)
{
    return stream_room(line->stream);
}

static void want_room(struct line *line, size_t cost)
{
    stream_want_room(line->stream, cost);
}

static size_t backlog(struct line *line)
{
    return stream_backlog(line->stream);
}

static void consumed(struct line *line, size_t cost)
{
    line->consumed += cost;
}

void lines_lend(struct mirror_host *host)
{
    host->send = send_message;
    host->room = room;
    host->want_room = want_room;
    host->backlog = backlog;
    host->consumed = consumed;
    host->close = close_line;
}
