#include "dataplane/same_site.h"

#include <sys/param.h>

enum {
    /* With the one chunk that every stream may hold, 2 MB: more would only leave the cache. */
    EXTRA_CREDIT_MAX = 7 * CHUNK_CAPACITY,
    BUDGET_SHARE = 4, /* a stream takes no more than this part of what is left */
};

static size_t free_credit(const struct stream *sender)
{
    return CHUNK_CAPACITY + sender->extra_credit - sender->held;
}

static void reserve_credit(struct stream *sender)
{
    struct budget *budget = &sender->core->budgets.receive;
    size_t left = budget->limit - MIN(budget->reserved, budget->limit);
    sender->extra_credit = MIN(left / BUDGET_SHARE, (size_t)EXTRA_CREDIT_MAX);
    budget->reserved += sender->extra_credit;
}

static void return_credit(struct stream *sender)
{
    sender->core->budgets.receive.reserved -= sender->extra_credit;
    sender->extra_credit = 0;
}

static void hand_over(struct stream *sender)
{
    size_t released = 0;
    while (sender->outgoing.count > 0) {
        size_t cost = chunk_cost(chunk_queue_peek(&sender->outgoing)->length);
        if (sender->extra_credit == 0 && sender->held + cost >= CHUNK_CAPACITY)
            reserve_credit(sender);
        if (cost > free_credit(sender))
            break;
        sender->held += cost;
        released += cost;
        sender->core->last_message = sender->core->now;
        outlet_message(&sender->other_end->outlet, chunk_queue_pop(&sender->outgoing));
    }
    stream_release(sender, released, MAX(free_credit(sender), (size_t)CHUNK_CAPACITY));
}

static void carry(struct stream *stream, size_t consumed)
{
    if (stream->outgoing.count > 0)
        hand_over(stream);
    if (consumed > 0) {
        struct stream *sender = stream->other_end;
        sender->held -= MIN(consumed, sender->held);
        hand_over(sender);
    }
}

static void end_other(struct stream *stream, enum stream_event_kind kind, const char *reason)
{
    return_credit(stream);
    return_credit(stream->other_end);
    stream_end(stream->other_end, kind, reason);
}

static void close_pair(struct stream *stream, const char *reason)
{
    end_other(stream, STREAM_REFUSED, reason);
}

void same_site_open(struct core *core, struct stream *stream, const struct stream_opening *opening)
{
    static const struct carrier carrier = {.carry = carry, .close = close_pair};
    struct stream *other = stream_new(core);
    stream->other_end = other;
    other->other_end = stream;
    stream_attach(stream, &carrier, &core->same_site_streams);
    stream_attach(other, &carrier, &core->same_site_streams);
    core->shared->on_stream(core->shared->context, other, NULL, opening->greeting,
                            opening->greeting_length);
}

void same_site_tidy(struct core *core)
{
    for (struct stream *stream = LIST_FIRST(&core->same_site_streams); stream != NULL;
         stream = LIST_NEXT(stream, siblings)) {
        if (stream->held == 0) {
            return_credit(stream);
            hand_over(stream);
        }
    }
}

void same_site_lose_all(struct core *core, const char *reason)
{
    while (!LIST_EMPTY(&core->same_site_streams)) {
        struct stream *stream = LIST_FIRST(&core->same_site_streams);
        end_other(stream, STREAM_LOST, reason);
        stream_end(stream, STREAM_LOST, reason);
    }
}
