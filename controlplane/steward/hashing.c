#include "controlplane/steward/hashing.h"

#include "dataplane/checksum.h"

#include <errno.h>
#include <openssl/evp.h>

/* Holes begin and end on sectors, in every file system. */
enum {
    SECTOR = 512
};

struct hashing {
    struct job job;
    struct steward *steward;
    char *key;
    struct item item;
    hashed_fn *done;
    void *context;
    atomic_bool cancelled;
    struct digest digest;
    int error;
};

/* Sectors of zeros are left out, and where the others lie is hashed apart. */
struct digester {
    EVP_MD_CTX *data;
    EVP_MD_CTX *gaps;
    uint64_t data_end;
    uint64_t run_end;
    uint64_t layout;
};

static bool is_zero(const uint8_t *data, size_t length)
{
    static const uint8_t zeros[SECTOR];

    return memcmp(data, zeros, length) == 0;
}

static void add_stretch(struct digester *digester, uint64_t offset, const uint8_t *data,
                        size_t length)
{
    uint64_t gap[] = {htole64(digester->data_end), htole64(offset)};

    if (length == 0)
        return;
    if (offset != digester->data_end)
        EVP_DigestUpdate(digester->gaps, gap, sizeof(gap));
    EVP_DigestUpdate(digester->data, data, length);
    digester->data_end = offset + length;
}

static void add_hole_before(struct digester *digester, uint64_t offset)
{
    uint64_t hole[] = {htole64(digester->run_end), htole64(offset)};

    if (offset != digester->run_end)
        digester->layout = checksum(digester->layout, hole, sizeof(hole));
}

static void add_run(struct digester *digester, const struct store_run *run, const uint8_t *data)
{
    size_t begin = 0;

    add_hole_before(digester, run->offset);
    digester->run_end = run->offset + run->length;
    for (size_t at = 0; at < run->length; at += SECTOR) {
        size_t length = MIN(SECTOR, run->length - at);

        if (is_zero(data + at, length)) {
            add_stretch(digester, run->offset + begin, data + begin, at - begin);
            begin = at + length;
        }
    }
    add_stretch(digester, run->offset + begin, data + begin, run->length - begin);
}

static int add_file(struct digester *digester, struct hashing *hashing, uint8_t *buffer)
{
    struct store *store = hashing->steward->store;
    struct store_description file = {.key = hashing->key, .expected = hashing->item};
    size_t room = CHUNK_PAYLOAD;
    struct store_piece piece = {.data = buffer};

    store->calls->describe(store, &file, 1, buffer, &room);
    if (file.error)
        return file.error;
    for (; piece.offset < file.attributes.size; piece.offset = piece.end) {
        if (hashing->cancelled)
            return -ECANCELED;
        piece.length = CHUNK_PAYLOAD;

        struct store_reading reading = {hashing->key, hashing->item.fingerprint,
                                        .sparse = file.attributes.sparse};
        int count = store->calls->read(store, &reading, &piece, 1);

        if (count <= 0)
            return count < 0 ? count : -ESTALE;
        for (size_t i = 0, at = 0; i < piece.run_count; at += piece.runs[i++].length)
            add_run(digester, &piece.runs[i], buffer + at);
    }
    add_hole_before(digester, file.attributes.size);
    return 0;
}

static EVP_MD_CTX *begin_sha256(void)
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();

    if (!context || !EVP_DigestInit_ex(context, EVP_sha256(), NULL))
        g_error("OpenSSL has no SHA-256");
    return context;
}

static void hash(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    struct chunk_pool *pool = dataplane_send_pool(hashing->steward->host.dataplane);
    struct chunk *buffer = chunk_take(pool, CHUNK_PAYLOAD);
    struct digester digester = {.data = begin_sha256(), .gaps = begin_sha256()};
    uint8_t *content = hashing->digest.content;

    hashing->error = add_file(&digester, hashing, buffer->data);
    EVP_DigestFinal_ex(digester.data, content, NULL);
    EVP_DigestUpdate(digester.gaps, content, sizeof(hashing->digest.content));
    EVP_DigestFinal_ex(digester.gaps, content, NULL);
    hashing->digest.layout = digester.layout;
    EVP_MD_CTX_free(digester.data);
    EVP_MD_CTX_free(digester.gaps);
    chunk_unref(buffer);
}

static void hashed(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);

    if (!hashing->cancelled)
        hashing->done(hashing->context, &hashing->digest, hashing->error);
    g_free(hashing->key);
    g_free(hashing);
}

struct hashing *hashing_start(struct steward *steward, const char *key, const struct item *item,
                              hashed_fn *done, void *context)
{
    struct hashing *hashing = g_new0(struct hashing, 1);

    hashing->steward = steward;
    hashing->key = g_strdup(key);
    hashing->item = *item;
    hashing->done = done;
    hashing->context = context;
    workers_submit(steward->hashers, &hashing->job, hash, hashed);
    return hashing;
}

void hashing_cancel(struct hashing *hashing)
{
    hashing->cancelled = true;
}
