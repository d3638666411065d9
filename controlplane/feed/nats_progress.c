#include "controlplane/feed/nats_progress.h"

#include "controlplane/base/codec.h"

enum {
    POSITION_FORMAT = 1,
    /* A server that restarts gives a slightly different time for the same consumer. */
    MADE_TOLERANCE_NS = 1000 * 1000 * 1000,
};

struct nats_progress nats_progress_decode(GBytes *position)
{
    struct nats_progress progress = {0};

    if (!position || g_bytes_get_size(position) == 0)
        return progress;

    struct decoder in = decoder_over(g_bytes_get_data(position, NULL), g_bytes_get_size(position));
    bool is_known = decode_byte(&in) == POSITION_FORMAT;

    progress.consumer_made = (int64_t)decode_word(&in);
    progress.next = decode_word(&in);
    return is_known && !in.failed ? progress : (struct nats_progress){0};
}

GBytes *nats_progress_encode(const struct nats_progress *progress)
{
    uint8_t buffer[1 + 2 * sizeof(uint64_t)];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    encode_byte(&out, POSITION_FORMAT);
    encode_word(&out, (uint64_t)progress->consumer_made);
    encode_word(&out, nats_progress_floor(progress));
    return g_bytes_new(buffer, encoded_length(&out));
}

uint64_t nats_progress_floor(const struct nats_progress *progress)
{
    return progress->first_skipped ?: progress->next;
}

enum nats_loss nats_progress_take(struct nats_progress *progress, uint64_t sequence,
                                  bool follows_on)
{
    uint64_t expected = progress->next;
    bool is_after_newest = follows_on && progress->has_newest;

    progress->has_newest = sequence >= expected;
    progress->next = MAX(expected, sequence + 1);
    if (sequence <= expected)
        return NATS_LOST_NOTHING;
    if (is_after_newest && progress->takes_all_subjects)
        return NATS_LOST_MESSAGES;
    progress->first_skipped = progress->first_skipped ?: expected;
    progress->last_skipped = sequence - 1;
    return NATS_LOST_NOTHING;
}

static void raise_floor(struct nats_progress *progress, uint64_t floor)
{
    progress->next = MAX(progress->next, floor);
    if (progress->first_skipped)
        progress->first_skipped =
            floor > progress->last_skipped ? 0 : MAX(progress->first_skipped, floor);
}

static bool is_same_consumer(const struct nats_progress *progress, const struct nats_survey *survey)
{
    uint64_t apart = (uint64_t)survey->consumer_made - (uint64_t)progress->consumer_made;

    return !survey->is_consumer_new && MIN(apart, -apart) <= MADE_TOLERANCE_NS;
}

static enum nats_loss loss_of_place(const struct nats_progress *progress,
                                    const struct nats_survey *survey)
{
    if (progress->next == 0)
        return NATS_LOST_THE_PAST;
    if (!is_same_consumer(progress, survey))
        return NATS_LOST_CONSUMER;
    return survey->last + 1 < progress->next ? NATS_LOST_MESSAGES : NATS_LOST_NOTHING;
}

/* Where acknowledgements remove messages, one that has gone may just have been dealt with. */
static bool has_dropped_unread(const struct nats_progress *progress,
                               const struct nats_survey *survey)
{
    if (survey->drops_acknowledged && (progress->first_skipped || !survey->takes_all_subjects))
        return false;
    return survey->first > nats_progress_floor(progress);
}

enum nats_loss nats_progress_survey(struct nats_progress *progress,
                                    const struct nats_survey *survey)
{
    enum nats_loss loss = loss_of_place(progress, survey);

    if (loss)
        *progress = (struct nats_progress){.consumer_made = survey->consumer_made};
    else if (has_dropped_unread(progress, survey))
        loss = NATS_LOST_MESSAGES;
    raise_floor(progress, MAX(survey->first, MIN(survey->acknowledged, survey->last) + 1));
    /* What the stream held before the consumer was found drained is of other subjects. */
    if (survey->is_drained)
        raise_floor(progress, MIN(progress->stream_end, survey->last + 1));
    progress->stream_end = survey->last + 1;
    progress->takes_all_subjects = survey->takes_all_subjects;
    return loss;
}
