#include "controlplane/base/zeros.h"
#include "controlplane/volume/mirror/copy.h"
#include "dataplane/checksum.h"

static uint64_t checksum_of_zeros(struct mirror *mirror, uint32_t length)
{
    static const uint8_t zeros[4096];

    if (length != mirror->zeros.length) {
        mirror->zeros.length = length;
        mirror->zeros.checksum = 0;
        for (uint32_t at = 0; at < length; at += sizeof(zeros))
            mirror->zeros.checksum =
                checksum(mirror->zeros.checksum, zeros, MIN(length - at, sizeof(zeros)));
    }
    return mirror->zeros.checksum;
}

static struct block_record without_version(uint64_t sequence)
{
    return (struct block_record){.sequence = sequence, .previous = sequence};
}

struct block_record blocks_record(const struct mirror *mirror, uint64_t block, uint64_t latest)
{
    struct block_record record;

    if (!mirror->disk->calls->get_record(mirror->disk, block, &record) ||
        (uint64_t)record.offset + record.length > mirror->geometry.block)
        return without_version(latest);
    return record;
}

static bool put_records(struct io *io)
{
    struct mirror *mirror = io->mirror;
    const struct disk_operation *operation = &io->operation;
    const uint8_t *data = operation->data;

    for (uint64_t at = 0; at < operation->length;) {
        uint64_t block = (operation->offset + at) / mirror->geometry.block;
        struct block_record record = {
            .sequence = io->number,
            .previous = blocks_record(mirror, block, io->number).sequence,
            .epoch = io->run,
            .number = io->number,
            .offset = (operation->offset + at) % mirror->geometry.block,
        };

        record.length = MIN(mirror->geometry.block - record.offset, operation->length - at);
        record.checksum =
            data ? checksum(0, data + at, record.length) : checksum_of_zeros(mirror, record.length);
        mirror->disk->calls->put_record(mirror->disk, block, &record);
        at += record.length;
    }
    return true;
}

static void note_applied(struct io *io)
{
    io->mirror->durable.now.applied = io->number;
}

void blocks_write(struct mirror *mirror, const struct numbered_write *write)
{
    uint32_t region = mirror->geometry.region;
    struct io *io;
    uint32_t at = 0;

    do {
        uint64_t offset = write->offset + at;
        uint32_t length = MIN(write->length - at, region - offset % region);

        io = io_add_change(mirror, offset, length, write->chunk ? write->chunk->data + at : NULL);
        io->operation.keep_allocated = write->keep_allocated;
        io->start = put_records;
        io->number = write->sequence;
        io->run = write->run;
        at += length;
    } while (at < write->length);
    io->retire = note_applied;
    if (write->chunk)
        io_hold(io, write->chunk);
}

uint64_t blocks_in(const struct mirror *mirror, uint64_t size)
{
    return (size + mirror->geometry.block - 1) / mirror->geometry.block;
}

static GArray *active_blocks(const struct mirror *mirror)
{
    GArray *blocks = g_array_new(false, false, sizeof(uint64_t));
    uint64_t per_region = mirror->geometry.region / mirror->geometry.block;
    uint64_t end = blocks_in(mirror, MIN(mirror->state.size, mirror->disk->size));

    for (const GList *link = mirror->regions.by_use.head; link; link = link->next) {
        uint64_t first = ((const struct region *)link->data)->index * per_region;

        for (uint64_t block = first; block < MIN(first + per_region, end); block++)
            g_array_append_val(blocks, block);
    }
    return blocks;
}

uint64_t blocks_raise_active(struct mirror *mirror, uint64_t above)
{
    struct disk *disk = mirror->disk;
    g_autoptr(GArray) blocks = active_blocks(mirror);
    uint64_t highest = MAX(above, disk->calls->highest_sequence(disk));

    for (unsigned i = 0; i < blocks->len; i++) {
        struct block_record record = blocks_record(mirror, g_array_index(blocks, uint64_t, i), 0);

        highest = MAX(highest, record.sequence);
    }

    struct block_record raised = without_version(highest + 1);

    for (unsigned i = 0; i < blocks->len; i++)
        disk->calls->put_record(disk, g_array_index(blocks, uint64_t, i), &raised);
    return raised.sequence;
}

bool blocks_written_once(const struct block_record *record, uint64_t watermark)
{
    return record->sequence > watermark && record->previous <= watermark && record->epoch != 0 &&
           record->length > 0;
}

uint64_t blocks_unknown_past(const struct mirror *mirror, uint64_t size)
{
    uint64_t data =
        size < mirror->disk->size ? mirror->disk->calls->next_data(mirror->disk, size) : DISK_NONE;

    return data == DISK_NONE ? DISK_NONE : data / mirror->geometry.block;
}

unsigned blocks_pieces_in(const struct mirror *mirror, uint32_t length)
{
    return (length + mirror->geometry.piece - 1) / mirror->geometry.piece;
}

void blocks_hash(const struct mirror *mirror, const uint8_t *data, uint32_t length,
                 struct sha256 *sums)
{
    struct bytes pieces[SPAN_PIECES_MAX];
    struct sha256 hashed[SPAN_PIECES_MAX];
    uint32_t piece = mirror->geometry.piece;
    unsigned count = 0;

    memset(sums, 0, blocks_pieces_in(mirror, length) * sizeof(*sums));
    for (uint32_t at = 0; at < length; at += piece)
        if (!is_all_zeros(data + at, MIN(piece, length - at)))
            pieces[count++] = (struct bytes){data + at, MIN(piece, length - at)};
    if (count > 0)
        sha256_many(pieces, count, hashed);
    for (unsigned i = 0; i < count; i++)
        sums[(pieces[i].data - data) / piece] = hashed[i];
}

uint64_t blocks_find(const struct mirror *mirror, struct block_finder *finder, uint64_t block)
{
    if (block >= finder->end)
        return finder->end;
    if (!finder->has_looked || finder->next_record < block)
        finder->next_record =
            mirror->disk->calls->next_above(mirror->disk, block, finder->watermark);
    if (!finder->has_looked || finder->next_data < block) {
        uint64_t from = MAX(block, finder->unknown_from);

        finder->next_data = from < finder->end
                                ? blocks_unknown_past(mirror, from * mirror->geometry.block)
                                : DISK_NONE;
    }
    finder->has_looked = true;

    uint64_t next = MIN(finder->next_record, finder->next_data);

    return MIN(next, finder->end);
}
