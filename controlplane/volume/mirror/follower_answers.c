/* What a replica tells its primary during a recovery or a verify. */
#include "controlplane/volume/mirror/copy.h"
#include "dataplane/checksum.h"

enum {
    LISTED_ENCODED_MAX = 3 * CODEC_NUMBER_MAX
};

static void describe(const struct mirror *mirror, struct encoder *out, uint64_t block,
                     uint64_t watermark)
{
    struct block_record record = blocks_record(mirror, block, UINT64_MAX);

    if (blocks_written_once(&record, watermark)) {
        encode_byte(out, LISTED_ONCE);
        encode_word(out, record.epoch);
        encode_number(out, record.number);
    } else {
        encode_byte(out, record.sequence > watermark ? LISTED_CHANGED : LISTED_DATA);
    }
}

bool follower_list(struct mirror *mirror, struct note *note)
{
    struct block_finder finder = {0};
    uint64_t next = decode_number(&note->fields);

    finder.end = decode_at_most(&note->fields, blocks_in(mirror, mirror->state.size));
    finder.watermark = decode_at_most(&note->fields, SEQUENCE_MAX);
    finder.unknown_from = decode_number(&note->fields);
    if (!note_is_read(note) || next >= finder.end)
        return false;

    struct note_draft draft =
        note_draft(mirror->host.pool, sizeof(uint64_t), LISTED_MAX * LISTED_ENCODED_MAX);
    struct encoder end = encoder_over(draft.chunk->data, sizeof(uint64_t));
    uint64_t block = blocks_find(mirror, &finder, next);

    for (unsigned count = 0; count < LISTED_MAX && block < finder.end; count++) {
        encode_number(&draft.fields, block - next);
        describe(mirror, &draft.fields, block, finder.watermark);
        next = block + 1;
        block = blocks_find(mirror, &finder, next);
    }
    encode_word(&end, block);
    mirror->host.send(mirror->follower.line, chunk_fit(note_seal(&draft, NOTE_CANDIDATES)));
    return true;
}

static void send_answer(struct mirror *mirror, const void *data, size_t length)
{
    struct note_draft draft = note_draft(mirror->host.pool, length, 0);

    memcpy(draft.chunk->data, data, length);
    mirror->host.send(mirror->follower.line, note_seal(&draft, NOTE_ANSWER));
}

static void answer_with_hashes(struct io *io)
{
    struct sha256 sums[SPAN_PIECES_MAX];
    uint32_t length = io->operation.length;

    blocks_hash(io->mirror, io->chunk->data, length, sums);
    send_answer(io->mirror, sums, blocks_pieces_in(io->mirror, length) * sizeof(*sums));
}

static void answer_with_checksum(struct io *io)
{
    uint64_t sum = htole64(checksum(0, io->chunk->data, io->operation.length));

    send_answer(io->mirror, &sum, sizeof(sum));
}

static void answer_with_content(struct io *io)
{
    send_answer(io->mirror, io->chunk->data, io->operation.length);
}

bool follower_answer(struct mirror *mirror, struct note *note)
{
    uint64_t offset = decode_at_most(&note->fields, mirror->state.size);
    uint32_t length = decode_at_most(&note->fields, CHUNK_PAYLOAD);

    if (!note_is_read(note) || length == 0 || length > mirror->state.size - offset ||
        blocks_pieces_in(mirror, length) > SPAN_PIECES_MAX)
        return false;

    struct io *io = io_add_read(mirror, offset, length, 0);

    io->owner = &mirror->follower;
    if (note->type == NOTE_HASH)
        io->retire = answer_with_hashes;
    else
        io->retire = note->type == NOTE_CHECK ? answer_with_checksum : answer_with_content;
    return true;
}
