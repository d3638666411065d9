/* Turns a fuzzer's bytes into what parsers take: texts, chunks, fields and files. */
#include "tests/fuzz/fuzz.h"

#include "controlplane/base/text.h"
#include "dataplane/checksum.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

static char *directory;
static int directory_fd;

char *fuzz_text(struct bytes input)
{
    const char *text = (const char *)input.data;

    return g_strndup(text, strnlen(text, input.length));
}

struct chunk *fuzz_chunk(struct bytes input)
{
    struct chunk *chunk = chunk_take(fuzz_pool, input.length);

    memcpy(chunk->data, input.data, input.length);
    chunk->length = input.length;
    return chunk;
}

struct bytes fuzz_take_field(struct decoder *in)
{
    size_t wanted = decode_byte(in);
    struct bytes field = {in->at, MIN(wanted, decoder_left(in))};

    in->at += field.length;
    return field;
}

void fuzz_put_field(struct encoder *out, const void *data, size_t length)
{
    g_assert(length <= UINT8_MAX);
    encode_byte(out, length);
    encode_raw(out, data, length);
}

void fuzz_put_bytes(struct encoder *out, GBytes *bytes)
{
    encode_raw(out, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));
    g_bytes_unref(bytes);
}

void fuzz_put_text(struct encoder *out, char *text)
{
    encode_raw(out, text, strlen(text));
    g_free(text);
}

void fuzz_mend_checksum(uint8_t *word, const uint8_t *data, size_t length)
{
    struct encoder out = encoder_over(word, sizeof(uint64_t));

    encode_word(&out, checksum(0, data, length));
}

static int remove_entry(const char *path, const struct stat *state, int type, struct FTW *place)
{
    (void)state;
    (void)type;
    (void)place;
    return remove(path);
}

static void remove_directory(void)
{
    nftw(directory, remove_entry, 1, FTW_DEPTH | FTW_PHYS);
}

const char *fuzz_directory(void)
{
    if (!directory) {
        directory = g_dir_make_tmp("spate-fuzz-XXXXXX", NULL);
        g_assert(directory);
        directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        atexit(remove_directory);
    }
    return directory;
}

int fuzz_directory_fd(void)
{
    fuzz_directory();
    return directory_fd;
}

const char *fuzz_file(const char *name, struct bytes content)
{
    static char path[PATH_MAX];
    int fd = openat(fuzz_directory_fd(), name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    /* It is cut afterwards, since ext4 writes out a file that was emptied first. */
    if (write(fd, content.data, content.length) != (ssize_t)content.length ||
        ftruncate(fd, (off_t)content.length) != 0)
        g_error("cannot write %s in %s", name, directory);
    close(fd);
    g_snprintf(path, sizeof(path), "%s/%s", directory, name);
    return path;
}

bool fuzz_verdict(bool is_accepted, GError **error)
{
    g_assert(is_accepted ? !*error : *error && *(*error)->message);
    g_clear_error(error);
    return is_accepted;
}

void fuzz_assert_printable(const char *text)
{
    g_autofree char *printable = text_printable(text);

    g_assert_cmpstr(text, ==, printable);
}
