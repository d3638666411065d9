/* Opening a copy, and the turn in which its parts act. */
#include "controlplane/base/error.h"
#include "controlplane/volume/mirror/targets.h"

static bool load_state(struct mirror *mirror, GError **error)
{
    struct decoder in = decoder_over(mirror->disk->state, mirror->disk->state_length);

    if (!copy_state_decode(&in, &mirror->state, mirror->geometry, error))
        return false;
    regions_decode(&in, mirror);
    if (in.failed || decoder_has_more(&in))
        return error_set(error, "its state is damaged; remove the store, and add it again as a "
                                "replica with --overwrite");
    if (mirror->state.is_primary && mirror->disk->size < mirror->state.size)
        return error_set(error,
                         "its image has shrunk from %" PRIu64 " to %" PRIu64
                         " bytes; put the image back, or promote a replica",
                         mirror->state.size, mirror->disk->size);
    mirror->stored = mirror->state;
    return true;
}

static void found_volume(struct mirror *mirror)
{
    struct copy_state *state = &mirror->state;

    state->volume = copy_random(mirror);
    state->size = mirror->disk->size;
    state->is_primary = state->is_consistent = true;
    state->unknown_from = DISK_NONE;
    copy_begin_epoch(mirror, 1, 0, 0);
}

/* Its replicas may have writes that it has lost, under numbers that it will give again. */
static void restart_uncleanly(struct mirror *mirror, uint64_t unknown_from)
{
    struct copy_state *state = &mirror->state;

    mirror->sequence = blocks_raise_active(mirror, MAX(state->watermark, state->flushed));
    copy_begin_epoch(mirror, epochs_last(&state->epochs).count, state->watermark, unknown_from);
    if (!copy_state_counts_flushes(state) && !state->is_fenced) {
        state->flushed = mirror->sequence;
        state->flushed_run = epochs_last(&state->epochs).run;
    }
    /* The next flush is a new one: it covers what was answered and not flushed before the stop. */
    mirror->sequence++;
    copy_tell(mirror, false, "it did not stop cleanly; %u regions were active after write %" PRIu64,
              mirror->regions.by_use.length, state->watermark);
}

static void resume_primary(struct mirror *mirror)
{
    struct copy_state *state = &mirror->state;
    uint64_t unknown_from = mirror->disk->was_altered ? 0 : DISK_NONE;

    /* A clean stop may be one that a snapshot has brought back, and so it begins an epoch too. */
    if (state->is_open)
        restart_uncleanly(mirror, unknown_from);
    else
        copy_begin_epoch(mirror, epochs_last(&state->epochs).count, state->watermark, unknown_from);
    if (mirror->disk->was_altered)
        copy_tell(mirror, true,
                  "the image changed while it was closed; replicas are compared whole");
    if (mirror->disk->can_grow && mirror->disk->size > state->size)
        copy_enlarge(mirror, mirror->disk->size);
}

static void resume_replica(struct mirror *mirror)
{
    struct copy_state *state = &mirror->state;

    if (mirror->regions.by_use.length > 0)
        blocks_raise_active(mirror, state->watermark);
    if (mirror->disk->was_altered || mirror->disk->size < state->size) {
        state->is_consistent = state->may_promote = false;
        state->unknown_from = 0;
        durable_change_state(mirror);
        copy_tell(mirror, true, "the image changed while it was closed, and is compared whole");
    }
}

static void start(struct mirror *mirror)
{
    struct copy_state *state = &mirror->state;

    mirror->sequence = state->watermark;
    if (state->volume == 0) {
        state->copy = copy_random(mirror);
        if (!mirror->options.primary)
            return;
        found_volume(mirror);
    } else if (state->is_primary) {
        resume_primary(mirror);
    } else {
        resume_replica(mirror);
    }
    state->is_open = state->is_primary;
    mirror->clients.answered = mirror->sequence;
    mirror->clients.flushed = state->flushed;
    mirror->clients.flushed_run = state->flushed_run;
    mirror->durable.now =
        (struct image_point){.applied = mirror->sequence, .is_whole = state->is_consistent};
    /* What a killed daemon wrote may be in the kernel's cache alone. */
    durable_settle(mirror);
}

struct mirror *mirror_open(const struct mirror_host *host, struct mirror_options options,
                           GError **error)
{
    struct mirror *mirror = g_new0(struct mirror, 1);

    mirror->host = *host;
    mirror->host.name = g_strdup(host->name);
    mirror->options = options;
    mirror->disk = host->disk;
    mirror->geometry = host->disk->geometry;
    mirror->status_text = g_malloc(COPY_TEXT_MAX);
    mirror->clients.min_copies = 1;
    g_assert(mirror->geometry.block / mirror->geometry.piece <= SPAN_PIECES_MAX);
    regions_init(&mirror->regions);
    if (mirror->disk->state_length > 0 && !load_state(mirror, error)) {
        mirror_free(mirror);
        return NULL;
    }
    start(mirror);
    durable_end_turn(mirror);
    return mirror;
}

void mirror_free(struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++)
        target_destroy(mirror->targets[i]);
    clients_destroy(&mirror->clients);
    follower_destroy(&mirror->follower);
    callers_destroy(&mirror->callers);
    orders_destroy(&mirror->orders);
    io_queue_destroy(&mirror->io);
    regions_destroy(&mirror->regions);
    g_free(mirror->status_text);
    g_free((char *)mirror->host.name);
    g_free(mirror);
}

void mirror_receive(struct mirror *mirror, struct line *line, struct chunk *message)
{
    struct mirror_target *target = targets_find(mirror, line);

    if (target) {
        target_receive(target, message);
        chunk_unref(message);
    } else if (line == mirror->follower.line) {
        chunk_queue_push(&mirror->follower.inbox, message);
    } else {
        callers_receive(mirror, line, message);
    }
}

void mirror_room(struct mirror *mirror, struct line *line)
{
    struct mirror_target *target = targets_find(mirror, line);

    if (target)
        target->wants_room = false;
}

void mirror_lost(struct mirror *mirror, struct line *line)
{
    struct mirror_target *target = targets_find(mirror, line);

    if (target)
        target_lose(target, "its line has ended");
    else if (line == mirror->follower.line)
        follower_lose(mirror);
    else
        callers_forget(mirror, line);
}

static void hang_up(struct mirror *mirror)
{
    enum line_end end = mirror->error ? LINE_REFUSED : LINE_OUTAGE;
    g_autofree char *reason = g_strdup(copy_hindrance(mirror));

    targets_drop_all(mirror, end, reason);
    follower_drop(mirror, end, reason);
    callers_dismiss_all(mirror, end, reason);
}

static void announce(struct mirror *mirror)
{
    bool is_served = copy_is_served(mirror);

    if (is_served == mirror->announced_served && mirror->stored.size == mirror->announced_size)
        return;
    mirror->announced_served = is_served;
    mirror->announced_size = mirror->stored.size;
    mirror->host.changed(mirror->host.context);
}

static void advance(struct mirror *mirror)
{
    if (mirror->error || mirror->is_closing)
        hang_up(mirror);
    if (!mirror->error) {
        io_retire_done(mirror);
        mirror->has_started = mirror->has_started || durable_come_to_rest(mirror);
        callers_advance(mirror);
        follower_advance(mirror);
        targets_advance(mirror);
    }
    clients_answer(mirror);
    announce(mirror);
    orders_advance(mirror);
    clients_take(mirror);
    if (!mirror->error)
        io_start_ready(mirror);
}

void mirror_end_turn(struct mirror *mirror)
{
    do {
        mirror->is_stirred = false;
        advance(mirror);
    } while (mirror->is_stirred);

    if (orders_have_closed(mirror)) {
        mirror_done_fn *closed = mirror->orders.closed;

        mirror->orders.closed = NULL;
        closed(mirror->orders.closed_context, mirror->error ? mirror->failure : NULL);
    } else if (!mirror->error) {
        follower_acknowledge(mirror);
        durable_end_turn(mirror);
    }
}

void mirror_tick(struct mirror *mirror, int64_t now)
{
    if (!mirror->has_ticked)
        mirror->first_tick = now;
    mirror->has_ticked = true;
    mirror->now = now - mirror->first_tick;
    if (mirror->error || mirror->is_closing)
        return;
    durable_tick(mirror);
    targets_tick(mirror);
}

void mirror_set_backlog_max(struct mirror *mirror, size_t backlog_max)
{
    mirror->host.backlog_max = backlog_max;
}
