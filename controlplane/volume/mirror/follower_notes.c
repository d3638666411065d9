/* What a replica does for each message from its primary. */
#include "controlplane/volume/mirror/repair_note.h"

/* One durable step, before anything is written for this primary. The copy is at rest. */
static void join(struct mirror *mirror, uint64_t sequence, bool needs_repair)
{
    struct follower *follower = &mirror->follower;
    struct following *stream = &follower->stream;
    struct copy_state *state = &mirror->state;

    state->volume = follower->hello.volume;
    state->size = follower->hello.size;
    state->epochs = follower->hello.epochs;
    state->watermark = needs_repair ? stream->watermark : sequence;
    state->is_consistent = !needs_repair;
    state->unknown_from = stream->unknown_from;
    state->may_promote = false;
    state->flushed = 0;
    state->holder_count = 0;
    stream->state_change = durable_change_state(mirror);

    mirror->sequence = mirror->durable.flushed = mirror->durable.flush_wanted = sequence;
    mirror->durable.now = (struct image_point){.applied = sequence, .is_whole = !needs_repair};
}

static bool take_begin(struct mirror *mirror, struct note *note)
{
    struct follower *follower = &mirror->follower;
    struct following *stream = &follower->stream;
    uint64_t sequence = decode_at_most(&note->fields, SEQUENCE_MAX);
    bool needs_repair = decode_at_most(&note->fields, 1);

    if (!note_is_read(note) || sequence < stream->watermark ||
        (stream->has_candidates && !needs_repair))
        return false;
    join(mirror, sequence, needs_repair);
    stream->phase = FOLLOWER_STREAMING;
    stream->is_repairing = needs_repair;
    follower->progress = (struct copy_status){0};
    follower_note_refusal(mirror, NULL);
    if (needs_repair)
        copy_tell(mirror, false, "recovering from write %" PRIu64 " in epoch %" PRIu64,
                  stream->watermark, epochs_last(&mirror->state.epochs).count);
    return true;
}

static bool take_write(struct mirror *mirror, struct note *note)
{
    struct numbered_write write = {.run = epochs_last(&mirror->state.epochs).run};

    write.sequence = decode_at_most(&note->fields, SEQUENCE_MAX);
    write.offset = decode_at_most(&note->fields, mirror->state.size);
    if (note->type == NOTE_WRITE) {
        write.length = note->data_length;
        write.chunk = note->chunk;
    } else {
        write.length = decode_at_most(&note->fields, VOLUME_ZERO_MAX);
        write.keep_allocated = decode_at_most(&note->fields, 1);
    }
    if (!note_is_read(note) || write.sequence != mirror->sequence + 1 || write.length == 0 ||
        write.length > mirror->state.size - write.offset)
        return false;
    mirror->sequence = write.sequence;
    blocks_write(mirror, &write);
    return true;
}

static void flush_applied(struct io *io)
{
    durable_flush(io->mirror, io->number);
}

static bool take_flush(struct mirror *mirror, struct note *note)
{
    struct following *stream = &mirror->follower.stream;
    bool is_barrier = decode_at_most(&note->fields, 1);

    if (!note_is_read(note))
        return false;
    /* Nobody counts on an inconsistent copy, and its recovery ends with a sync. */
    if (stream->is_repairing)
        return true;
    io_add_marker(mirror, flush_applied)->number = mirror->sequence;
    if (is_barrier)
        stream->barrier = mirror->sequence;
    return true;
}

static bool take_grow(struct mirror *mirror, struct note *note)
{
    uint64_t size = decode_at_most(&note->fields, SEQUENCE_MAX);

    if (!note_is_read(note) || size <= mirror->state.size || size % VOLUME_SECTOR != 0)
        return false;
    mirror->follower.stream.size = size;
    mirror->is_stirred = true;
    return true;
}

static void settle_applied(struct io *io)
{
    struct mirror *mirror = io->mirror;
    struct following *stream = &mirror->follower.stream;

    if (stream->settle_purpose == SETTLE_RECOVERED)
        mirror->durable.now.is_whole = true;
    stream->settle_number = durable_settle(mirror);
    stream->settle_stage = SETTLE_SYNCING;
}

static bool take_settle(struct mirror *mirror, struct note *note)
{
    struct following *stream = &mirror->follower.stream;
    enum settle_purpose purpose = decode_at_most(&note->fields, SETTLE_HANDED_OVER);

    if (!note_is_read(note) || (stream->is_repairing && purpose != SETTLE_RECOVERED))
        return false;
    stream->is_repairing = false;
    stream->settle_purpose = purpose;
    stream->settle_stage = SETTLE_QUEUED;
    io_add_marker(mirror, settle_applied)->owner = &mirror->follower;
    return true;
}

static void progress_applied(struct io *io)
{
    io->mirror->durable.now.compared_to = io->number;
    durable_note_change(io->mirror);
}

static bool take_progress(struct mirror *mirror, struct note *note)
{
    struct copy_status progress = {0};
    uint64_t done_to = decode_at_most(&note->fields, blocks_in(mirror, mirror->state.size));

    progress.candidate_bytes = decode_at_most(&note->fields, mirror->state.size);
    progress.checked_bytes = decode_at_most(&note->fields, progress.candidate_bytes);
    progress.repaired_bytes = decode_at_most(&note->fields, mirror->state.size);
    if (!note_is_read(note) || !mirror->follower.stream.is_repairing)
        return false;
    mirror->follower.progress = progress;
    io_add_marker(mirror, progress_applied)->number = done_to;
    return true;
}

bool follower_take(struct mirror *mirror, struct note *note)
{
    const struct following *stream = &mirror->follower.stream;

    if (stream->phase != FOLLOWER_STREAMING)
        return stream->phase == FOLLOWER_WELCOMED && note->type == NOTE_BEGIN &&
               take_begin(mirror, note);
    switch (note->type) {
    case NOTE_WRITE:
    case NOTE_ZERO:
        return take_write(mirror, note);
    case NOTE_FLUSH:
        return take_flush(mirror, note);
    case NOTE_GROW:
        return take_grow(mirror, note);
    case NOTE_SETTLE:
        return take_settle(mirror, note);
    case NOTE_LIST:
        return follower_list(mirror, note);
    case NOTE_HASH:
    case NOTE_CHECK:
    case NOTE_FETCH:
        return follower_answer(mirror, note);
    case NOTE_REPAIR:
        return repair_note_apply(mirror, note);
    case NOTE_PROGRESS:
        return take_progress(mirror, note);
    default:
        return false;
    }
}
