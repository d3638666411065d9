#include "controlplane/replica/signer.h"

#include "controlplane/delta/index.h"

enum {
    PIECES_A_READ = 2, /* each read opens the file anew; more than these would leave the cache */
    READS_A_JOB = 16,
};

struct signer {
    struct job job;
    struct slave *slave;
    struct steward *steward;
    GList in_line;
    bool is_in_line;
    bool is_out;
    bool is_cancelled;
    uint64_t number;
    struct sums_request request;

    /* The worker's while it `is_out`: */
    struct store_reading base;
    uint64_t offset;
    uint64_t allowed;
    uint64_t done;
    bool has_ended;
    GArray *blocks; /* of struct known_block */
    char key[];
};

/* A block that is partly a hole has no sum. */
static void sign_run(struct signer *signer, const struct store_run *run, const uint8_t *data)
{
    uint64_t number = (run->offset + DELTA_BLOCK - 1) / DELTA_BLOCK;

    for (; number < (run->offset + run->length) / DELTA_BLOCK && signer->done < signer->allowed;
         number++) {
        struct known_block block = {number, block_sum(data + (number * DELTA_BLOCK - run->offset))};

        g_array_append_val(signer->blocks, block);
        signer->done++;
        signer->offset = (number + 1) * DELTA_BLOCK;
    }
}

static void sign_piece(struct signer *signer, const struct store_piece *piece)
{
    for (size_t i = 0, at = 0; i < piece->run_count; at += piece->runs[i++].length)
        sign_run(signer, &piece->runs[i], piece->data + at);
    if (signer->done < signer->allowed)
        signer->offset = piece->end;
}

/* What cannot be read is of no use as a base, and that is no failure. */
static void sign_some(struct signer *signer, struct chunk *const *buffers)
{
    struct store *store = signer->steward->store;
    struct store_piece pieces[PIECES_A_READ];

    pieces[0].offset = signer->offset;
    for (size_t i = 0; i < PIECES_A_READ; i++) {
        pieces[i].data = buffers[i]->data;
        pieces[i].length = CHUNK_PAYLOAD;
    }

    int count = store->calls->read(store, &signer->base, pieces, PIECES_A_READ);

    for (int i = 0; i < count; i++)
        sign_piece(signer, &pieces[i]);
    signer->has_ended = count <= 0 || signer->offset + DELTA_BLOCK > signer->base.fingerprint.size;
}

static void sign(struct job *job)
{
    struct signer *signer = CONTAINER_OF(job, struct signer, job);
    struct chunk *buffers[PIECES_A_READ];

    for (size_t i = 0; i < PIECES_A_READ; i++)
        buffers[i] =
            chunk_take(dataplane_send_pool(signer->steward->host.dataplane), CHUNK_PAYLOAD);
    signer->blocks = g_array_new(false, false, sizeof(struct known_block));
    for (int reads = 0; reads < READS_A_JOB && !signer->has_ended && signer->done < signer->allowed;
         reads++)
        sign_some(signer, buffers);
    for (size_t i = 0; i < PIECES_A_READ; i++)
        chunk_unref(buffers[i]);
}

static void send_note(const struct signer *signer, struct sums sums)
{
    sums.round = signer->request.round;
    exchange_note(&signer->slave->exchange,
                  &(struct note){NOTE_SUMS, signer->number, .sums = sums});
}

static void send_sums(const struct signer *signer)
{
    const struct known_block *blocks = (const struct known_block *)signer->blocks->data;
    uint64_t words[SUMS_MAX];

    for (size_t at = 0; at < signer->blocks->len;) {
        struct sums sums = {.first = blocks[at].number, .words = (const uint8_t *)words};

        while (at < signer->blocks->len && sums.count < SUMS_MAX &&
               blocks[at].number == sums.first + sums.count)
            words[sums.count++] = htole64(blocks[at++].sum);
        send_note(signer, sums);
    }
    if (signer->has_ended)
        send_note(signer, (struct sums){.first = signer->base.fingerprint.size / DELTA_BLOCK});
}

static void get_in_line(struct signer *signer)
{
    if (signer->is_out || signer->is_in_line || signer->has_ended ||
        signer->done >= signer->request.count)
        return;
    signer->is_in_line = true;
    g_queue_push_tail_link(&signer->slave->signers, &signer->in_line);
}

static void was_signed(struct job *job)
{
    struct signer *signer = CONTAINER_OF(job, struct signer, job);
    struct slave *slave = signer->slave;

    signer->is_out = false;
    slave->signers_out--;
    if (!signer->is_cancelled) {
        send_sums(signer);
        get_in_line(signer);
    }
    g_array_unref(signer->blocks);
    if (signer->is_cancelled)
        g_free(signer);
    signers_go_on(slave);
    slave_unref(slave);
}

void signers_go_on(struct slave *slave)
{
    struct stream *stream = slave->exchange.stream;

    while (stream && slave->signers.head && slave->signers_out < slave->workers) {
        if (stream_room(stream) == 0) {
            stream_want_room(stream, CHUNK_CAPACITY);
            return;
        }

        struct signer *signer = g_queue_pop_head_link(&slave->signers)->data;

        signer->is_in_line = false;
        signer->is_out = true;
        signer->allowed = signer->request.count;
        slave_ref(slave)->signers_out++;
        workers_submit(slave->dock->workers, &signer->job, sign, was_signed);
    }
}

bool signer_extend(struct signer *signer, const struct sums_request *request)
{
    if (request->round != signer->request.round)
        return false;
    signer->request.count = request->count;
    get_in_line(signer);
    signers_go_on(signer->slave);
    return true;
}

struct signer *signer_new(const struct arrival *arrival, const struct sums_request *request)
{
    size_t key_size = strlen(arrival->offer.key) + 1;
    struct signer *signer = g_malloc0(sizeof(*signer) + key_size);

    memcpy(signer->key, arrival->offer.key, key_size);
    signer->slave = arrival->slave;
    signer->steward = arrival->slave->inflow->steward;
    signer->in_line.data = signer;
    signer->number = arrival->offer.number;
    signer->request = *request;
    signer->base = (struct store_reading){signer->key, arrival->change.op.expected.fingerprint,
                                          .sparse = true};
    signer->offset = request->first * DELTA_BLOCK;
    signer_extend(signer, request);
    return signer;
}

void signer_cancel(struct signer *signer)
{
    signer->is_cancelled = true;
    if (signer->is_in_line)
        g_queue_unlink(&signer->slave->signers, &signer->in_line);
    if (!signer->is_out)
        g_free(signer);
}
