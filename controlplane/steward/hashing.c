#include "controlplane/steward/hashing.h"

#include "controlplane/steward/digester.h"
#include "controlplane/steward/sideline.h"

#include <errno.h>

enum {
    PIECES = 2, /* each read opens the file anew; more than these would leave the cache */
    BUNDLE_FILES = 64,
    BUNDLE_BYTES = 1024 * 1024,
};

struct hashing {
    hashed_fn *done;
    void *context;
    atomic_bool cancelled;
    struct digest_request request;
    struct digest digest;
    char key[];
};

/* One job's files. It is a sideline of its steward while they gather, for a turn of the loop. */
struct bundle {
    struct job job;
    struct sideline sideline;
    struct timer gathering;
    struct steward *steward;
    uint64_t bytes;
    size_t count;
    struct hashing *hashings[BUNDLE_FILES];
    struct store_description files[BUNDLE_FILES];
};

static void add_piece(struct digester *digester, const struct store_piece *piece, uint64_t end)
{
    const uint8_t *data = piece->data;

    for (size_t i = 0; i < piece->run_count && piece->runs[i].offset < end; i++) {
        const struct store_run *run = &piece->runs[i];

        digester_add(digester, run->offset,
                     (struct bytes){data, MIN(run->length, end - run->offset)});
        data += run->length;
    }
}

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
            add_piece(digester, piece, file->attributes.size);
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

int hashing_digest(struct steward *steward, const struct store_description *file,
                   const struct proof_key *key, const atomic_bool *cancelled, struct digest *digest)
{
    struct digester *digester = digester_new(file->attributes.size, key, cancelled);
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
    struct bundle *bundle = CONTAINER_OF(job, struct bundle, job);
    struct steward *steward = bundle->steward;
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_CAPACITY);

    for (size_t i = 0; i < bundle->count;) {
        size_t room = CHUNK_CAPACITY;
        size_t end = i + steward->store->calls->describe(steward->store, bundle->files + i,
                                                         bundle->count - i, buffer->data, &room);

        for (; i < end; i++) {
            struct store_description *file = &bundle->files[i];
            struct hashing *hashing = bundle->hashings[i];

            if (hashing->request.is_of_head && file->attributes.size > CHUNK_PAYLOAD)
                file->attributes.size /= HEAD_DIVISOR;
            if (!file->error)
                file->error = hashing_digest(steward, file, &hashing->request.key,
                                             &hashing->cancelled, &hashing->digest);
        }
    }
    chunk_unref(buffer);
}

static void hashed(struct job *job)
{
    g_autofree struct bundle *bundle = CONTAINER_OF(job, struct bundle, job);

    for (size_t i = 0; i < bundle->count; i++) {
        g_autofree struct hashing *hashing = bundle->hashings[i];

        if (!hashing->cancelled)
            hashing->done(hashing->context, &hashing->digest, bundle->files[i].error);
    }
}

static void submit(void *context)
{
    struct bundle *bundle = context;

    timer_stop(&bundle->gathering);
    sideline_leave(bundle->steward, &bundle->sideline);
    workers_submit(bundle->steward->hashers, &bundle->job, hash, hashed);
}

static void stop_gathering(struct sideline *sideline, const char *reason)
{
    (void)reason;
    submit(CONTAINER_OF(sideline, struct bundle, sideline));
}

static struct bundle *gathering_bundle(struct steward *steward)
{
    for (const GList *link = steward->sidelines.tail; link; link = link->prev) {
        struct sideline *sideline = link->data;

        if (sideline->stop == stop_gathering)
            return CONTAINER_OF(sideline, struct bundle, sideline);
    }

    struct bundle *bundle = g_new0(struct bundle, 1);

    bundle->steward = steward;
    bundle->sideline.stop = stop_gathering;
    sideline_join(steward, &bundle->sideline);
    timer_init(&bundle->gathering, steward->loop, submit, bundle);
    timer_start(&bundle->gathering, 0);
    return bundle;
}

struct hashing *hashing_start(struct steward *steward, const char *key, const struct item *item,
                              const struct digest_request *request, hashed_fn *done, void *context)
{
    size_t key_size = strlen(key) + 1;
    struct hashing *hashing = g_malloc0(sizeof(*hashing) + key_size);
    struct bundle *bundle = gathering_bundle(steward);

    hashing->request = *request;
    hashing->done = done;
    hashing->context = context;
    memcpy(hashing->key, key, key_size);
    /* A small file must not wait for a large one. */
    if (bundle->count > 0 && item_bytes(item) >= BUNDLE_BYTES) {
        submit(bundle);
        bundle = gathering_bundle(steward);
    }
    bundle->hashings[bundle->count] = hashing;
    bundle->files[bundle->count++] = (struct store_description){
        hashing->key, *item, .want_content = item_bytes(item) <= CHUNK_PAYLOAD};
    bundle->bytes += item_bytes(item);
    if (bundle->count == BUNDLE_FILES || bundle->bytes >= BUNDLE_BYTES || steward->store->is_remote)
        submit(bundle);
    return hashing;
}

struct proof_key hashing_draw_key(void)
{
    return (struct proof_key){{loop_random(), loop_random()}};
}

void hashing_cancel(struct hashing *hashing)
{
    hashing->cancelled = true;
}
