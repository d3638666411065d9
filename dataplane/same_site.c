#include "dataplane/same_site.h"

#include "dataplane/link/budget.h"
#include "dataplane/link/throttle.h"
#include "dataplane/rates.h"

#include <sys/param.h>

/* More would only push chunks out of the cache before they are written. */
enum {
    CREDIT_MAX = 8 * CHUNK_CAPACITY
};

static size_t free_credit(const struct stream *sender)
{
    return sender->credit - sender->held;
}

static void widen_credit(struct stream *sender)
{
    struct budget *budget = &sender->core->shared->budgets.receive;
    size_t allowed = budget_allows(budget, sender->credit, CREDIT_MAX);
    budget_hold(budget, &sender->credit, MIN(allowed, (size_t)CREDIT_MAX));
}

static void return_credit(struct stream *sender)
{
    budget_hold(&sender->core->shared->budgets.receive, &sender->credit, WIRE_INITIAL_CREDIT);
}

/* A message goes whole, and its task then waits until the limit has earned it. */
static void charge(struct stream *sender, struct throttle *throttle, size_t length)
{
    struct core *core = sender->core;
    sender->passed_at = core->now;
    throttle_advance(throttle, core->now);
    throttle_spend(throttle, length);
    core->same_site_deadline = MIN(core->same_site_deadline, throttle_opening_time(throttle));
}

static void hand_over(struct stream *sender)
{
    struct throttle *throttle = rates_same_site_throttle(sender->core, sender->task);
    size_t released = 0;
    while (sender->outgoing.chunks.count > 0 && (throttle == NULL || !throttle->is_shut)) {
        size_t length = chunk_queue_peek(&sender->outgoing)->length;
        size_t cost = chunk_cost(length);
        if (sender->held + cost >= CHUNK_CAPACITY)
            widen_credit(sender);
        if (cost > free_credit(sender))
            break;
        if (throttle != NULL)
            charge(sender, throttle, length);
        sender->held += cost;
        released += cost;
        sender->core->last_message = sender->core->now;
        outlet_message(&sender->other_end->outlet, chunk_queue_pop(&sender->outgoing));
    }
    stream_release(sender, released, MAX(free_credit(sender), (size_t)CHUNK_CAPACITY));
}

static void carry(struct stream *stream, size_t consumed)
{
    if (stream->outgoing.chunks.count > 0)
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
    stream->credit = other->credit = WIRE_INITIAL_CREDIT;
    stream_attach(stream, &carrier, &core->same_site_streams);
    stream_attach(other, &carrier, &core->same_site_streams);
    core->shared->on_stream(core->shared->context, other, NULL, opening->greeting,
                            opening->greeting_length);
}

static bool waits_longer(const struct stream *stream, const struct stream *other)
{
    return stream->task == other->task && stream->outgoing.chunks.count > 0 &&
           stream->passed_at < other->passed_at;
}

/* Of a task's streams, the one that has waited longest goes first. */
static void resume_in_turn(struct stream *stream)
{
    struct stream *first = stream;
    for (struct stream *other = LIST_FIRST(&stream->core->same_site_streams); other != NULL;
         other = LIST_NEXT(other, siblings)) {
        if (waits_longer(other, first))
            first = other;
    }
    hand_over(first);
    hand_over(stream);
}

void same_site_resume(struct core *core)
{
    core->same_site_deadline = UINT64_MAX;
    for (struct stream *stream = LIST_FIRST(&core->same_site_streams); stream != NULL;
         stream = LIST_NEXT(stream, siblings)) {
        struct throttle *throttle = rates_same_site_throttle(core, stream->task);
        if (throttle != NULL)
            throttle_advance(throttle, core->now);
        if (throttle != NULL && throttle->is_shut)
            core->same_site_deadline =
                MIN(core->same_site_deadline, throttle_opening_time(throttle));
        else if (stream->outgoing.chunks.count > 0)
            resume_in_turn(stream);
    }
}

enum hindrance same_site_hindrance(const struct stream *stream)
{
    const struct throttle *throttle = rates_same_site_throttle(stream->core, stream->task);
    if (stream->outgoing.chunks.count == 0)
        return HINDRANCE_NONE;
    return throttle != NULL && throttle->is_shut ? HINDRANCE_LIMIT : HINDRANCE_RECEIVER;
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
