#include "controlplane/volume/mirror/repair_note.h"

#include "controlplane/base/zeros.h"

struct extent {
    uint32_t offset; /* from the first block */
    uint32_t length;
    bool is_zero;
};

struct repair {
    uint64_t block;
    unsigned blocks;
    struct block_record records[SPAN_BLOCKS_MAX];
};

/* Moves the data that is to be sent to the front. Returns how many extents there are. */
static unsigned gather(const struct mirror *mirror, const struct span *span, uint8_t *data,
                       struct extent *extents, uint32_t *data_length)
{
    uint32_t base = span->offset - span->block * mirror->geometry.block;
    uint32_t piece = mirror->geometry.piece;
    unsigned count = 0;

    for (uint32_t at = 0; at < span->length; at += piece) {
        if (!(span->differing >> (at / piece) & 1))
            continue;

        uint32_t length = MIN(piece, span->length - at);
        bool is_zero = is_all_zeros(data + at, length);
        struct extent *last = count > 0 ? &extents[count - 1] : NULL;

        if (is_zero && span->kind == SPAN_FILL)
            continue;
        if (last && last->is_zero == is_zero && last->offset + last->length == base + at)
            last->length += length;
        else
            extents[count++] = (struct extent){base + at, length, is_zero};
        if (is_zero)
            continue;
        if (*data_length != at)
            memmove(data + *data_length, data + at, length);
        *data_length += length;
    }
    return count;
}

struct chunk *repair_note_write(const struct mirror *mirror, const struct span *span,
                                struct chunk *content, uint64_t *repaired)
{
    struct extent extents[SPAN_PIECES_MAX];
    uint32_t data_length = 0;
    unsigned count = gather(mirror, span, content->data, extents, &data_length);
    struct note_draft draft = note_draft_after(content, data_length, REPAIR_NOTE_SPARE);

    encode_number(&draft.fields, span->block);
    encode_number(&draft.fields, span->blocks);
    for (unsigned i = 0; i < span->blocks; i++)
        note_put_record(&draft.fields, &span->records[i]);
    *repaired = 0;
    for (unsigned i = 0; i < count; i++) {
        encode_number(&draft.fields, extents[i].offset);
        encode_number(&draft.fields, extents[i].length);
        encode_byte(&draft.fields, extents[i].is_zero);
        *repaired += extents[i].length;
    }
    return chunk_fit(note_seal(&draft, NOTE_REPAIR));
}

static bool read_records(const struct mirror *mirror, struct decoder *in, struct repair *repair)
{
    uint64_t end = blocks_in(mirror, mirror->state.size);
    uint64_t per_region = mirror->geometry.region / mirror->geometry.block;

    repair->block = decode_at_most(in, end);
    repair->blocks = decode_at_most(in, SPAN_BLOCKS_MAX);
    for (unsigned i = 0; i < repair->blocks; i++)
        repair->records[i] = note_read_record(in, mirror->geometry.block);
    return !in->failed && repair->blocks > 0 && repair->block + repair->blocks <= end &&
           repair->block % per_region + repair->blocks <= per_region;
}

/* Returns how many there are, or -1. */
static int read_extents(struct note *note, uint64_t limit, struct extent *extents)
{
    uint64_t data_length = 0;
    uint64_t end = 0;
    int count = 0;

    for (; count < SPAN_PIECES_MAX && decoder_has_more(&note->fields); count++) {
        struct extent *extent = &extents[count];

        extent->offset = decode_at_most(&note->fields, limit);
        extent->length = decode_at_most(&note->fields, limit - extent->offset);
        extent->is_zero = decode_at_most(&note->fields, 1);
        if (extent->offset < end || extent->length == 0)
            return -1;
        end = extent->offset + extent->length;
        data_length += extent->is_zero ? 0 : extent->length;
    }
    return note_is_read(note) && data_length == note->data_length ? count : -1;
}

static bool take_records(struct io *io)
{
    const struct repair *repair = io->memory;
    struct disk *disk = io->mirror->disk;

    for (unsigned i = 0; i < repair->blocks; i++)
        disk->calls->put_record(disk, repair->block + i, &repair->records[i]);
    return true;
}

bool repair_note_apply(struct mirror *mirror, struct note *note)
{
    struct extent extents[SPAN_PIECES_MAX];
    struct repair repair = {0};

    if (!read_records(mirror, &note->fields, &repair))
        return false;

    uint64_t base = repair.block * mirror->geometry.block;
    uint64_t limit =
        MIN((uint64_t)repair.blocks * mirror->geometry.block, mirror->state.size - base);
    int count = read_extents(note, limit, extents);

    if (count < 0)
        return false;

    struct io *io = io_add_change(mirror, base, 0, NULL);
    uint8_t *data = note->chunk->data;

    io->start = take_records;
    io->memory = g_memdup2(&repair, sizeof(repair));
    for (int i = 0; i < count; i++) {
        const struct extent *extent = &extents[i];

        io = io_add_change(mirror, base + extent->offset, extent->length,
                           extent->is_zero ? NULL : data);
        data += extent->is_zero ? 0 : extent->length;
    }
    io_hold(io, note->chunk);
    return true;
}
