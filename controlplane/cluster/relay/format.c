#include "controlplane/cluster/relay/format.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/text.h"
#include "controlplane/cluster/hub.h"

#include <stdatomic.h>

/* Tells a newer member's message from one that somebody else has sent to the subject. */
#define MAGIC "spate"

enum {
    HEAD_MAX = sizeof(MAGIC) + 8 * CODEC_NUMBER_MAX,
    REASON_MAX = 2000,
};

static struct encoder begin_encoding(size_t tail)
{
    struct encoder out = encoder_over(g_malloc(HEAD_MAX + tail), HEAD_MAX + tail);

    encode_string(&out, MAGIC);
    encode_number(&out, CLUSTER_FORMAT);
    return out;
}

static enum relay_reading begin_decoding(struct bytes message, struct decoder *in)
{
    if (message.length == 0)
        return RELAY_MALFORMED;
    *in = decoder_over(message.data, message.length);
    if (strcmp(decode_string(in, sizeof(MAGIC)), MAGIC) != 0)
        return RELAY_MALFORMED;
    return decode_number(in) > CLUSTER_FORMAT ? RELAY_NEWER : RELAY_READ;
}

void bulletin_take_counts(struct bulletin *bulletin, struct feed_counts *counts)
{
    bulletin->taken = atomic_exchange(&counts->taken, 0);
    bulletin->ignored = atomic_exchange(&counts->ignored, 0);
    bulletin->malformed = atomic_exchange(&counts->malformed, 0);
}

GBytes *bulletin_encode(const struct bulletin *bulletin, const GPtrArray *keys, guint first,
                        guint count)
{
    size_t position_length = 0;
    const void *position =
        bulletin->position ? g_bytes_get_data(bulletin->position, &position_length) : NULL;
    size_t tail = position_length;

    for (guint i = first; i < first + count; i++)
        tail += strlen(keys->pdata[i]) + 1;

    struct encoder out = begin_encoding(tail);

    encode_number(&out, bulletin->flags);
    encode_number(&out, bulletin->mark);
    encode_number(&out, bulletin->taken);
    encode_number(&out, bulletin->ignored);
    encode_number(&out, bulletin->malformed);
    encode_number(&out, bulletin->feed);
    encode_number(&out, position_length);
    encode_raw(&out, position, position_length);
    for (guint i = first; i < first + count; i++)
        encode_string(&out, keys->pdata[i]);
    return g_bytes_new_take(out.start, encoded_length(&out));
}

enum relay_reading bulletin_decode(struct bytes message, struct bulletin *bulletin, GPtrArray *keys)
{
    struct decoder in;
    enum relay_reading reading = begin_decoding(message, &in);
    guint keys_before = keys->len;

    if (reading != RELAY_READ)
        return reading;
    bulletin->flags = (unsigned)decode_at_most(&in, UINT_MAX);
    bulletin->mark = decode_number(&in);
    bulletin->taken = decode_number(&in);
    bulletin->ignored = decode_number(&in);
    bulletin->malformed = decode_number(&in);
    bulletin->feed = decode_number(&in);

    uint64_t position_length = decode_number(&in);
    const uint8_t *position = in.at;

    if (position_length > decoder_left(&in))
        return RELAY_MALFORMED;
    in.at += position_length;
    while (decoder_has_more(&in))
        g_ptr_array_add(keys, g_strdup(decode_string(&in, KEY_MAX)));
    if (in.failed) {
        g_ptr_array_set_size(keys, (gint)keys_before);
        return RELAY_MALFORMED;
    }
    bulletin->position = position_length > 0 ? g_bytes_new(position, position_length) : NULL;
    return RELAY_READ;
}

GBytes *relay_word_encode(const struct relay_word *word)
{
    g_autofree char *reason = g_strndup(word->state.reason ?: "", REASON_MAX);
    struct encoder out = begin_encoding(strlen(reason) + 1);

    encode_number(&out, word->flush);
    encode_number(&out, word->leader);
    encode_number(&out, word->state.doubts);
    encode_byte(&out, word->state.is_live);
    encode_byte(&out, word->state.sees_all);
    encode_string(&out, reason);
    return g_bytes_new_take(out.start, encoded_length(&out));
}

enum relay_reading relay_word_decode(struct bytes message, struct relay_word *word)
{
    struct decoder in;
    enum relay_reading reading = begin_decoding(message, &in);

    if (reading != RELAY_READ)
        return reading;
    *word = (struct relay_word){.flush = decode_number(&in)};
    word->leader = decode_number(&in);
    word->state.doubts = decode_number(&in);
    word->state.is_live = decode_byte(&in);
    word->state.sees_all = decode_byte(&in);

    const char *reason = decode_string(&in, REASON_MAX);
    if (in.failed)
        return RELAY_MALFORMED;
    word->state.reason = *reason ? text_printable(reason) : NULL;
    return RELAY_READ;
}
