/* The encoding of stored records and of messages: little-endian words, and LEB128 numbers. */
#pragma once

#include <endian.h>
#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum {
    CODEC_NUMBER_MAX = 10
};

/* Its user makes room beforehand; running out is a bug. */
struct encoder {
    uint8_t *start;
    uint8_t *at;
    uint8_t *end;
};

/* Reading past the end sets `failed` and gives zeros, so one check at the end is enough. */
struct decoder {
    const uint8_t *at;
    const uint8_t *end;
    bool failed;
};

static inline struct encoder encoder_over(uint8_t *buffer, size_t size)
{
    return (struct encoder){buffer, buffer, buffer + size};
}

static inline size_t encoded_length(const struct encoder *out)
{
    return (size_t)(out->at - out->start);
}

static inline void encode_raw(struct encoder *out, const void *data, size_t length)
{
    g_assert(length <= (size_t)(out->end - out->at));
    if (length > 0)
        memcpy(out->at, data, length);
    out->at += length;
}

static inline void encode_byte(struct encoder *out, uint8_t value)
{
    encode_raw(out, &value, 1);
}

static inline void encode_word(struct encoder *out, uint64_t value)
{
    value = htole64(value);
    encode_raw(out, &value, sizeof(value));
}

static inline void encode_number(struct encoder *out, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        encode_byte(out, (uint8_t)(value | 0x80));
    encode_byte(out, (uint8_t)value);
}

/* With its NUL, so that it can be used where it lies. */
static inline void encode_string(struct encoder *out, const char *text)
{
    encode_raw(out, text, strlen(text) + 1);
}

static inline struct decoder decoder_over(const void *data, size_t length)
{
    return (struct decoder){data, (const uint8_t *)data + length, false};
}

static inline size_t decoder_left(const struct decoder *in)
{
    return (size_t)(in->end - in->at);
}

static inline bool decoder_has_more(const struct decoder *in)
{
    return !in->failed && in->at < in->end;
}

static inline void decode_raw(struct decoder *in, void *data, size_t length)
{
    if (length > decoder_left(in)) {
        in->failed = true;
        memset(data, 0, length);
        return;
    }
    memcpy(data, in->at, length);
    in->at += length;
}

static inline uint8_t decode_byte(struct decoder *in)
{
    uint8_t value;

    decode_raw(in, &value, 1);
    return value;
}

static inline uint64_t decode_word(struct decoder *in)
{
    uint64_t value;

    decode_raw(in, &value, sizeof(value));
    return le64toh(value);
}

static inline uint64_t decode_number(struct decoder *in)
{
    uint64_t value = 0;

    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = decode_byte(in);

        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    in->failed = true;
    return 0;
}

static inline uint64_t decode_at_most(struct decoder *in, uint64_t most)
{
    uint64_t value = decode_number(in);

    if (value <= most)
        return value;
    in->failed = true;
    return 0;
}

/* Points into the input. */
static inline const char *decode_string(struct decoder *in, size_t longest)
{
    const char *text = (const char *)in->at;
    const uint8_t *nul = memchr(in->at, 0, MIN(longest + 1, decoder_left(in)));

    if (!nul) {
        in->failed = true;
        return "";
    }
    in->at = nul + 1;
    return text;
}
