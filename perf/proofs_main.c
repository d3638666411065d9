/*
 * usage: proofs_main LIST
 *
 * Reads each file that LIST names, one a line, and computes its GMAC as Spate does. There is a
 * thread for each core. It prints how many bytes that was.
 */
#include "controlplane/delta/proof.h"

#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    BLOCK = 128 * 1024, /* it stays in a core's cache between the read and the proof */
};

struct work {
    GPtrArray *paths;
    _Atomic size_t next;
    _Atomic uint64_t bytes;
};

static uint64_t prove_file(const char *path)
{
    static const struct proof_key key = {{1, 2}};
    uint8_t block[BLOCK];
    uint64_t bytes = 0;
    ssize_t length;
    int file = open(path, O_RDONLY | O_NOATIME);

    if (file < 0)
        err(1, "cannot open %s", path);
    do {
        length = read(file, block, sizeof(block));
        if (length < 0)
            err(1, "cannot read %s", path);
        proof_of(&key, (struct bytes){block, length});
        bytes += length;
    } while (length == sizeof(block));
    close(file);
    return bytes;
}

static void *prove_files(void *argument)
{
    struct work *work = argument;
    uint64_t bytes = 0;

    for (size_t index; (index = work->next++) < work->paths->len;)
        bytes += prove_file(work->paths->pdata[index]);
    work->bytes += bytes;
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
        errx(2, "usage: proofs_main LIST");
    work.paths = read_list(arguments[1]);
    for (unsigned core = 0; core < g_get_num_processors(); core++)
        g_ptr_array_add(threads, g_thread_new("prove", prove_files, &work));
    for (unsigned index = 0; index < threads->len; index++)
        g_thread_join(threads->pdata[index]);
    printf("%" PRIu64 "\n", work.bytes);
    return 0;
}
