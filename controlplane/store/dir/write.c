/* Filling a staged file in pieces. */
#include "controlplane/base/file_io.h"
#include "controlplane/store/dir/resume.h"
#include "controlplane/store/piece.h"

#include <sys/mman.h>
#include <unistd.h>

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

enum {
    HUGE_PAGE = 2 << 20,
    HUGE_STEP = 4 * HUGE_PAGE,
    WRITE_BEHIND = 8 << 20,
    RESERVE_MIN = 1 << 20, /* below this, reserving blocks costs more than it saves */
};

/* Makes huge pages of a part of the file in which nothing has been written. */
static bool collapse(int fd, uint64_t offset, size_t length)
{
    /* The kernel wants a page in each to start from, and an address aligned as the offset is. */
    for (size_t at = 0; at < length; at += HUGE_PAGE) {
        if (pwrite(fd, "", 1, offset + at) != 1)
            return false;
    }
    uint8_t *space = mmap(NULL, length + HUGE_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (space == MAP_FAILED)
        return false;
    uint8_t *aligned = space + (-(uintptr_t)space % HUGE_PAGE);
    bool done =
        mmap(aligned, length, PROT_READ, MAP_SHARED | MAP_FIXED, fd, offset) != MAP_FAILED &&
        madvise(aligned, length, MADV_COLLAPSE) == 0;
    munmap(space, length + HUGE_PAGE);
    return done;
}

/* Most of the cost of a write to tmpfs is in getting its pages one by one. */
static void use_huge_pages(int fd, struct written *written, const struct store_piece *piece,
                           uint64_t size)
{
    if (piece->end <= written->huge_until)
        return;
    uint64_t start = MAX(written->huge_until, piece->offset / HUGE_PAGE * HUGE_PAGE);
    written->huge_until = MAX(start + HUGE_STEP, (piece->end / HUGE_PAGE + 1) * HUGE_PAGE);
    uint64_t end = MIN(written->huge_until, size / HUGE_PAGE * HUGE_PAGE);
    if (start < end && !collapse(fd, start, end - start))
        written->huge_until = UINT64_MAX;
}

/* Making a huge page writes into it, so the one that has content already stays as it is. */
void written_resume(struct written *written, uint64_t offset)
{
    written->covered = offset;
    written->huge_until = (offset + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
}

/* Waits for the last stretch to reach the disk and starts this one, so at most two are dirty. */
static int write_behind(int fd, struct written *written)
{
    if (written->in_memory || written->dirty < WRITE_BEHIND)
        return 0;
    written->dirty = 0;
    return or_errno(sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE));
}

/* Only once content flows: thousands of files may be staged that together would not fit. */
static int reserve(int fd, struct written *written, const struct attributes *attributes)
{
    if (written->is_reserved || written->in_memory || attributes->sparse ||
        attributes->size < RESERVE_MIN)
        return 0;
    written->is_reserved = true;
    int result = or_errno(TEMP_FAILURE_RETRY(fallocate(fd, 0, 0, attributes->size)));
    return result == -EOPNOTSUPP ? 0 : result;
}

static int write_piece(struct op_state *state, const struct attributes *attributes,
                       const struct store_piece *piece)
{
    int fd = state->content.fd;
    if (!store_piece_is_valid(piece, attributes->size))
        return -EBADMSG;
    int reserved = reserve(fd, &state->written, attributes);
    if (reserved < 0)
        return reserved;
    if (state->written.in_memory && !attributes->sparse)
        use_huge_pages(fd, &state->written, piece, attributes->size);
    const uint8_t *data = piece->data;
    for (size_t i = 0; i < piece->run_count; i++) {
        int result = file_write(fd, data, piece->runs[i].length, piece->runs[i].offset);
        if (result < 0)
            return result;
        data += piece->runs[i].length;
    }
    state->written.covered += piece->end - piece->offset;
    state->written.dirty += piece->length;
    return write_behind(fd, &state->written);
}

static int open_unfinished(struct store *store, struct op_state *state)
{
    struct staged *staged = &state->content;
    if (staged->type != ITEM_FILE || staged->complete)
        return -EBADF;
    if (staged->fd >= 0)
        return 0;
    struct visit visit;
    visit_begin(&visit, store);
    visit_use_shard(&visit, state->shard);
    int result = staged_open(&visit, staged, O_RDWR);
    visit_end(&visit);
    return result;
}

static int rest_after(struct staged *staged, int result)
{
    int closed = staged_rest(staged);
    return result < 0 ? result : closed;
}

void dir_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
               size_t count)
{
    if (op->error != 0)
        return;
    struct op_state *state = op_state_of(op);
    int result = open_unfinished(store, state);
    if (result == 0 && count > 0)
        result = resume_before_write(store, op, pieces[count - 1].end == op->attributes.size);
    for (size_t i = 0; i < count && result == 0; i++)
        result = write_piece(state, &op->attributes, &pieces[i]);
    if (result == 0)
        result = resume_after_write(store, state);
    op->error = rest_after(&state->content, result);
}

void dir_finish(struct store *store, struct store_op *op)
{
    if (op->error != 0)
        return;
    struct op_state *state = op_state_of(op);
    struct staged *staged = &state->content;
    int result = open_unfinished(store, state);
    if (result == 0 && !op->attributes.sparse && state->written.covered != op->attributes.size)
        result = -ENODATA;
    if (result == 0 && !state->written.in_memory)
        result = or_errno(sync_file_range(staged->fd, 0, 0, SYNC_FILE_RANGE_WRITE));
    if (result == 0)
        result = staged_complete(dir_store_of(store), staged, op, &op->attributes, op->xattrs);
    op->error = rest_after(staged, result);
}
