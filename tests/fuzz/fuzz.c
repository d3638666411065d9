/* What libFuzzer calls: it chooses a parser, checks the round trip, and writes the seeds. */
#include "tests/fuzz/fuzz.h"

#include <jansson.h>
#include <stdio.h>

enum {
    AGAIN_MAX = 4 * CHUNK_CAPACITY
};

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct chunk_pool *fuzz_pool;

static size_t parser_count;
static const struct fuzz_parser *sowing;
static unsigned seed_count;

static bool read_copy(const struct fuzz_parser *parser, struct bytes input, struct encoder *again)
{
    uint8_t *block = g_malloc(input.length + 1);

    /* An empty input too has an address. */
    memcpy(block + 1, input.data, input.length);
    g_random_set_seed(1);

    bool is_accepted = parser->read((struct bytes){block + 1, input.length}, again);

    g_free(block);
    return is_accepted;
}

static struct bytes written(const struct encoder *out)
{
    return (struct bytes){out->start, encoded_length(out)};
}

static bool are_equal(struct bytes one, struct bytes other)
{
    return one.length == other.length && memcmp(one.data, other.data, one.length) == 0;
}

static bool try_parser(const struct fuzz_parser *parser, struct bytes input, bool is_encoded)
{
    static uint8_t buffers[2][AGAIN_MAX];
    struct encoder first = encoder_over(buffers[0], AGAIN_MAX);
    struct encoder second = encoder_over(buffers[1], AGAIN_MAX);

    if (!read_copy(parser, input, &first))
        return false;
    if (is_encoded && !are_equal(input, written(&first)))
        g_error("%s changes what its encoder wrote", parser->name);
    if (encoded_length(&first) == 0)
        return true;
    if (!read_copy(parser, written(&first), &second))
        g_error("%s refuses what its encoder wrote", parser->name);
    if (!are_equal(written(&first), written(&second)))
        g_error("%s reads something else than its encoder wrote", parser->name);
    return true;
}

static void sow(struct bytes seed, bool is_encoded)
{
    g_autofree char *path =
        g_strdup_printf("%s/%s-%u", g_getenv("SPATE_FUZZ_SEEDS"), sowing->name, ++seed_count);
    FILE *file = fopen(path, "we");

    g_assert(file);
    fputc((int)(sowing - fuzz_parsers), file);
    fwrite(seed.data, 1, seed.length, file);
    fclose(file);
    if (!try_parser(sowing, seed, is_encoded))
        g_error("%s refuses its seed %s", sowing->name, path);
}

void fuzz_seed(const void *data, size_t length)
{
    sow((struct bytes){data, length}, false);
}

void fuzz_seed_text(const char *text)
{
    sow(fuzz_bytes_of(text), false);
}

void fuzz_seed_encoded(struct encoder *out)
{
    sow(written(out), true);
    out->at = out->start;
}

void fuzz_seed_bytes(GBytes *bytes)
{
    sow((struct bytes){g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)}, true);
    g_bytes_unref(bytes);
}

void fuzz_seed_chunk(struct chunk *chunk)
{
    fuzz_seed(chunk->data, chunk->length);
    chunk_unref(chunk);
}

static void sow_all(void)
{
    static uint8_t buffer[CHUNK_CAPACITY];

    for (sowing = fuzz_parsers; sowing->name; sowing++) {
        struct encoder out = encoder_over(buffer, sizeof(buffer));

        seed_count = 0;
        sowing->sow(&out);
        g_assert(seed_count > 0);
    }
}

/* GLib only warns of a broken contract, and its own errors raise a signal that libFuzzer misses. */
static void abort_on_complaint(const char *domain, GLogLevelFlags level, const char *message,
                               void *context)
{
    (void)domain;
    (void)context;
    fprintf(stderr, "%s\n", message);
    if (level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING))
        abort();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    g_log_set_default_handler(abort_on_complaint, NULL);
    json_object_seed(1);
    fuzz_pool = chunk_pool_new();
    while (fuzz_parsers[parser_count].name)
        parser_count++;
    if (g_getenv("SPATE_FUZZ_SEEDS")) {
        sow_all();
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && data[0] < parser_count)
        try_parser(&fuzz_parsers[data[0]], (struct bytes){data + 1, size - 1}, false);
    return 0;
}
