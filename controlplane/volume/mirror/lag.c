#include "controlplane/volume/mirror/copy.h"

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
