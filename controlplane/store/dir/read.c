/* Reading a large file in pieces. */
#include "controlplane/store/dir/extents.h"
#include "controlplane/store/dir/runs.h"
#include "controlplane/store/dir/steady.h"

#include <unistd.h>

struct reading {
    int fd;
    uint64_t size;
    struct data_run run; /* the latest found */
    GArray *extents;     /* that the pieces so far are to be filled from */
};

static int plan_piece(struct reading *reading, struct store_piece *piece)
{
    size_t room = MIN(piece->length, UINT32_MAX);
    if (room == 0)
        return -ENOBUFS;
    piece->end = piece->offset;
    piece->length = piece->run_count = 0;
    while (piece->end < reading->size && piece->length < room &&
           piece->run_count < STORE_RUNS_MAX) {
        struct data_run *run = &reading->run;
        if (piece->end < run->start || piece->end >= run->end) {
            int result = runs_find(reading->fd, piece->end, reading->size, run);
            if (result < 0)
                return result;
        }
        uint64_t start = MAX(piece->end, run->start);
        struct file_extent extent = {piece->data + piece->length, start,
                                     MIN(run->end - start, room - piece->length)};
        piece->end = start + extent.length;
        if (extent.length == 0)
            break;
        g_array_append_val(reading->extents, extent);
        piece->runs[piece->run_count++] = (struct store_run){start, extent.length};
        piece->length += extent.length;
    }
    return 0;
}

static int plan_pieces(struct reading *reading, struct store_piece *pieces, size_t count)
{
    size_t planned = 0;
    for (uint64_t offset = pieces[0].offset; planned < count && offset < reading->size;) {
        pieces[planned].offset = offset;
        int result = plan_piece(reading, &pieces[planned]);
        if (result < 0)
            return result;
        offset = pieces[planned++].end;
    }
    return (int)planned;
}

static int read_pieces(struct visit *visit, int fd, const struct fingerprint *file, bool sparse,
                       struct store_piece *pieces, size_t count)
{
    struct dir_store *store = visit->store;
    g_autoptr(GArray) extents = g_array_sized_new(false, false, sizeof(struct file_extent), count);
    struct reading reading = {fd, file->size, {0, file->size}, extents};
    if (sparse)
        reading.run = run_cache_get(store->run_cache, file);
    int planned = plan_pieces(&reading, pieces, count);
    if (planned < 0)
        return planned;
    if (sparse)
        run_cache_put(store->run_cache, file, reading.run);

    const struct file_extent *first = (const struct file_extent *)extents->data;
    int result = root_is_in_memory(&visit->root)
                     ? extents_read(fd, first, extents->len)
                     : extents_read_from_disk(store, fd, first, extents->len);
    return result < 0 ? result : planned;
}

int dir_read(struct store *store, struct store_reading *request, struct store_piece *pieces,
             size_t count)
{
    const struct fingerprint *fingerprint = &request->fingerprint;
    if (count == 0)
        return 0;
    struct visit visit;
    struct statx state;
    visit_begin(&visit, store);
    int fd = steady_open_growing(&visit, request->key, fingerprint, request->may_grow, &state);
    int result = fd;
    if (fd >= 0) {
        struct fingerprint file = node_fingerprint(&state);
        file.size = fingerprint->size;
        if (pieces[0].offset == 0) {
            /* As in describing, which may not have come first: the seek waits for a write. */
            steady_wait(fd, fingerprint->changed_ns ? fingerprint->changed_ns : file.changed_ns);
            lseek(fd, 0, SEEK_DATA);
        }
        result = read_pieces(&visit, fd, &file, request->sparse, pieces, count);
        result = steady_confirm(fd, fingerprint, request->may_grow, &state, result);
        request->grew |= result >= 0 && steady_has_grown(&state, fingerprint);
        close(fd);
    }
    visit_end(&visit);
    return result;
}
