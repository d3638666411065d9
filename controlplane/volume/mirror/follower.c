#include "controlplane/base/units.h"
#include "controlplane/volume/mirror/copy.h"

#include <errno.h>

enum {
    /* Enough small repairs to fill the active regions with one saving of the state. */
    QUEUED_MAX = 16 * 1024 * 1024,
    ANSWERS_MAX = 64 * 1024 * 1024,
};

void follower_lose(struct mirror *mirror)
{
    struct follower *follower = &mirror->follower;

    follower->line = NULL;
    chunk_queue_clear(&follower->inbox);
    io_disown(mirror, follower);
}

void follower_drop(struct mirror *mirror, enum line_end end, const char *reason)
{
    struct line *line = mirror->follower.line;

    if (!line)
        return;
    follower_lose(mirror);
    mirror->host.close(line, end, reason);
}

void follower_destroy(struct follower *follower)
{
    chunk_queue_clear(&follower->inbox);
    g_free(follower->refusal);
}

void follower_note_refusal(struct mirror *mirror, const char *reason)
{
    g_free(mirror->follower.refusal);
    mirror->follower.refusal = g_strdup(reason);
}

static void refuse(struct mirror *mirror, const char *reason)
{
    follower_note_refusal(mirror, reason);
    follower_drop(mirror, LINE_REFUSED, reason);
}

void follower_attach(struct mirror *mirror, struct line *line, const struct hello *hello)
{
    struct follower *follower = &mirror->follower;

    follower_drop(mirror, LINE_OUTAGE, "the replica follows a newer line");
    follower->line = line;
    follower->hello = *hello;
    follower->stream = (struct following){.size = hello->size};
}

static bool image_has_size(struct mirror *mirror, uint64_t size)
{
    int error = durable_grow(mirror, size);

    if (error && error != -EINPROGRESS) {
        uint64_t own = mirror->disk->size;
        g_autofree char *reason = g_strdup_printf(
            "%s has %s (%" PRIu64 " bytes) and cannot grow to the volume's %s (%" PRIu64
            " bytes): %s; it stays as it is until there is room",
            mirror->host.name, units_size((double)own).text, own, units_size((double)size).text,
            size, error == -EOPNOTSUPP ? "it is a device" : g_strerror(-error));

        refuse(mirror, reason);
    }
    return error == 0;
}

static void welcome(struct mirror *mirror)
{
    struct following *stream = &mirror->follower.stream;
    const struct copy_state *state = &mirror->state;
    struct parting parting = epochs_part(&state->epochs, &mirror->follower.hello.epochs);

    stream->watermark = MIN(state->watermark, parting.sequence);
    stream->unknown_from = MIN(state->unknown_from, parting.unknown_from);
    if (stream->size > state->size) {
        uint64_t new_part = blocks_unknown_past(mirror, state->size);

        stream->unknown_from = MIN(stream->unknown_from, new_part);
    }
    stream->has_candidates =
        !state->is_consistent || stream->unknown_from != DISK_NONE ||
        mirror->disk->calls->next_above(mirror->disk, 0, stream->watermark) != DISK_NONE;
    stream->phase = FOLLOWER_WELCOMED;
    mirror->host.send(mirror->follower.line,
                      NOTE_OF(mirror->host.pool, NOTE_WELCOME, state->copy, stream->watermark,
                              stream->unknown_from, stream->has_candidates));
}

static void grow(struct mirror *mirror)
{
    uint64_t size = mirror->follower.stream.size;

    if (!image_has_size(mirror, size))
        return;
    if (blocks_unknown_past(mirror, mirror->state.size) != DISK_NONE) {
        follower_drop(mirror, LINE_OUTAGE, "the replica has grown, and its new part is compared");
        return;
    }
    mirror->state.size = size;
    durable_change_state(mirror);
}

static void follow_settling(struct mirror *mirror)
{
    struct following *stream = &mirror->follower.stream;

    if (stream->settle_stage == SETTLE_SYNCING &&
        durable_has_settled(mirror, stream->settle_number)) {
        stream->settle_stage = SETTLE_STORING;
        stream->settle_number = 0;
        if (stream->settle_purpose == SETTLE_HANDED_OVER) {
            mirror->state.may_promote = true;
            stream->settle_number = durable_change_state(mirror);
        }
    }
    if (stream->settle_stage == SETTLE_STORING &&
        durable_is_stored(mirror, stream->settle_number)) {
        stream->settle_stage = SETTLE_NONE;
        stream->settled++;
    }
}

static bool may_take(const struct mirror *mirror, const struct note *note)
{
    const struct following *stream = &mirror->follower.stream;

    if (stream->phase != FOLLOWER_STREAMING)
        return true;
    if (!durable_is_stored(mirror, stream->state_change))
        return false;
    if (mirror->durable.flushed < stream->barrier)
        return false;
    if (note->type == NOTE_SETTLE && stream->settle_stage != SETTLE_NONE)
        return false;
    if (mirror->host.backlog(mirror->follower.line) > ANSWERS_MAX)
        return false;
    return mirror->state.size == stream->size && mirror->io.cost < QUEUED_MAX;
}

static void take_messages(struct mirror *mirror)
{
    struct follower *follower = &mirror->follower;
    struct chunk *message;
    size_t cost = 0;

    while ((message = chunk_queue_peek(&follower->inbox))) {
        struct note note = note_open(message);

        if (!may_take(mirror, &note))
            break;
        if (!follower_take(mirror, &note)) {
            refuse(mirror, FOLLOWER_MALFORMED);
            return;
        }
        cost += chunk_cost(message->length);
        follower->stream.upkeep += note_upkeep(message);
        chunk_unref(chunk_queue_pop(&follower->inbox));
    }
    if (cost > 0)
        mirror->host.consumed(follower->line, cost);
}

void follower_advance(struct mirror *mirror)
{
    struct follower *follower = &mirror->follower;
    const struct following *stream = &follower->stream;

    if (!follower->line)
        return;
    if (stream->phase == FOLLOWER_GREETED && durable_come_to_rest(mirror) &&
        image_has_size(mirror, stream->size))
        welcome(mirror);
    if (stream->phase == FOLLOWER_STREAMING && mirror->state.size < stream->size)
        grow(mirror);
    if (!follower->line)
        return;
    follow_settling(mirror);
    take_messages(mirror);
}

void follower_acknowledge(struct mirror *mirror)
{
    struct following *stream = &mirror->follower.stream;

    if (!mirror->follower.line || stream->phase != FOLLOWER_STREAMING ||
        !durable_is_stored(mirror, stream->state_change))
        return;

    struct ack ack = {.applied = mirror->durable.now.applied,
                      .flushed = mirror->durable.flushed,
                      .settled = stream->settled,
                      .upkeep = stream->upkeep,
                      .watermark = mirror->stored.watermark,
                      .size = mirror->stored.size};

    if (memcmp(&ack, &stream->acked, sizeof(ack)) == 0)
        return;
    stream->acked = ack;
    mirror->host.send(mirror->follower.line, note_of_ack(mirror->host.pool, &ack));
}
