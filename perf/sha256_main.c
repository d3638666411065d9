/*
 * usage: sha256_main LIST
 *
 * Reads each file that LIST names, one a line, and hashes it in the quickest way that Spate has:
 * in blocks, side by side. There is a thread for each core. It prints how many bytes that was.
 */
#include "controlplane/store/sha256.h"

#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BLOCK = 8 * 1024,
    BLOCKS = 16, /* few enough to stay in a core's cache between the read and the hash */
};

struct work {
    GPtrArray *paths;
    _Atomic size_t next;
    _Atomic uint64_t bytes;
};

/* Blocks that one thread has read, of one file or of several. */
struct batch {
    uint8_t room[BLOCKS * BLOCK];
    struct bytes blocks[BLOCKS];
    size_t count;
    uint64_t hashed_bytes;
};

static void hash_batch(struct batch *batch)
{
    struct sha256 sums[BLOCKS];

    sha256_many(batch->blocks, batch->count, sums);
    for (; batch->count > 0; batch->count--)
        batch->hashed_bytes += batch->blocks[batch->count - 1].length;
}

/* Returns whether the file may have more. */
static bool read_blocks(struct batch *batch, int file, const char *path)
{
    uint8_t *start = batch->room + batch->count * BLOCK;
    ssize_t wanted = (BLOCKS - batch->count) * BLOCK;
    ssize_t length = read(file, start, wanted);

    if (length < 0)
        err(1, "cannot read %s", path);
    for (ssize_t at = 0; at < length; at += BLOCK)
        batch->blocks[batch->count++] = (struct bytes){start + at, MIN(BLOCK, length - at)};
    return length == wanted;
}

static void hash_file(struct batch *batch, const char *path)
{
    int file = open(path, O_RDONLY | O_NOATIME);

    if (file < 0)
        err(1, "cannot open %s", path);
    do {
        if (batch->count == BLOCKS)
            hash_batch(batch);
    } while (read_blocks(batch, file, path));
    close(file);
}

static void *hash_files(void *argument)
{
    struct work *work = argument;
    struct batch batch = {0};

    for (size_t index; (index = work->next++) < work->paths->len;)
        hash_file(&batch, work->paths->pdata[index]);
    hash_batch(&batch);
    work->bytes += batch.hashed_bytes;
    return NULL;
}

/* The paths point into the file's text, which is kept to the end. */
static GPtrArray *read_list(const char *path)
{
    static char *text;
    GPtrArray *paths = g_ptr_array_new();
    GError *error = NULL;
    char *rest;

    if (!g_file_get_contents(path, &text, NULL, &error))
        errx(1, "%s", error->message);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        g_ptr_array_add(paths, line);
    return paths;
}

int main(int count, char **arguments)
{
    static struct work work;
    g_autoptr(GPtrArray) threads = g_ptr_array_new();

    if (count != 2)
        errx(2, "usage: sha256_main LIST");
    work.paths = read_list(arguments[1]);
    for (unsigned core = 0; core < g_get_num_processors(); core++)
        g_ptr_array_add(threads, g_thread_new("hash", hash_files, &work));
    for (unsigned index = 0; index < threads->len; index++)
        g_thread_join(threads->pdata[index]);
    printf("%" PRIu64 "\n", work.bytes);
    return 0;
}
