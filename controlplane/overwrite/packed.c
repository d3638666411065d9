#include "controlplane/overwrite/packed.h"

enum {
    SLICE_OVERHEAD = CODEC_NUMBER_MAX + 4 + MESSAGE_TRAILER,
    SLICE_PAYLOAD = CHUNK_SMALL - SLICE_OVERHEAD,
    PLAIN_LEAST = 256,
};

static void append(struct packed *packed, struct chunk *slice)
{
    packed->slices[packed->count++] = slice;
    packed->length += slice->length;
    packed->cost += chunk_cost(slice->length);
}

static void cut_slice(struct packed *packed, struct chunk_pool *pool, struct bytes payload)
{
    size_t size = payload.length + SLICE_OVERHEAD;
    struct chunk *slice = chunk_take(pool, size);
    struct encoder table = message_table(slice, size, payload.length);

    memcpy(slice->data, payload.data, payload.length);
    encode_number(&table, packed->format);
    encode_number(&table, packed->reference.series);
    encode_number(&table, packed->reference.depth);
    encode_number(&table, packed->plain_length);
    encode_number(&table, packed->is_whole);
    message_finish(slice, MESSAGE_SLICE, &table);
    append(packed, slice);
}

void packed_make(struct packed *packed, struct chunk_pool *pool, const struct chunk *plain,
                 enum compression_effort effort, const struct precedents *precedents)
{
    if (plain->length < PLAIN_LEAST)
        return;

    size_t most = plain->length - plain->length / 32 - SLICE_OVERHEAD;
    /* Going through the precedents takes as long for a short message as for a long one. */
    bool refers = compression_format_of(effort) == FORMAT_ZSTD && plain->length > CHUNK_SMALL;
    struct reference reference = refers ? precedents_for(precedents, plain) : (struct reference){0};
    size_t length;
    g_autofree uint8_t *prefix = precedents_join(precedents, reference, &length);
    struct chunk *shrunk =
        compression_shrink(pool, plain, most, effort, (struct compression_prefix){prefix, length});

    if (!shrunk)
        return;
    packed->format = compression_format_of(effort);
    packed->reference = reference;
    packed->plain_length = plain->length;
    for (size_t at = 0; at < shrunk->length; at += SLICE_PAYLOAD) {
        size_t left = shrunk->length - at;

        packed->is_whole = left <= SLICE_PAYLOAD;
        cut_slice(packed, pool, (struct bytes){shrunk->data + at, MIN(left, SLICE_PAYLOAD)});
    }
    chunk_unref(shrunk);
}

bool packed_is_slice(const struct chunk *chunk)
{
    struct message message;

    return message_open(chunk, &message) && message.kind == MESSAGE_SLICE &&
           message.payload.length > 0;
}

bool packed_add(struct packed *packed, struct chunk *slice)
{
    struct message message;

    if (!message_open(slice, &message) || message.kind != MESSAGE_SLICE ||
        packed->count == PACKED_SLICES_MAX ||
        packed->cost + chunk_cost(slice->length) > CHUNK_CAPACITY || !message_is_intact(slice))
        return false;

    enum compression_format format = decode_at_most(&message.table, FORMATS - 1);
    enum series series = decode_at_most(&message.table, SERIES_NONE - 1);
    unsigned depth = (unsigned)decode_at_most(&message.table, PRECEDENTS_MAX);
    size_t plain_length = decode_at_most(&message.table, CHUNK_CAPACITY);
    bool is_last = decode_at_most(&message.table, 1);

    if (message.table.failed || plain_length < MESSAGE_TRAILER ||
        (packed->count > 0 && plain_length != packed->plain_length))
        return false;
    packed->format = format;
    packed->reference = (struct reference){series, depth};
    packed->plain_length = plain_length;
    packed->is_whole = is_last;
    append(packed, slice);
    return true;
}

struct chunk *packed_open(const struct packed *packed, struct chunk_pool *pool,
                          const struct precedents *precedents)
{
    size_t length;
    g_autofree uint8_t *prefix = precedents_join(precedents, packed->reference, &length);
    struct chunk *shrunk = chunk_take(pool, packed->length);
    struct chunk *plain = chunk_take(pool, packed->plain_length);

    for (size_t i = 0; i < packed->count; i++) {
        struct message message;

        if (!message_open(packed->slices[i], &message))
            break;
        memcpy(shrunk->data + shrunk->length, message.payload.data, message.payload.length);
        shrunk->length += message.payload.length;
    }
    plain->length = (uint32_t)packed->plain_length;
    if (!compression_inflate(packed->format, shrunk, plain,
                             (struct compression_prefix){prefix, length}))
        g_clear_pointer(&plain, chunk_unref);
    chunk_unref(shrunk);
    return plain;
}

void packed_clear(struct packed *packed)
{
    for (size_t i = 0; i < packed->count; i++)
        chunk_unref(packed->slices[i]);
    *packed = (struct packed){0};
}
