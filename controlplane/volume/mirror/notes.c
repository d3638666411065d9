#include "controlplane/volume/mirror/notes.h"

struct note_draft note_draft_after(struct chunk *chunk, size_t data_length, size_t room)
{
    return (struct note_draft){chunk, encoder_over(chunk->data + data_length, room)};
}

struct note_draft note_draft(struct chunk_pool *pool, size_t data_length, size_t fields_max)
{
    size_t room = fields_max + NOTE_TAIL;

    return note_draft_after(chunk_take(pool, data_length + room), data_length, room);
}

struct chunk *note_seal(struct note_draft *draft, enum note_type type)
{
    uint32_t length = htole32(encoded_length(&draft->fields));

    encode_raw(&draft->fields, &length, sizeof(length));
    encode_byte(&draft->fields, type);
    draft->chunk->length = draft->fields.at - draft->chunk->data;
    return draft->chunk;
}

struct chunk *note_of_numbers(struct chunk_pool *pool, enum note_type type, const uint64_t *numbers,
                              size_t count)
{
    struct note_draft draft = note_draft(pool, 0, count * CODEC_NUMBER_MAX);

    for (size_t i = 0; i < count; i++)
        encode_number(&draft.fields, numbers[i]);
    return note_seal(&draft, type);
}

static bool carries_data(enum note_type type)
{
    return type == NOTE_WRITE || type == NOTE_REPAIR || type == NOTE_CANDIDATES ||
           type == NOTE_ANSWER;
}

struct note note_open(struct chunk *chunk)
{
    struct note malformed = {.chunk = chunk, .fields.failed = true};
    uint32_t length;

    if (chunk->length < NOTE_TAIL)
        return malformed;

    uint32_t body = chunk->length - NOTE_TAIL;
    enum note_type type = chunk->data[chunk->length - 1];

    memcpy(&length, chunk->data + body, sizeof(length));
    length = le32toh(length);
    if (length > body || (length < body && !carries_data(type)))
        return malformed;
    return (struct note){type, chunk, body - length,
                         decoder_over(chunk->data + body - length, length)};
}

bool note_is_read(const struct note *note)
{
    return !note->fields.failed && note->fields.at == note->fields.end;
}

size_t note_upkeep(const struct chunk *chunk)
{
    enum note_type type = chunk->data[chunk->length - 1];

    if (type == NOTE_WRITE || type == NOTE_ZERO || type == NOTE_FLUSH)
        return 0;
    return chunk_cost(chunk->length);
}

struct chunk *note_of_hello(struct chunk_pool *pool, const struct hello *hello)
{
    struct note_draft draft = note_draft(pool, 0, 7 * CODEC_NUMBER_MAX + EPOCHS_ENCODED_MAX);

    encode_number(&draft.fields, NOTE_VERSION);
    encode_word(&draft.fields, hello->volume);
    encode_number(&draft.fields, hello->size);
    encode_number(&draft.fields, hello->sequence);
    encode_number(&draft.fields, hello->geometry.piece);
    encode_number(&draft.fields, hello->geometry.block);
    encode_number(&draft.fields, hello->geometry.region);
    epochs_encode(&draft.fields, &hello->epochs);
    return note_seal(&draft, NOTE_HELLO);
}

uint64_t note_read_hello(struct note *note, struct hello *hello)
{
    struct decoder *in = &note->fields;
    uint64_t version = decode_number(in);

    if (version != NOTE_VERSION)
        return version;
    hello->volume = decode_word(in);
    hello->size = decode_at_most(in, SEQUENCE_MAX);
    hello->sequence = decode_at_most(in, SEQUENCE_MAX);
    hello->geometry.piece = decode_at_most(in, UINT32_MAX);
    hello->geometry.block = decode_at_most(in, UINT32_MAX);
    hello->geometry.region = decode_at_most(in, UINT32_MAX);
    epochs_decode(in, &hello->epochs);
    in->failed |= hello->volume == 0;
    return version;
}

struct chunk *note_of_ack(struct chunk_pool *pool, const struct ack *ack)
{
    return NOTE_OF(pool, NOTE_ACK, ack->applied, ack->flushed, ack->settled, ack->upkeep,
                   ack->watermark, ack->size);
}

struct ack note_read_ack(struct note *note)
{
    struct ack ack;

    ack.applied = decode_number(&note->fields);
    ack.flushed = decode_number(&note->fields);
    ack.settled = decode_number(&note->fields);
    ack.upkeep = decode_number(&note->fields);
    ack.watermark = decode_number(&note->fields);
    ack.size = decode_number(&note->fields);
    return ack;
}

void note_put_record(struct encoder *out, const struct block_record *record)
{
    encode_number(out, record->sequence);
    encode_number(out, record->previous);
    encode_word(out, record->epoch);
    encode_number(out, record->number);
    encode_number(out, record->offset);
    encode_number(out, record->length);
    encode_word(out, record->checksum);
}

struct block_record note_read_record(struct decoder *in, uint32_t block_size)
{
    struct block_record record;

    record.sequence = decode_at_most(in, SEQUENCE_MAX);
    record.previous = decode_at_most(in, SEQUENCE_MAX);
    record.epoch = decode_word(in);
    record.number = decode_at_most(in, SEQUENCE_MAX);
    record.offset = decode_at_most(in, block_size);
    record.length = decode_at_most(in, block_size - record.offset);
    record.checksum = decode_word(in);
    return record;
}
