#include "controlplane/probe/terms.h"

#include "controlplane/overwrite/message.h"

enum {
    ECHO_LENGTH = 6 * CODEC_NUMBER_MAX
};

/* Far beyond what is true, and small enough that no sum or difference overflows. */
static const uint64_t FIGURE_MAX = UINT64_C(1) << 60;

void terms_encode(struct encoder *out, struct terms terms)
{
    greeting_encode(out, &(struct greeting){.store = "", .purpose = PURPOSE_PROBE});
    encode_number(out, terms.service);
    encode_number(out, terms.seconds);
}

bool terms_decode(struct decoder *in, struct terms *terms)
{
    terms->service = decode_at_most(in, SERVICES - 1);
    terms->seconds = (unsigned)decode_at_most(in, BENCH_SECONDS_MAX);
    return !in->failed;
}

struct chunk *blank_message(struct dataplane *dataplane, size_t length)
{
    struct chunk *message = chunk_take(dataplane_send_pool(dataplane), length);

    /* A buffer of the pool still holds what some store sent. */
    memset(message->data, 0, length);
    message->length = (uint32_t)length;
    return message;
}

struct chunk *echo_encode(struct dataplane *dataplane, const struct echo *echo, size_t ping_length)
{
    struct chunk *message = blank_message(dataplane, MAX(ping_length, (size_t)ECHO_LENGTH));
    struct encoder out = encoder_over(message->data, message->length);

    encode_number(&out, (uint64_t)MAX(echo->clock, 0));
    encode_number(&out, echo->sent_packets);
    encode_number(&out, echo->lost_packets);
    encode_number(&out, echo->tally.bytes);
    encode_number(&out, echo->tally.microseconds);
    encode_number(&out, echo->tally.hindrance);
    return message;
}

bool echo_decode(const struct chunk *message, struct echo *echo)
{
    struct decoder in = decoder_over(message->data, message->length);

    echo->clock = (int64_t)decode_at_most(&in, FIGURE_MAX);
    echo->sent_packets = decode_at_most(&in, FIGURE_MAX);
    echo->lost_packets = decode_at_most(&in, FIGURE_MAX);
    echo->tally.bytes = decode_at_most(&in, FIGURE_MAX);
    echo->tally.microseconds = decode_at_most(&in, FIGURE_MAX);
    echo->tally.hindrance = decode_at_most(&in, HINDRANCES - 1);
    return !in.failed;
}
