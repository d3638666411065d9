#include "controlplane/store/dir/resume.h"

#include "controlplane/store/content_sum.h"
#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/runs.h"
#include "controlplane/store/dir/steady.h"
#include "controlplane/store/dir/sync.h"
#include "dataplane/checksum.h"

#include <stdio.h>
#include <unistd.h>

enum {
    RESUMABLE_MIN = 16 << 20,
    READ_STEP = 256 * 1024,
    READS_A_CALL = 128,
    MORE_IS_LEFT = 1,
};

uint64_t resume_find(struct visit *visit, struct store_op *op)
{
    op->is_resumable = op->attributes.size >= RESUMABLE_MIN &&
                       edition_compare(&op->edition, &(struct edition){0}) != 0;
    struct partial *partial = op->is_resumable ? partials_find(visit, op) : NULL;
    op_state_of(op)->partial = partial;
    op->progress = partial ? partial->bookmark.reached : (struct checkpoint){0};
    return partial ? partial->disk_bytes : 0;
}

/* A server sets the time when it gets the writes, which may be later. */
static int expect_untouched(const struct store *store, const struct fingerprint *left,
                            const struct statx *state)
{
    struct fingerprint found = node_fingerprint(state);
    bool is_untouched = found.id == left->id && found.size == left->size &&
                        (store->is_remote || found.modified_ns == left->modified_ns);
    return is_untouched ? 0 : -ESTALE;
}

static int look_for_change(const struct store *store, int fd, const struct fingerprint *left)
{
    struct statx state;
    int result = node_look(fd, "", &state);
    return result < 0 ? result : expect_untouched(store, left, &state);
}

static int note_as_left(int fd, struct fingerprint *left)
{
    struct statx state;
    int result = node_look(fd, "", &state);
    if (result == 0)
        *left = node_fingerprint(&state);
    return result;
}

/* A call reads a bounded amount. Holes cost nothing. */
static int sum_some(int fd, struct checkpoint *summed, uint64_t end)
{
    uint8_t *data = g_malloc(READ_STEP);
    struct data_run run = {0};
    int result = 0;
    for (int reads = 0; result == 0 && summed->offset < end && reads < READS_A_CALL; reads++) {
        if (summed->offset >= run.end)
            result = runs_find(fd, summed->offset, end, &run);
        uint64_t start = MAX(summed->offset, run.start);
        size_t length = result < 0 ? 0 : MIN(run.end - start, READ_STEP);
        if (result == 0)
            result = node_read(fd, data, length, start);
        summed->sum = checksum(content_sum_skip(summed->sum, start - summed->offset), data, length);
        summed->offset = start + length;
    }
    g_free(data);
    return result == 0 && summed->offset < end ? MORE_IS_LEFT : result;
}

/* Content that has its seal is as it was left. Any other is read back. */
static int check_some(struct store *store, int fd, struct op_state *state)
{
    const struct bookmark *bookmark = &state->partial->bookmark;
    struct statx found;
    int result = node_look(fd, "", &found);
    if (result < 0)
        return result;
    if (!S_ISREG(found.stx_mode) || found.stx_nlink != 1 ||
        found.stx_size < bookmark->reached.offset)
        return -ESTALE;
    if (bookmark->seal.changed_ns != 0 && node_matches(&found, &bookmark->seal))
        return 0;
    if (state->read_back.offset == 0) {
        state->as_left = node_fingerprint(&found);
        /* After a failed write-back, the cache has what the disk has not. */
        posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    }
    result = sum_some(fd, &state->read_back, bookmark->reached.offset);
    if (result == 0 && state->read_back.sum != bookmark->reached.sum)
        return -ESTALE;
    return result == 0 ? look_for_change(store, fd, &state->as_left) : result;
}

/* Takes `*fd`. What lies past the checkpoint is not known to be sound, and goes. */
static int take_up(struct visit *visit, struct store_op *op, int *fd)
{
    struct op_state *state = op->staged;
    struct staged *staged = &state->content;
    if (ftruncate(*fd, op->progress.offset) < 0 || ftruncate(*fd, op->attributes.size) < 0)
        return -errno;
    int result = note_as_left(*fd, &state->as_left);
    if (result < 0)
        return result;
    staged_remove(visit, staged);
    staged->fd = *fd;
    staged->partial = state->partial;
    *fd = -1;
    written_resume(&state->written, op->progress.offset);
    op->error = staged_rest(staged);
    return 0;
}

bool dir_resume(struct store *store, struct store_op *op)
{
    struct op_state *state = op->staged;
    if (op->error != 0 || !state->partial)
        return false;
    struct visit visit;
    visit_begin(&visit, store);
    visit_use_shard(&visit, state->shard);
    int fd = partial_open_content(&visit, state->partial, O_RDWR);
    int result = fd < 0 ? fd : check_some(store, fd, state);
    if (result == 0)
        result = take_up(&visit, op, &fd);
    node_close(&fd);
    if (result < 0) {
        partial_drop(&visit, g_steal_pointer(&state->partial));
        op->progress = (struct checkpoint){0};
    }
    visit_end(&visit);
    return result == MORE_IS_LEFT;
}

static int move_in(struct visit *visit, const struct staged *staged, const char *name)
{
    int directory = root_open_private(visit->store->holds, &visit->root, ROOT_PARTIAL);
    int result = directory >= 0 && staged->named ? visit_staging(visit) : directory;
    if (result >= 0)
        result = staged->named ? or_errno(renameat(visit->staging, staged_name(staged->serial).text,
                                                   directory, name))
                               : node_link(staged->fd, directory, name);
    node_close(&directory);
    return result;
}

/* Only once content flows, since thousands of files may be staged. It can do without. */
static int become_partial(struct store *store, const struct store_op *op)
{
    struct op_state *state = op->staged;
    struct visit visit;
    struct partial *partial = visit_begin(&visit, store) < 0 ? NULL : partials_add(&visit, op);
    visit_use_shard(&visit, state->shard);
    if (partial && move_in(&visit, &state->content, partial->content.text) == 0) {
        state->content.named = false;
        state->content.partial = state->partial = partial;
    } else if (partial) {
        partial_drop(&visit, partial);
    }
    visit_end(&visit);
    return note_as_left(state->content.fd, &state->as_left);
}

/* At a server a look waits for all writes, so there is one: the last write would hide a cut. */
int resume_before_write(struct store *store, const struct store_op *op, bool ends_file)
{
    const struct op_state *state = op->staged;
    if (!state->partial)
        return op->is_resumable && state->written.covered == 0 && !ends_file
                   ? become_partial(store, op)
                   : 0;
    if (store->is_remote && !ends_file)
        return 0;
    return look_for_change(store, state->content.fd, &state->as_left);
}

/* The size stays as it was: a write would hide that the file was cut meanwhile. */
int resume_after_write(struct store *store, struct op_state *state)
{
    struct fingerprint now;
    if (!state->partial || store->is_remote)
        return 0;
    int result = note_as_left(state->content.fd, &now);
    if (result == 0)
        state->as_left.modified_ns = now.modified_ns;
    return result;
}

static int record(struct visit *visit, struct partial *partial, const struct checkpoint *reached,
                  struct fingerprint seal)
{
    partial->bookmark.reached = *reached;
    partial->bookmark.seal = seal;
    int directory = partials_open(visit);
    int result = directory < 0 ? directory
                               : bookmark_write(directory, partial->mark.text, &partial->bookmark);
    if (result == 0 && !partial->has_durable_names)
        partial->has_durable_names =
            node_sync_directory(directory) == 0 && sync_directory(visit, KEY_RESERVED) >= 0;
    node_close(&directory);
    return result;
}

/* It has a descriptor of its own, and of the op's state it reads only what no write changes. */
int dir_checkpoint(struct store *store, const struct store_op *op, const struct checkpoint *reached)
{
    struct partial *partial = ((const struct op_state *)op->staged)->partial;
    if (!partial)
        return 0;
    struct visit visit;
    visit_begin(&visit, store);
    int fd = partial_open_content(&visit, partial, O_RDONLY);
    int result = fd < 0 ? 0 : or_errno(fdatasync(fd));
    if (fd >= 0 && result == 0)
        record(&visit, partial, reached, (struct fingerprint){0});
    node_close(&fd);
    visit_end(&visit);
    return result;
}

int resume_hand_over(struct visit *visit, struct op_state *state)
{
    struct staged *staged = &state->content;
    if (!staged->partial || !staged->complete)
        return 0;
    const char *name = staged->partial->content.text;
    struct statx found;
    int directory = partials_open(visit);
    int result = directory < 0 ? directory : node_look(directory, name, &found);
    if (result == 0)
        result = expect_untouched(&visit->store->store, &staged->fingerprint, &found);
    if (result == 0)
        result = visit_staging(visit);
    if (result >= 0)
        result =
            or_errno(renameat(directory, name, visit->staging, staged_name(staged->serial).text));
    node_close(&directory);
    if (result < 0)
        return result == -ENOENT ? -ESTALE : result;
    staged->named = true;
    staged->partial = NULL;
    partial_drop(visit, g_steal_pointer(&state->partial));
    return 0;
}

/*
 * Gives back the room that was reserved for the rest. The seal is taken before the sync, so that a
 * change during that breaks it. A server's times make no seal, and a file that was closed between
 * writes may have missed the news of a failed write-back.
 */
static int suspend(struct visit *visit, struct op_state *state, const struct checkpoint *reached)
{
    struct store *store = &visit->store->store;
    struct staged *staged = &state->content;
    struct statx left;
    int result = reached->offset == 0 ? -ENODATA : staged_open(visit, staged, O_RDWR);
    if (result == 0)
        result = look_for_change(store, staged->fd,
                                 staged->complete ? &staged->fingerprint : &state->as_left);
    if (result == 0)
        result = or_errno(ftruncate(staged->fd, reached->offset));
    if (result == 0)
        result = node_look(staged->fd, "", &left);
    if (result != 0)
        return result;
    bool can_seal = !store->is_remote && staged->budgeted;
    struct fingerprint seal = can_seal ? node_fingerprint(&left) : (struct fingerprint){0};
    if (seal.changed_ns != 0)
        steady_wait(staged->fd, seal.changed_ns);
    state->partial->disk_bytes = left.stx_blocks * S_BLKSIZE;
    result = or_errno(fsync(staged->fd));
    return result < 0 ? result : record(visit, state->partial, reached, seal);
}

/* One that was found and never taken up is as good as before, whatever became of the op. */
void resume_release(struct visit *visit, const struct store_op *op)
{
    struct op_state *state = op->staged;
    bool is_kept = op->keeps_partial;
    if (is_kept && state->content.partial)
        is_kept = op->error == 0 && suspend(visit, state, &op->progress) == 0;
    /* At a server, a name that is removed while its file is open lingers as a hidden one. */
    staged_remove(visit, &state->content);
    if (is_kept)
        partial_let_go(visit, state->partial);
    else
        partial_drop(visit, state->partial);
}
