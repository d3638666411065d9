#include "controlplane/steward/digester.h"

#include "controlplane/store/sha256.h"
#include "dataplane/checksum.h"

enum {
    BLOCK = 32 * 1024
};

static const uint8_t zeros[BLOCK];

struct digester {
    EVP_MD_CTX *whole;
    uint64_t size;
    const struct proof_key *key;
    const atomic_bool *cancelled;
    uint64_t run_end;
    uint64_t layout;

    /* A block that no one run covers is put together here. */
    bool has_partial;
    uint64_t partial_offset;
    uint8_t partial[BLOCK];
};

struct digester *digester_new(uint64_t size, const struct proof_key *key,
                              const atomic_bool *cancelled)
{
    struct digester *digester = g_new(struct digester, 1);
    uint64_t stored_size = htole64(size);

    memset(digester, 0, offsetof(struct digester, partial));
    digester->whole = sha256_begin();
    digester->size = size;
    digester->key = key;
    digester->cancelled = cancelled;
    if (key)
        EVP_DigestUpdate(digester->whole, &stored_size, sizeof(stored_size));
    return digester;
}

static size_t block_length(const struct digester *digester, uint64_t offset)
{
    return MIN(BLOCK, digester->size - offset);
}

static void add_block(struct digester *digester, uint64_t offset, const uint8_t *data)
{
    size_t length = block_length(digester, offset);

    if (memcmp(data, zeros, length) == 0)
        return;
    struct {
        uint64_t offset;
        struct proof proof;
    } block = {htole64(offset), proof_of(digester->key, (struct bytes){data, length})};

    EVP_DigestUpdate(digester->whole, &block, sizeof(block));
}

static void end_partial(struct digester *digester)
{
    add_block(digester, digester->partial_offset, digester->partial);
    digester->has_partial = false;
}

/* Returns how much of the run lay in its first block. */
static size_t add_to_block(struct digester *digester, uint64_t offset, struct bytes run)
{
    uint64_t start = offset - offset % BLOCK;
    size_t length = MIN(run.length, BLOCK - offset % BLOCK);

    if (digester->has_partial && digester->partial_offset != start)
        end_partial(digester);
    if (length == block_length(digester, start)) {
        add_block(digester, start, run.data);
        return length;
    }
    if (!digester->has_partial)
        memset(digester->partial, 0, BLOCK);
    digester->has_partial = true;
    digester->partial_offset = start;
    memcpy(digester->partial + (offset - start), run.data, length);
    return length;
}

static void add_hole_before(struct digester *digester, uint64_t offset)
{
    uint64_t hole[] = {htole64(digester->run_end), htole64(offset)};

    if (offset == digester->run_end)
        return;
    digester->layout = checksum(digester->layout, hole, sizeof(hole));
    if (digester->key)
        return;
    for (uint64_t at = digester->run_end; at < offset && !*digester->cancelled; at += BLOCK)
        EVP_DigestUpdate(digester->whole, zeros, MIN(BLOCK, offset - at));
}

void digester_add(struct digester *digester, uint64_t offset, struct bytes run)
{
    add_hole_before(digester, offset);
    digester->run_end = offset + run.length;
    if (!digester->key) {
        EVP_DigestUpdate(digester->whole, run.data, run.length);
        return;
    }
    for (size_t at = 0; at < run.length;)
        at += add_to_block(digester, offset + at, (struct bytes){run.data + at, run.length - at});
}

struct digest digester_finish(struct digester *digester)
{
    struct digest digest;

    if (digester->has_partial)
        end_partial(digester);
    add_hole_before(digester, digester->size);
    memcpy(digest.content, sha256_end(digester->whole).bytes, sizeof(digest.content));
    digest.layout = digester->layout;
    g_free(digester);
    return digest;
}
