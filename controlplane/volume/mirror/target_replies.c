/* What a primary makes of the messages from a replica. */
#include "controlplane/base/units.h"
#include "controlplane/volume/mirror/holders.h"
#include "controlplane/volume/mirror/survey.h"
#include "controlplane/volume/mirror/targets.h"

static bool is_reached_already(const struct mirror *mirror, uint64_t copy)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        if (mirror->targets[i]->phase >= PHASE_REPAIRING && mirror->targets[i]->copy == copy)
            return true;
    return false;
}

static bool has_candidates(const struct mirror *mirror, uint64_t watermark)
{
    /* A write that is still queued has no record yet. */
    if (watermark < mirror->sequence && mirror->durable.now.applied < mirror->sequence)
        return true;
    return mirror->disk->calls->next_above(mirror->disk, 0, watermark) != DISK_NONE;
}

static void begin_stream(struct mirror_target *target, struct block_finder candidates,
                         bool needs_repair)
{
    struct mirror *mirror = target->mirror;
    struct epoch epoch = epochs_last(&mirror->state.epochs);

    target->sent.applied = target->sent.flushed = mirror->sequence;
    target->heard = target->sent;
    target->phase = PHASE_REPAIRING;
    target->repairs_taken = 0;
    target->holds = target->status.watermark = candidates.watermark;
    target->status.epoch = epoch.count;
    target->status.epoch_id = epoch.id;
    target->status.consistent = !needs_repair;
    target_send(target, NOTE_OF(mirror->host.pool, NOTE_BEGIN, mirror->sequence, needs_repair));
    if (needs_repair)
        target->survey = survey_new(target, SURVEY_RECOVER, candidates);
}

static bool hear_welcome(struct mirror_target *target, struct note *note)
{
    struct mirror *mirror = target->mirror;
    struct block_finder candidates = {.end = blocks_in(mirror, target->sent.size)};
    uint64_t copy = decode_number(&note->fields);

    candidates.watermark = decode_at_most(&note->fields, mirror->sequence);
    candidates.unknown_from = decode_number(&note->fields);

    bool has_its_own = decode_at_most(&note->fields, 1);

    if (!note_is_read(note) || copy == 0)
        return false;
    if (copy == mirror->state.copy || is_reached_already(mirror, copy)) {
        target_drop(target, LINE_REFUSED,
                    "this copy is reached twice: by two tasks, or it was cloned with its records; "
                    "remove one task, or `spate store reset` the clone with --overwrite");
        return true;
    }
    /* It would get neither the writes to the new part so far, nor a repair of them. */
    if (target->sent.size < mirror->stored.size) {
        target_drop(target, LINE_OUTAGE, "the volume has grown since the greeting");
        return true;
    }
    target->copy = copy;
    target->status = (struct copy_status){.size = target->sent.size};
    holders_meet(target, copy);
    begin_stream(target, candidates, has_its_own || has_candidates(mirror, candidates.watermark));
    return true;
}

/* A count near SEQUENCE_MAX would leave no room for the promotion that undoes the fencing. */
static bool is_within_reach(const struct epochs *newer, const struct epochs *own)
{
    const uint64_t promotions_missed_max = 1 << 20;

    return epochs_last(newer).count - epochs_last(own).count <= promotions_missed_max;
}

static bool hear_newer(struct mirror_target *target, struct note *note)
{
    const struct epochs *own = &target->mirror->state.epochs;
    struct epochs newer;

    epochs_decode(&note->fields, &newer);
    if (!note_is_read(note) || epochs_compare(&newer, own) <= 0 || !is_within_reach(&newer, own))
        return false;
    copy_learn_newer(target->mirror, &newer);
    return true;
}

static bool is_between(uint64_t value, uint64_t least, uint64_t most)
{
    return value >= least && value <= most;
}

static bool is_possible(const struct mirror_target *target, const struct ack *ack)
{
    const struct ack *sent = &target->sent;
    const struct ack *heard = &target->heard;

    return is_between(ack->applied, heard->applied, sent->applied) &&
           is_between(ack->flushed, heard->flushed, ack->applied) &&
           is_between(ack->settled, heard->settled, sent->settled) &&
           is_between(ack->upkeep, heard->upkeep, sent->upkeep) &&
           is_between(ack->size, heard->size, sent->size) && ack->watermark <= ack->flushed;
}

static void count_repairs_taken(struct mirror_target *target)
{
    uint64_t under_way = target->sent.upkeep - target->heard.upkeep;

    if (target->status.repaired_bytes > target->repairs_taken + under_way)
        target->repairs_taken = target->status.repaired_bytes - under_way;
}

static bool hear_ack(struct mirror_target *target, struct note *note)
{
    struct ack ack = note_read_ack(note);

    if (!note_is_read(note) || !is_possible(target, &ack))
        return false;
    target->heard = ack;
    count_repairs_taken(target);
    target->status.watermark = ack.watermark;
    target->status.size = ack.size;
    if (target->phase == PHASE_FINISHING && ack.settled >= target->recovered_by) {
        target->phase = PHASE_IN_SYNC;
        target->status.consistent = true;
        copy_tell(target->mirror, false, "%s is in sync; %s were repaired", target->name,
                  units_size((double)target->status.repaired_bytes).text);
    }
    if (target->phase == PHASE_IN_SYNC) {
        target->holds = ack.applied;
        holders_update(target);
    }
    return true;
}

static bool hear(struct mirror_target *target, struct note *note)
{
    switch (note->type) {
    case NOTE_WELCOME:
        return target->phase == PHASE_GREETING && hear_welcome(target, note);
    case NOTE_NEWER:
        return target->phase == PHASE_GREETING && hear_newer(target, note);
    case NOTE_ACK:
        return target->phase >= PHASE_REPAIRING && hear_ack(target, note);
    case NOTE_CANDIDATES:
        return target->survey && survey_hear_candidates(target->survey, note);
    case NOTE_ANSWER:
        return target->survey && spans_hear_answer(target->survey, note);
    default:
        return false;
    }
}

void target_receive(struct mirror_target *target, struct chunk *message)
{
    struct note note = note_open(message);

    target->heard_at = target->mirror->now;
    target->mirror->host.consumed(target->line, chunk_cost(message->length));
    if (!hear(target, &note))
        target_drop(target, LINE_REFUSED,
                    "the replica sent a message that is malformed or out of turn; check that both "
                    "sites run the same version of Spate");
}
