/*
 * A slave that acknowledges nothing and asks for the same content again, for the end-to-end tests.
 *
 *   rogue_slave_main HOME LISTEN PEER_KEY FILES WANT...
 *
 * Once FILES files are offered it asks for all of them, and prints the WANT when all have come.
 * Then it goes on with the next. It claims a huge base that is worth a `guess`, or needs `sums`, or
 * it wants them `whole`. It holds an unproven first byte, an "x", so the master reads each twice.
 * `invite` sends an invitation to keep precedents instead, and is printed if that is answered.
 * `unoffered` asks for a number that was not offered. `key:KEY` asks for an offer of that key, and
 * is printed if there is none. `pester` does so without end or reading, and then wants them whole.
 * `deaf` wants them whole, prints "done", and never reads again.
 */
#include "controlplane/overwrite/patch.h"
#include "controlplane/overwrite/precedent.h"
#include "dataplane/checksum.h"
#include "tests/tools/rogue.h"

#include <stdio.h>

enum {
    FIRST_WANT = 5,
    FILES_MAX = 8,
    LANES = 2, /* a task opens a stream for each */
    PESTERINGS = 10000,
};

static const uint64_t BASE_SIZE = UINT64_C(1) << 40;

struct file {
    struct stream *stream;
    uint64_t number;
    uint64_t size;
};

struct rogue {
    struct dataplane *dataplane;
    GAsyncQueue *arrivals; /* of streams */
    GAsyncQueue *events;
    struct stream *streams[LANES];
    struct file files[FILES_MAX];
    size_t file_count;
    size_t awaited; /* offers at first, and then files */
    char **wants;
};

static bool wants(const struct rogue *rogue, const char *want)
{
    return strcmp(*rogue->wants, want) == 0;
}

static struct chunk *message_of(const struct rogue *rogue, const struct note *note)
{
    struct chunk *chunk = chunk_take(dataplane_send_pool(rogue->dataplane), CHUNK_SMALL);
    struct encoder table = message_table(chunk, CHUNK_SMALL, 0);

    note_encode(&table, note);
    message_finish(chunk, MESSAGE_NOTES, &table);
    return chunk;
}

static void send_note(const struct rogue *rogue, struct stream *stream, const struct note *note)
{
    stream_send(stream, message_of(rogue, note));
}

static void pester(const struct rogue *rogue, struct stream *stream)
{
    g_autofree char *key = g_strnfill(KEY_MAX, 'k');

    for (unsigned i = 0; i < PESTERINGS; i++)
        rogue_pour(stream, message_of(rogue, &(struct note){NOTE_WANT_OFFER, .key = key}));
}

/* NULL unless the present want is for one. */
static const char *wanted_key(const struct rogue *rogue)
{
    return g_str_has_prefix(*rogue->wants, "key:") ? *rogue->wants + strlen("key:") : NULL;
}

static void ask(struct rogue *rogue, enum note_kind kind)
{
    bool has_base = wants(rogue, "guess") || wants(rogue, "sums");
    struct note want = {kind, .held = {1, checksum(0, "x", 1), .is_unproven = true},
                        .base = {has_base ? BASE_SIZE : 0, !wants(rogue, "guess")}};

    rogue->awaited = rogue->file_count;
    for (const struct file *file = rogue->files; file < rogue->files + rogue->file_count; file++) {
        want.number = wants(rogue, "unoffered") ? UINT32_MAX : file->number;
        if (wants(rogue, "pester"))
            pester(rogue, file->stream);
        if (wanted_key(rogue))
            send_note(rogue, file->stream,
                      &(struct note){NOTE_WANT_OFFER, .key = wanted_key(rogue)});
        else if (wants(rogue, "invite"))
            stream_send(file->stream,
                        precedents_signal(dataplane_send_pool(rogue->dataplane), true));
        else
            send_note(rogue, file->stream, &want);
    }
}

static void count_answer(struct rogue *rogue)
{
    if (--rogue->awaited > 0)
        return;
    puts(*rogue->wants++);
    if (*rogue->wants)
        ask(rogue, NOTE_WANT_AGAIN);
}

static void read_offers(struct rogue *rogue, struct stream *stream, struct message *message)
{
    struct offer offer;

    while (decoder_has_more(&message->table) && offer_decode(message, &offer)) {
        if (offer.attributes.type != ITEM_FILE)
            continue;
        g_assert(rogue->file_count < FILES_MAX);
        rogue->files[rogue->file_count++] =
            (struct file){stream, offer.number, offer.attributes.size};
        if (--rogue->awaited > 0)
            continue;
        ask(rogue, NOTE_WANT_CONTENT);
        if (wants(rogue, "deaf"))
            rogue_linger();
    }
}

/* The base turns out to have no blocks. */
static void read_notes(struct rogue *rogue, struct stream *stream, struct decoder *table)
{
    union note_storage storage;
    struct note note;

    while (decoder_has_more(table) && note_decode(table, &note, &storage)) {
        if (note.kind == NOTE_NO_OFFER && *rogue->wants && wanted_key(rogue))
            count_answer(rogue);
        if (note.kind == NOTE_WANT_SUMS)
            send_note(rogue, stream,
                      &(struct note){NOTE_SUMS, note.number,
                                     .sums = {note.request.round, .words = storage.sums}});
    }
}

static void note_content(struct rogue *rogue, uint64_t number, uint64_t end)
{
    for (size_t i = 0; i < rogue->file_count; i++) {
        if (rogue->files[i].number == number && rogue->files[i].size == end)
            count_answer(rogue);
    }
}

static void read_message(struct rogue *rogue, struct stream *stream, const struct chunk *chunk)
{
    struct message message;
    struct store_piece piece;
    struct patch patch;
    uint64_t number;
    bool keep;

    if (precedents_read_signal(chunk, &keep))
        count_answer(rogue);
    else if (!message_open(chunk, &message))
        g_error("a message was malformed");
    else if (message.kind == MESSAGE_OFFERS)
        read_offers(rogue, stream, &message);
    else if (message.kind == MESSAGE_NOTES)
        read_notes(rogue, stream, &message.table);
    else if (message.kind == MESSAGE_PATCH && patch_open(&message, &patch))
        note_content(rogue, patch.number, patch.end);
    else if (message.kind == MESSAGE_PIECE && piece_decode(&message, &number, &piece))
        note_content(rogue, number, piece.end);
}

static void misbehave(struct rogue *rogue)
{
    struct note welcome = {NOTE_WELCOME, .positions = &(struct positions){0}, .origin = {1, 1}};
    struct chunk *chunk;
    uint64_t lane;

    for (lane = 0; lane < LANES; lane++) {
        rogue->streams[lane] = g_async_queue_pop(rogue->arrivals);
        stream_accept(rogue->streams[lane], rogue_listener(rogue->events, lane));
        send_note(rogue, rogue->streams[lane], &welcome);
    }
    while (*rogue->wants && (chunk = rogue_receive(rogue->events, &lane))) {
        read_message(rogue, rogue->streams[lane], chunk);
        stream_consumed(rogue->streams[lane], chunk_cost(chunk->length));
        chunk_unref(chunk);
    }
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_WANT)
        g_error("wrong usage");

    struct rogue rogue = {.arrivals = g_async_queue_new(),
                          .events = g_async_queue_new(),
                          .awaited = g_ascii_strtoull(argv[FIRST_WANT - 1], NULL, 0),
                          .wants = argv + FIRST_WANT};

    rogue.dataplane = rogue_link(argv + 1, NULL, rogue_queue_arrival, rogue.arrivals);
    misbehave(&rogue);
    rogue_exit();
}
