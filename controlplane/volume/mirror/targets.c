#include "controlplane/volume/mirror/targets.h"

#include "controlplane/volume/mirror/holders.h"
#include "controlplane/volume/mirror/survey.h"
#include "controlplane/volume/mirror/verification.h"
#include "dataplane/checksum.h"

struct mirror_target *mirror_add_target(struct mirror *mirror, const char *name, bool async)
{
    struct mirror_target *target = g_new0(struct mirror_target, 1);

    g_assert(mirror->target_count < MIRROR_TARGETS_MAX);
    target->mirror = mirror;
    target->name = g_strdup(name);
    target->key = checksum(0, name, strlen(name));
    target->async = async;
    lag_recall(target);
    mirror->targets[mirror->target_count++] = target;
    return target;
}

void target_destroy(struct mirror_target *target)
{
    survey_free(target->survey);
    g_free(target->verification);
    g_free(target->name);
    g_free(target);
}

void mirror_remove_target(struct mirror_target *target)
{
    struct mirror *mirror = target->mirror;
    unsigned i = 0;

    target_drop(target, LINE_OUTAGE, "it is no longer a target");
    while (mirror->targets[i] != target)
        i++;
    mirror->targets[i] = mirror->targets[--mirror->target_count];
    target_destroy(target);
}

bool target_is_awaited(const struct mirror_target *target)
{
    return target->phase == PHASE_IN_SYNC && !target->async;
}

void target_transmit(struct mirror_target *target, struct chunk *message)
{
    target->sent.upkeep += note_upkeep(message);
    target->mirror->host.send(target->line, message);
}

void target_send(struct mirror_target *target, struct chunk *message)
{
    if (!target->survey || !spans_hold_back(&target->survey->spans, message))
        target_transmit(target, message);
}

uint64_t target_settle(struct mirror_target *target, enum settle_purpose purpose)
{
    target_send(target, NOTE_OF(target->mirror->host.pool, NOTE_SETTLE, purpose));
    target->sent.watermark = target->mirror->sequence;
    return ++target->sent.settled;
}

/* A client's next write waits for the flush only if the flush waits for this replica. */
static void send_flush(struct mirror_target *target)
{
    bool is_barrier = !target_is_awaited(target);

    target_send(target, NOTE_OF(target->mirror->host.pool, NOTE_FLUSH, is_barrier));
    target->sent.flushed = target->mirror->sequence;
}

void mirror_set_async(struct mirror_target *target, bool async)
{
    bool was_awaited = target_is_awaited(target);

    target->async = async;
    if (was_awaited && async)
        send_flush(target);
    if (target->phase == PHASE_IN_SYNC)
        holders_update(target);
}

void target_lose(struct mirror_target *target, const char *reason)
{
    struct mirror *mirror = target->mirror;

    if (target->phase >= PHASE_REPAIRING && copy_is_served(mirror))
        copy_tell(mirror, true, "%s is out: %s", target->name, reason);
    if (target->phase >= PHASE_REPAIRING)
        target->unrecovered_bytes =
            target->phase == PHASE_IN_SYNC ? 0 : mirror_target_status(target).pending_bytes;
    target->line = NULL;
    target->phase = PHASE_OUT;
    target->wants_room = false;
    io_disown(mirror, target);
    survey_free(g_steal_pointer(&target->survey));
    verification_abandon(target, reason);
    mirror->is_stirred = true;
}

void target_drop(struct mirror_target *target, enum line_end end, const char *reason)
{
    struct line *line = target->line;

    if (!line)
        return;
    target_lose(target, reason);
    target->mirror->host.close(line, end, reason);
}

void targets_drop_all(struct mirror *mirror, enum line_end end, const char *reason)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        target_drop(mirror->targets[i], end, reason);
}

void mirror_connect(struct mirror_target *target, struct line *line)
{
    target_drop(target, LINE_OUTAGE, "a new line takes the place of this one");
    target->line = line;
    target->phase = PHASE_CONNECTED;
    target->heard_at = target->mirror->now;
}

struct mirror_target *targets_find(const struct mirror *mirror, const struct line *line)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        if (mirror->targets[i]->line == line)
            return mirror->targets[i];
    return NULL;
}

unsigned targets_copies_in_sync(const struct mirror *mirror)
{
    unsigned copies = 1;

    for (unsigned i = 0; i < mirror->target_count; i++)
        copies += target_is_awaited(mirror->targets[i]);
    return copies;
}

struct ack targets_reached(const struct mirror *mirror)
{
    struct ack least = {.applied = UINT64_MAX, .flushed = UINT64_MAX};

    for (unsigned i = 0; i < mirror->target_count; i++) {
        const struct mirror_target *target = mirror->targets[i];

        if (!target_is_awaited(target))
            continue;
        least.applied = MIN(least.applied, target->heard.applied);
        least.flushed = MIN(least.flushed, target->heard.flushed);
    }
    return least;
}

/* Repairs do not count: they keep to the line's window. */
static bool is_far_behind(const struct mirror_target *target)
{
    const struct mirror_host *host = &target->mirror->host;
    size_t held = target->survey ? target->survey->spans.held_cost : 0;

    return host->backlog(target->line) + held >
           host->backlog_max + (target->sent.upkeep - target->heard.upkeep);
}

/* One that is awaited gets that far behind only by acknowledging what it has not taken. */
bool targets_hold_back_writes(const struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        const struct mirror_target *target = mirror->targets[i];

        if (target->phase >= PHASE_REPAIRING && !target->async && is_far_behind(target))
            return true;
    }
    return false;
}

void targets_send_write(struct mirror *mirror, struct chunk *message)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        struct mirror_target *target = mirror->targets[i];

        if (target->phase < PHASE_REPAIRING)
            continue;
        target_send(target, chunk_ref(message));
        target->sent.applied = mirror->sequence;
    }
    chunk_unref(message);
}

void targets_send_flush(struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        struct mirror_target *target = mirror->targets[i];

        if (target->phase >= PHASE_REPAIRING && target->sent.flushed < mirror->clients.flush_wanted)
            send_flush(target);
    }
}

static void greet(struct mirror_target *target)
{
    struct mirror *mirror = target->mirror;
    struct hello hello = {mirror->stored.volume, mirror->stored.size, mirror->sequence,
                          mirror->geometry, mirror->state.epochs};

    mirror->host.send(target->line, note_of_hello(mirror->host.pool, &hello));
    target->sent = (struct ack){.size = hello.size};
    target->phase = PHASE_GREETING;
}

static void keep_up(struct mirror_target *target)
{
    struct mirror *mirror = target->mirror;

    if (target->sent.size < mirror->stored.size) {
        target->sent.size = mirror->stored.size;
        target_send(target, NOTE_OF(mirror->host.pool, NOTE_GROW, target->sent.size));
    }
    if (target->survey)
        survey_advance(target->survey);
    if (target->phase == PHASE_REPAIRING && (!target->survey || survey_is_done(target->survey))) {
        survey_free(g_steal_pointer(&target->survey));
        target->recovered_by = target_settle(target, SETTLE_RECOVERED);
        target->phase = PHASE_FINISHING;
    }
    if (target->phase != PHASE_IN_SYNC)
        return;
    if (target->sent.watermark < mirror->checkpoint &&
        target->heard.settled == target->sent.settled)
        target_settle(target, SETTLE_ONLY);
    verification_advance(target);
}

static void advance(struct mirror_target *target)
{
    struct mirror *mirror = target->mirror;

    if (target->phase == PHASE_CONNECTED && mirror->has_started) {
        if (!copy_is_served(mirror))
            target_drop(target, LINE_OUTAGE, "this copy is not the primary");
        else if (durable_is_stored(mirror, mirror->epoch_change))
            greet(target);
    }
    if (target->phase < PHASE_REPAIRING)
        return;
    if (target->async && is_far_behind(target))
        target_drop(target, LINE_OUTAGE,
                    "it has fallen too far behind the writes, and will catch up by recovery");
    else
        keep_up(target);
}

void targets_advance(struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        advance(mirror->targets[i]);
}

static bool owes_answer(const struct mirror_target *target)
{
    const struct ack *sent = &target->sent;
    const struct ack *heard = &target->heard;

    if (target->phase < PHASE_REPAIRING)
        return target->phase == PHASE_GREETING;
    return heard->applied < sent->applied || heard->settled < sent->settled ||
           heard->upkeep < sent->upkeep || heard->size < sent->size ||
           (target->phase == PHASE_IN_SYNC && heard->flushed < sent->flushed) ||
           (target->survey && survey_awaits_answer(target->survey)) || is_far_behind(target);
}

void targets_tick(struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        struct mirror_target *target = mirror->targets[i];

        target->first_lacking = lag_first_lacking(mirror, target->holds, target->first_lacking);
        /* While it is dirty, the next settling saves the state anyway. */
        if (!mirror->durable.is_dirty && lag_is_outdated(target))
            durable_change_state(mirror);
        if (!owes_answer(target))
            target->heard_at = mirror->now;
        else if (mirror->now - target->heard_at >= COPY_PATIENCE_US)
            target_drop(target, LINE_OUTAGE, "the replica has not answered for 30 s");
    }
}

uint64_t mirror_checkpoint(struct mirror *mirror)
{
    if (mirror->durable.is_dirty && !mirror->is_closing)
        durable_settle(mirror);
    return mirror->checkpoint = mirror->sequence;
}

bool mirror_has_reached(const struct mirror_target *target, uint64_t mark)
{
    return target->phase == PHASE_IN_SYNC && target->heard.watermark >= mark &&
           target->heard.size == target->mirror->stored.size;
}
