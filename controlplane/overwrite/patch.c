#include "controlplane/overwrite/patch.h"

enum {
    HEAD_MAX = 4 * CODEC_NUMBER_MAX + sizeof(struct proof_key),
    STEP_ENCODED_MAX = (2 * STORE_RUNS_MAX + 3) * CODEC_NUMBER_MAX + RECIPE_ENCODED_MAX,
};

void patch_begin(struct patch_writer *writer, struct chunk *chunk)
{
    *writer = (struct patch_writer){.chunk = chunk, .steps = g_byte_array_new()};
}

bool patch_has_room(const struct patch_writer *writer, size_t literal)
{
    return writer->literal + literal <= CHUNK_PAYLOAD && writer->count < PATCH_STEPS_MAX;
}

bool patch_add(struct patch_writer *writer, const struct patch_step *step)
{
    uint8_t buffer[STEP_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));
    size_t literal = step->recipe.literal;

    layout_encode(&out, &step->piece);
    recipe_encode(&out, &step->recipe);

    size_t table = HEAD_MAX + writer->steps->len + encoded_length(&out);

    if (!patch_has_room(writer, literal) ||
        writer->literal + literal + table + MESSAGE_TRAILER > CHUNK_CAPACITY) {
        g_assert(writer->count > 0);
        return false;
    }
    recipe_gather(&step->recipe, step->piece.data, writer->chunk->data + writer->literal);
    g_byte_array_append(writer->steps, buffer, (guint)encoded_length(&out));
    if (writer->count++ == 0)
        writer->offset = step->piece.offset;
    writer->end = step->piece.end;
    writer->literal += literal;
    return true;
}

struct chunk *patch_finish(struct patch_writer *writer, uint64_t number,
                           const struct proof_key *key)
{
    struct encoder table = message_table(writer->chunk, CHUNK_CAPACITY, writer->literal);

    encode_number(&table, number);
    encode_number(&table, writer->offset);
    encode_number(&table, writer->end);
    encode_number(&table, writer->count);
    encode_raw(&table, key, sizeof(*key));
    encode_raw(&table, writer->steps->data, writer->steps->len);
    message_finish(writer->chunk, MESSAGE_PATCH, &table);
    g_byte_array_unref(writer->steps);
    return writer->chunk;
}

bool patch_open(const struct message *message, struct patch *patch)
{
    struct decoder *table = &patch->table;

    *table = message->table;
    patch->literals = message->payload;
    patch->number = decode_number(table);
    patch->offset = decode_at_most(table, INT64_MAX);
    patch->end = decode_at_most(table, INT64_MAX);
    patch->steps = decode_at_most(table, PATCH_STEPS_MAX);
    decode_raw(table, &patch->key, sizeof(patch->key));
    return !table->failed && patch->offset < patch->end && patch->steps > 0;
}

bool patch_next(struct patch *patch, uint64_t base_size, struct patch_step *step,
                const uint8_t **literals)
{
    const struct store_piece *piece = &step->piece;

    if (!layout_decode(&patch->table, &step->piece) || piece->offset != patch->offset ||
        piece->end > patch->end || piece->length > CHUNK_PAYLOAD ||
        !recipe_decode(&patch->table, piece->length, base_size, &step->recipe) ||
        step->recipe.literal > patch->literals.length)
        return false;
    *literals = patch->literals.data;
    patch->literals.data += step->recipe.literal;
    patch->literals.length -= step->recipe.literal;
    patch->offset = piece->end;
    return (--patch->steps == 0) == (piece->end == patch->end);
}
