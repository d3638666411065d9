#include "controlplane/volume/mirror/holders.h"
#include "controlplane/volume/mirror/targets.h"

void lag_note_write(struct mirror *mirror, uint32_t length)
{
    struct write_history *history = &mirror->history;

    if (history->count == 0 ||
        history->samples[(history->count - 1) % LAG_SAMPLES].time != mirror->now)
        history->samples[history->count++ % LAG_SAMPLES] =
            (struct write_sample){mirror->sequence, history->bytes, mirror->now};
    history->bytes += length;
}

struct write_sample lag_first_lacking(const struct mirror *mirror, uint64_t held,
                                      struct write_sample known)
{
    const struct write_history *history = &mirror->history;

    if (held >= mirror->sequence)
        return (struct write_sample){mirror->sequence + 1, history->bytes, mirror->now};
    for (uint64_t age = 1; age <= MIN(history->count, (uint64_t)LAG_SAMPLES); age++) {
        const struct write_sample *sample = &history->samples[(history->count - age) % LAG_SAMPLES];

        if (sample->sequence <= held + 1)
            return *sample;
    }
    return known;
}

void lag_record(struct mirror *mirror)
{
    for (unsigned i = 0; i < mirror->target_count; i++) {
        struct holder *holder = holders_find(mirror->targets[i]);

        if (!holder)
            continue;

        struct mirror_target_status status = mirror_target_status(mirror->targets[i]);

        holder->lacking_bytes = status.pending_bytes;
        holder->lacking_since = MAX(mirror->options.wall_time + mirror->now - status.lag, 0);
    }
}

void lag_recall(struct mirror_target *target)
{
    const struct mirror *mirror = target->mirror;
    const struct holder *holder = holders_find(target);

    target->first_lacking.time = mirror->now;
    if (!holder)
        return;
    if (holder->lacking_bytes == 0) {
        target->holds = mirror->sequence;
        return;
    }
    target->unrecovered_bytes = holder->lacking_bytes;
    /* It wraps around, as the bytes of this run are counted from zero. */
    target->first_lacking.bytes_before = mirror->history.bytes - holder->lacking_bytes;
    target->first_lacking.time =
        MIN((int64_t)holder->lacking_since - mirror->options.wall_time, mirror->now);
}

bool lag_is_outdated(const struct mirror_target *target)
{
    return target->phase == PHASE_IN_SYNC && target->holds >= target->mirror->sequence &&
           holders_find(target)->lacking_bytes > 0;
}
