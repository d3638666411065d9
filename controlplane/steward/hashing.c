#include "controlplane/steward/hashing.h"

#include "controlplane/steward/digester.h"

#include <errno.h>

/* Each read opens the file anew; more pieces than this would leave the cache. */
enum {
    PIECES = 2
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

static int add_file(struct digester *digester, struct store *store,
                    const struct store_description *file, const atomic_bool *cancelled,
                    struct store_piece *pieces)
{
    struct store_reading reading = {file->key, file->expected.fingerprint,
                                    .sparse = file->attributes.sparse};

    for (uint64_t offset = 0; offset < file->attributes.size && !*cancelled;) {
        pieces[0].offset = offset;
        for (size_t i = 0; i < PIECES; i++)
            pieces[i].length = CHUNK_PAYLOAD;

        int count = store->calls->read(store, &reading, pieces, PIECES);

        if (count <= 0)
            return count < 0 ? count : -ESTALE;
        for (const struct store_piece *piece = pieces; piece < pieces + count; piece++) {
            for (size_t i = 0, at = 0; i < piece->run_count; at += piece->runs[i++].length)
                digester_add(digester, piece->runs[i].offset,
                             (struct bytes){piece->data + at, piece->runs[i].length});
            offset = piece->end;
        }
    }
    return 0;
}

static int read_file(struct digester *digester, struct steward *steward,
                     const struct store_description *file, const atomic_bool *cancelled)
{
    struct chunk *buffers[PIECES];
    struct store_piece pieces[PIECES];

    for (size_t i = 0; i < PIECES; i++) {
        buffers[i] = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_PAYLOAD);
        pieces[i].data = buffers[i]->data;
    }

    int error = add_file(digester, steward->store, file, cancelled, pieces);

    for (size_t i = 0; i < PIECES; i++)
        chunk_unref(buffers[i]);
    return error;
}

int hashing_digest(struct steward *steward, const struct store_description *file, bool plain,
                   const atomic_bool *cancelled, struct digest *digest)
{
    struct digester *digester = digester_new(file->attributes.size, plain, cancelled);
    int error = 0;

    if (file->has_content)
        digester_add(digester, 0, file->content);
    else
        error = read_file(digester, steward, file, cancelled);
    *digest = digester_finish(digester);
    return *cancelled ? -ECANCELED : error;
}

static void hash(struct job *job)
{
    struct hashing *hashing = CONTAINER_OF(job, struct hashing, job);
    struct steward *steward = hashing->steward;
    struct store_description file = {hashing->key, hashing->item, .want_content = true};
    size_t room = CHUNK_CAPACITY;
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), room);

    steward->store->calls->describe(steward->store, &file, 1, buffer->data, &room);
    hashing->error = file.error;
    if (!file.error)
        hashing->error =
            hashing_digest(steward, &file, false, &hashing->cancelled, &hashing->digest);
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
