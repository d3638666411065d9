#include "dataplane/compression.h"

#include "dataplane/memory.h"

#include <assert.h>
#include <isa-l/igzip_lib.h>
#include <string.h>
#include <zstd.h>

enum {
    /* A larger one gains nothing within one chunk. */
    DEFLATE_WORKSPACE = ISAL_DEF_LVL2_MEDIUM,

    SAMPLE_SPOTS = 4,
    SAMPLE_SPOT = 2048,
    SAMPLE = SAMPLE_SPOTS * SAMPLE_SPOT,
};

static_assert((size_t)DEFLATE_WORKSPACE <= CHUNK_CAPACITY, "the workspace is a chunk");

/* igzip's level 1 is no faster than its 2, and its 3 is both slower and weaker than Zstandard's. */
static const struct rung {
    enum compression_format format;
    int level;
    double pace;
    int table_bits; /* the least that still finds what lies far back in a prefix */
} LADDER[EFFORTS] = {
    [EFFORT_SAMPLE] = {FORMAT_DEFLATE, 2, 500e6, 0},
    [EFFORT_FAST] = {FORMAT_DEFLATE, 2, 500e6, 0},
    [EFFORT_GOOD] = {FORMAT_ZSTD, 3, 145e6, 17},
    [EFFORT_BEST] = {FORMAT_ZSTD, 6, 45e6, 18},
};

enum compression_format compression_format_of(enum compression_effort effort)
{
    return LADDER[effort].format;
}

double compression_pace(enum compression_effort effort)
{
    return LADDER[effort].pace;
}

/* These two return the length, or 0 if `room` is too little. */
static size_t shrink_with_igzip(struct chunk_pool *pool, const struct chunk *plain, int level,
                                uint8_t *out, size_t room)
{
    struct chunk *workspace = chunk_take(pool, DEFLATE_WORKSPACE);
    struct isal_zstream stream;

    isal_deflate_stateless_init(&stream);
    stream.level = (uint32_t)level;
    stream.level_buf = workspace->data;
    stream.level_buf_size = DEFLATE_WORKSPACE;
    stream.next_in = plain->data;
    stream.avail_in = plain->length;
    stream.next_out = out;
    stream.avail_out = (uint32_t)room;
    stream.end_of_stream = 1;
    int result = isal_deflate_stateless(&stream);
    chunk_unref(workspace);
    return result == COMP_OK ? stream.total_out : 0;
}

static size_t shrink_with_zstd(struct compression_prefix prefix, const struct chunk *plain,
                               const struct rung *rung, uint8_t *out, size_t room)
{
    ZSTD_CCtx *context = memory_checked(ZSTD_createCCtx());

    ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, rung->level);
    ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, rung->table_bits);
    ZSTD_CCtx_refPrefix(context, prefix.data, prefix.length);
    size_t length = ZSTD_compress2(context, out, room, plain->data, plain->length);
    ZSTD_freeCCtx(context);
    return ZSTD_isError(length) ? 0 : length;
}

static struct chunk *shrink(struct chunk_pool *pool, const struct chunk *plain, size_t most,
                            enum compression_effort effort, struct compression_prefix prefix)
{
    struct chunk *shrunk = chunk_take(pool, most);
    const struct rung *rung = &LADDER[effort];

    shrunk->length = rung->format == FORMAT_ZSTD
                         ? shrink_with_zstd(prefix, plain, rung, shrunk->data, most)
                         : shrink_with_igzip(pool, plain, rung->level, shrunk->data, most);
    if (shrunk->length > 0)
        return shrunk;
    chunk_unref(shrunk);
    return NULL;
}

static bool sample_shrinks(struct chunk_pool *pool, const struct chunk *plain)
{
    struct chunk *sample = chunk_take(pool, SAMPLE);
    size_t stride = plain->length / SAMPLE_SPOTS;

    for (size_t i = 0; i < SAMPLE_SPOTS; i++)
        memcpy(sample->data + i * SAMPLE_SPOT, plain->data + i * stride + stride / 2, SAMPLE_SPOT);
    sample->length = SAMPLE;
    struct chunk *shrunk =
        shrink(pool, sample, SAMPLE - SAMPLE / 32, EFFORT_FAST, (struct compression_prefix){0});
    bool shrinks = shrunk != NULL;
    chunk_unref(shrunk);
    chunk_unref(sample);
    return shrinks;
}

struct chunk *compression_shrink(struct chunk_pool *pool, const struct chunk *plain, size_t most,
                                 enum compression_effort effort, struct compression_prefix prefix)
{
    if (effort == EFFORT_SAMPLE && plain->length >= 2 * SAMPLE && !sample_shrinks(pool, plain))
        return NULL;
    return shrink(pool, plain, most, effort, prefix);
}

static bool inflate_with_igzip(const struct chunk *shrunk, struct chunk *plain)
{
    struct inflate_state state;

    isal_inflate_init(&state);
    state.next_in = shrunk->data;
    state.avail_in = shrunk->length;
    state.next_out = plain->data;
    state.avail_out = plain->length;
    return isal_inflate_stateless(&state) == ISAL_DECOMP_OK && state.avail_in == 0 &&
           state.avail_out == 0;
}

/* The library would also take its older formats, and any number of frames. */
static bool is_one_frame(const struct chunk *shrunk)
{
    const uint32_t magic = ZSTD_MAGICNUMBER;

    return shrunk->length > sizeof(magic) && memcmp(shrunk->data, &magic, sizeof(magic)) == 0 &&
           ZSTD_findFrameCompressedSize(shrunk->data, shrunk->length) == shrunk->length;
}

/* In one call the prefix and the output are the only window, whatever the frame asks for. */
static bool inflate_with_zstd(struct compression_prefix prefix, const struct chunk *shrunk,
                              struct chunk *plain)
{
    ZSTD_DCtx *context = memory_checked(ZSTD_createDCtx());

    ZSTD_DCtx_refPrefix(context, prefix.data, prefix.length);
    size_t length =
        ZSTD_decompressDCtx(context, plain->data, plain->length, shrunk->data, shrunk->length);
    ZSTD_freeDCtx(context);
    return length == plain->length;
}

bool compression_inflate(enum compression_format format, const struct chunk *shrunk,
                         struct chunk *plain, struct compression_prefix prefix)
{
    if (format == FORMAT_DEFLATE)
        return inflate_with_igzip(shrunk, plain);
    return is_one_frame(shrunk) && inflate_with_zstd(prefix, shrunk, plain);
}
