/*
 * usage: sha256_main LIST
 *
 * Reads each file that LIST names, one a line, and takes its SHA-256, with a thread for each core.
 * It prints how many bytes that was. It is what comparing two copies costs with nothing else to do.
 */
#include <err.h>
#include <fcntl.h>
#include <glib.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <stdatomic.h>
#include <stdio.h>
#include <unistd.h>

enum {
    PIECE = 128 * 1024, /* stays in a core's cache between the read and the hash */
};

struct work {
    GPtrArray *paths;
    EVP_MD *sha256;
    _Atomic size_t next;
    _Atomic uint64_t bytes;
};

static void hash_file(struct work *work, EVP_MD_CTX *context, const char *path)
{
    uint8_t piece[PIECE];
    uint8_t digest[EVP_MAX_MD_SIZE];
    ssize_t length;
    int file = open(path, O_RDONLY | O_NOATIME);

    if (file < 0)
        err(1, "cannot open %s", path);
    int is_sound = EVP_DigestInit_ex(context, work->sha256, NULL);
    do {
        if ((length = read(file, piece, PIECE)) < 0)
            err(1, "cannot read %s", path);
        is_sound &= EVP_DigestUpdate(context, piece, length);
        work->bytes += length;
    } while (length == PIECE);
    if (!is_sound || !EVP_DigestFinal_ex(context, digest, NULL))
        errx(1, "cannot hash %s", path);
    close(file);
}

static void *hash_files(void *argument)
{
    struct work *work = argument;
    EVP_MD_CTX *context = EVP_MD_CTX_new();

    for (size_t index; (index = work->next++) < work->paths->len;)
        hash_file(work, context, work->paths->pdata[index]);
    EVP_MD_CTX_free(context);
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
    if (!(work.sha256 = EVP_MD_fetch(NULL, "SHA256", NULL)))
        errx(1, "OpenSSL has no SHA-256");
    for (unsigned core = 0; core < g_get_num_processors(); core++)
        g_ptr_array_add(threads, g_thread_new("hash", hash_files, &work));
    for (unsigned index = 0; index < threads->len; index++)
        g_thread_join(threads->pdata[index]);
    printf("%" PRIu64 "\n", work.bytes);
    return 0;
}
