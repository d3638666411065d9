/*
 * A copy of a volume that misbehaves, for the end-to-end tests. It prints why its stream ended, if
 * it does, and then stays linked.
 *
 *   rogue_volume_main HOME LISTEN PEER_KEY PEER_ADDRESS STORE MISDEED SIZE
 *
 * As the primary of SIZE bytes, it does a `write`, a `zero` or a `fetch` across the end, or is
 * `deaf` to what it fetches. As a replica, it is `newer` by as many epochs as can be counted, or a
 * `liar` that returns no credit, and yet acknowledges one more write for each SIGUSR1.
 */
#include "controlplane/volume/mirror/notes.h"
#include "tests/tools/rogue.h"

#include <signal.h>
#include <stdio.h>

enum {
    ARGUMENTS = 8,
    DEAF_FETCHES = 2000,
    /* Of overwrite/message.h, whose notes cannot be included beside those of volumes. */
    PURPOSE_VOLUME = 3,
};

struct rogue {
    struct dataplane *dataplane;
    struct chunk_pool *pool;
    struct stream *stream;
    GAsyncQueue *events;
};

static struct epochs one_epoch(uint64_t count)
{
    return (struct epochs){1, {{count, 1, 1, 1, 1, DISK_NONE}}};
}

static void await_end(const struct rogue *rogue)
{
    while (rogue_receive(rogue->events, NULL))
        continue;
}

static void open_line(struct rogue *rogue, const char *store)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));
    const uint8_t no_workers_live_no_deletes[] = {0, 1, 0};

    encode_word(&out, 1);
    encode_raw(&out, no_workers_live_no_deletes, sizeof(no_workers_live_no_deletes));
    encode_string(&out, store);
    encode_number(&out, PURPOSE_VOLUME);
    encode_number(&out, false);
    rogue->stream = stream_open(rogue->dataplane, ROGUE_PEER, STREAM_LIVE, buffer,
                                encoded_length(&out), rogue_listener(rogue->events, 0));
}

static struct chunk *write_at(const struct rogue *rogue, uint64_t offset, uint32_t length)
{
    struct note_draft draft = note_draft(rogue->pool, length, 2 * CODEC_NUMBER_MAX);

    memset(draft.chunk->data, 'x', length);
    encode_number(&draft.fields, 1);
    encode_number(&draft.fields, offset);
    return note_seal(&draft, NOTE_WRITE);
}

static void be_primary(const struct rogue *rogue, const char *misdeed, uint64_t size)
{
    struct hello hello = {1, size, 0, VOLUME_GEOMETRY, one_epoch(1)};

    stream_send(rogue->stream, note_of_hello(rogue->pool, &hello));
    if (!rogue_receive(rogue->events, NULL))
        return;
    stream_send(rogue->stream, NOTE_OF(rogue->pool, NOTE_BEGIN, 0, true));
    if (g_str_equal(misdeed, "deaf")) {
        for (unsigned i = 0; i < DEAF_FETCHES; i++)
            stream_send(rogue->stream, NOTE_OF(rogue->pool, NOTE_FETCH, 0, CHUNK_PAYLOAD));
        return;
    }
    if (g_str_equal(misdeed, "write"))
        stream_send(rogue->stream, write_at(rogue, size - 1, 2));
    else if (g_str_equal(misdeed, "zero"))
        stream_send(rogue->stream, NOTE_OF(rogue->pool, NOTE_ZERO, 1, size - 1, 2, true));
    else
        stream_send(rogue->stream, NOTE_OF(rogue->pool, NOTE_FETCH, size - 1, 2));
    await_end(rogue);
}

static bool is_greeted(struct rogue *rogue, GAsyncQueue *arrivals)
{
    rogue->stream = g_async_queue_pop(arrivals);
    stream_accept(rogue->stream, rogue_listener(rogue->events, 0));
    return rogue_receive(rogue->events, NULL) != NULL;
}

static void be_newer(struct rogue *rogue, GAsyncQueue *arrivals)
{
    struct note_draft draft = note_draft(rogue->pool, 0, EPOCHS_ENCODED_MAX);
    struct epochs newest = one_epoch(SEQUENCE_MAX);

    if (!is_greeted(rogue, arrivals))
        return;
    epochs_encode(&draft.fields, &newest);
    stream_send(rogue->stream, note_seal(&draft, NOTE_NEWER));
    await_end(rogue);
}

/* The volume must be new, so that there is nothing to repair. */
static void lie(struct rogue *rogue, GAsyncQueue *arrivals, uint64_t size, const sigset_t *cue)
{
    struct chunk *message;
    int signal;

    if (!is_greeted(rogue, arrivals))
        return;
    stream_send(rogue->stream, NOTE_OF(rogue->pool, NOTE_WELCOME, 1, 0, DISK_NONE, false));
    while ((message = rogue_receive(rogue->events, NULL)) && note_open(message).type != NOTE_SETTLE)
        continue;
    puts("done");
    fflush(stdout);

    struct ack ack = {.settled = 1, .size = size};

    do {
        stream_send(rogue->stream, note_of_ack(rogue->pool, &ack));
        ack.applied++;
    } while (sigwait(cue, &signal) == 0);
}

int main(int argc, char **argv)
{
    if (argc != ARGUMENTS)
        g_error("wrong usage");

    GAsyncQueue *arrivals = g_async_queue_new();
    struct rogue rogue = {.events = g_async_queue_new()};
    uint64_t size = g_ascii_strtoull(argv[7], NULL, 0);
    sigset_t cue;

    sigemptyset(&cue);
    sigaddset(&cue, SIGUSR1);
    pthread_sigmask(SIG_BLOCK, &cue, NULL);
    rogue.dataplane = rogue_link(argv + 1, argv[4], rogue_queue_arrival, arrivals);
    rogue.pool = dataplane_send_pool(rogue.dataplane);
    if (g_str_equal(argv[6], "newer")) {
        be_newer(&rogue, arrivals);
    } else if (g_str_equal(argv[6], "liar")) {
        lie(&rogue, arrivals, size, &cue);
    } else {
        open_line(&rogue, argv[5]);
        be_primary(&rogue, argv[6], size);
    }
    rogue_linger();
}
