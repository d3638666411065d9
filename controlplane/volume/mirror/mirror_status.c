#include "controlplane/volume/mirror/holders.h"
#include "controlplane/volume/mirror/survey.h"

static enum copy_role role_of(const struct mirror *mirror)
{
    if (mirror->error)
        return COPY_FAILED;
    if (mirror->state.is_blocked)
        return COPY_BLOCKED;
    if (mirror->state.is_fenced)
        return COPY_FENCED;
    return mirror->state.is_primary ? COPY_PRIMARY : COPY_REPLICA;
}

static const char *reason_of(const struct mirror *mirror, const struct mirror_status *status)
{
    const char *hindrance = copy_hindrance(mirror);

    if (hindrance)
        return hindrance;
    if (status->writes_wait) {
        g_snprintf(mirror->status_text, COPY_TEXT_MAX,
                   "writes wait: %u of the %u copies that they need are in sync; bring a replica "
                   "back, or lower --min-copies",
                   status->copies_in_sync, mirror->clients.min_copies);
        return mirror->status_text;
    }
    return mirror->state.is_primary || status->connected ? NULL : mirror->follower.refusal;
}

struct mirror_status mirror_status(const struct mirror *mirror)
{
    const struct copy_state *state = &mirror->state;
    const struct copy_state *stored = &mirror->stored;
    struct epoch epoch = epochs_last(&state->epochs);
    struct mirror_status status = {
        .role = role_of(mirror),
        .copy = mirror->follower.progress,
        .sequence = mirror->sequence,
        .active_regions = mirror->regions.by_use.length,
        .copies_in_sync = state->is_primary ? targets_copies_in_sync(mirror) : 0,
        .served = copy_is_served(mirror),
        .connected = mirror->follower.line && mirror->follower.stream.phase == FOLLOWER_STREAMING,
        .promotable = state->may_promote && stored->may_promote && !mirror->error,
    };

    status.copy.size = stored->volume != 0 ? stored->size : mirror->disk->size;
    status.copy.epoch = epoch.count;
    status.copy.epoch_id = epoch.id;
    status.copy.watermark = MIN(state->watermark, stored->watermark);
    status.copy.consistent = state->is_consistent && stored->is_consistent;
    status.writes_wait = status.served && clients_lack_copies(mirror);
    status.reason = reason_of(mirror, &status);
    return status;
}

static enum mirror_target_state state_of(const struct mirror_target *target)
{
    if (target->phase < PHASE_REPAIRING)
        return TARGET_OUT;
    if (target->phase == PHASE_IN_SYNC &&
        (target->async || holders_find(target)->held == HOLDS_ALL))
        return TARGET_IN_SYNC;
    return TARGET_RECOVERING;
}

static uint64_t left_to_recover(const struct mirror_target *target, uint64_t missed)
{
    const struct survey *survey = target->survey;
    const struct copy_status *status = &target->status;
    uint64_t unseen = MAX(survey->cursor, survey->own.unknown_from);
    uint64_t left = status->candidate_bytes - status->checked_bytes;

    if (unseen < survey->own.end)
        return left + survey->size - unseen * target->mirror->geometry.block;
    return MAX(left, missed - MIN(missed, status->checked_bytes));
}

static void discount_repairs_under_way(const struct mirror_target *target,
                                       struct mirror_target_status *status)
{
    uint64_t under_way = status->copy.repaired_bytes - target->repairs_taken;

    status->copy.repaired_bytes -= under_way;
    status->copy.checked_bytes -= MIN(under_way, status->copy.checked_bytes);
    status->pending_bytes = MAX(status->pending_bytes, under_way);
}

struct mirror_target_status mirror_target_status(const struct mirror_target *target)
{
    const struct mirror *mirror = target->mirror;
    struct write_sample lacking = lag_first_lacking(mirror, target->holds, target->first_lacking);
    struct mirror_target_status status = {
        .state = state_of(target),
        .copy = target->status,
        .pending_bytes = mirror->history.bytes - lacking.bytes_before,
        .lag = mirror->now - lacking.time,
    };

    if (!holders_find(target))
        status.pending_bytes = mirror->state.size;
    else if (target->phase == PHASE_REPAIRING && target->survey)
        status.pending_bytes = left_to_recover(target, status.pending_bytes);
    else if (target->phase < PHASE_REPAIRING)
        status.pending_bytes = MAX(status.pending_bytes, target->unrecovered_bytes);
    if (target->phase != PHASE_IN_SYNC)
        discount_repairs_under_way(target, &status);
    status.pending_bytes = MIN(status.pending_bytes, mirror->state.size);
    return status;
}
