/*
 * A master that misbehaves, for the end-to-end tests. It has a real link, under the key in HOME,
 * and prints one line for each answer of the slave.
 *
 *   rogue_master_main HOME LISTEN PEER_KEY PEER_ADDRESS STORE MISDEED [KEY...]
 *
 * MISDEED is `keys` (offers a file under each KEY), `damage` (a wrong checksum), `truncate` (a
 * table that ends early), `overrun` (content past the file's end) or `corrupt` (content with a
 * wrong checksum). `bomb` and `packed-damage` send the offers compressed: followed by more than the
 * stated length, or with a wrong checksum inside.
 */
#include "controlplane/config/address.h"
#include "controlplane/overwrite/packed.h"
#include "controlplane/peer/peers.h"
#include "crypto/site_key.h"
#include "dataplane/dataplane.h"

#include <event2/thread.h>
#include <stdio.h>
#include <unistd.h>

enum {
    FIRST_KEY = 7,
    BUDGET = 16 << 20,
    DEADLINE_SECONDS = 60,
};

static const char CONTENT[] = "planted";

struct rogue {
    struct dataplane *dataplane;
    struct stream *stream;
    GAsyncQueue *events;
    const char *misdeed;
    char **keys;
    size_t unanswered;
};

static void deliver(void *context, uint64_t tag, const struct stream_event *event)
{
    struct stream_event *copy = g_memdup2(event, sizeof(*event));

    (void)tag;
    copy->reason = event->kind == STREAM_MESSAGE ? NULL : g_strdup(event->reason);
    g_async_queue_push(context, copy);
}

static bool commits(const struct rogue *rogue, const char *misdeed)
{
    return strcmp(rogue->misdeed, misdeed) == 0;
}

static struct chunk *begin_message(const struct rogue *rogue, struct encoder *table)
{
    struct chunk *chunk = chunk_take(dataplane_send_pool(rogue->dataplane), CHUNK_CAPACITY);

    memcpy(chunk->data, CONTENT, sizeof(CONTENT));
    *table = message_table(chunk, CHUNK_CAPACITY, sizeof(CONTENT));
    return chunk;
}

static void send_packed(const struct rogue *rogue, struct chunk *plain)
{
    struct chunk_pool *pool = dataplane_send_pool(rogue->dataplane);
    uint32_t stated = plain->length;

    if (commits(rogue, "bomb")) {
        memset(plain->data + stated, 0, CHUNK_CAPACITY - stated);
        plain->length = CHUNK_CAPACITY;
    }

    struct chunk *slice =
        compression_shrink(pool, plain, CHUNK_PAYLOAD, EFFORT_GOOD, (struct compression_prefix){0});
    struct encoder table = message_table(slice, CHUNK_PAYLOAD, slice->length);
    const uint8_t without_precedents[] = {FORMAT_ZSTD, SERIES_OFFERS, 0};

    encode_raw(&table, without_precedents, sizeof(without_precedents));
    encode_number(&table, stated);
    encode_number(&table, true);
    message_finish(slice, MESSAGE_SLICE, &table);
    stream_send(rogue->stream, slice);
    chunk_unref(plain);
}

static void send_offers(struct rogue *rogue)
{
    struct encoder table;
    struct chunk *chunk = begin_message(rogue, &table);

    for (char **key = rogue->keys; *key; key++) {
        struct offer offer = {
            .number = ++rogue->unanswered,
            .key = *key,
            .pedigree = {.version = {1, {1, 1}}, .solo = true},
            .attributes = {.type = ITEM_FILE, .mode = 0644, .size = sizeof(CONTENT)},
            .content = {chunk->data, sizeof(CONTENT)},
            .has_content = !commits(rogue, "overrun") && !commits(rogue, "corrupt"),
        };

        offer_encode(&table, chunk->data, &offer);
    }
    table.at -= commits(rogue, "truncate");
    message_finish(chunk, MESSAGE_OFFERS, &table);
    chunk->data[0] ^= commits(rogue, "damage") || commits(rogue, "packed-damage");
    if (commits(rogue, "bomb") || commits(rogue, "packed-damage"))
        send_packed(rogue, chunk);
    else
        stream_send(rogue->stream, chunk);
}

static void send_content(struct rogue *rogue, uint64_t number)
{
    struct encoder table;
    struct chunk *chunk = begin_message(rogue, &table);
    uint64_t offset = commits(rogue, "overrun");
    struct store_piece piece = {.end = offset + sizeof(CONTENT), .run_count = 1};

    piece.runs[0] = (struct store_run){offset, sizeof(CONTENT)};
    piece_encode(&table, number, &piece);
    message_finish(chunk, MESSAGE_PIECE, &table);
    chunk->data[0] ^= commits(rogue, "corrupt");
    stream_send(rogue->stream, chunk);
}

/* Returns whether more answers are due. */
static bool read_notes(struct rogue *rogue, const struct chunk *chunk)
{
    struct message message;
    union note_storage storage;
    struct note note;

    if (!message_open(chunk, &message))
        return false;
    while (decoder_has_more(&message.table) && note_decode(&message.table, &note, &storage)) {
        if (note.kind == NOTE_WELCOME)
            send_offers(rogue);
        if (note.kind == NOTE_WANT_CONTENT)
            send_content(rogue, note.number);
        if (note.kind != NOTE_ACKNOWLEDGE)
            continue;
        printf("%" G_GUINT64_FORMAT " %s %s\n", note.number,
               note.outcome == OUTCOME_FAILED ? "failed" : "taken", note.reason);
        if (--rogue->unanswered == 0)
            return false;
    }
    return true;
}

static void misbehave(struct rogue *rogue, const char *store)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    greeting_encode(&out, &(struct greeting){.route = 1, .store = store});
    rogue->stream =
        stream_open(rogue->dataplane, "peer", STREAM_HISTORY, buffer, encoded_length(&out),
                    (struct stream_listener){deliver, rogue->events, 0});
    for (bool more = true; more;) {
        g_autofree struct stream_event *event = g_async_queue_pop(rogue->events);

        more = event->kind == STREAM_MESSAGE && read_notes(rogue, event->message);
        if (event->kind == STREAM_MESSAGE)
            chunk_unref(event->message);
        else
            printf("closed %s\n", event->reason);
        g_free((char *)event->reason);
    }
    stream_close(rogue->stream, "");
}

static void turn_away(void *context, struct stream *stream, const char *peer, const void *greeting,
                      size_t length)
{
    (void)context, (void)peer, (void)greeting, (void)length;
    stream_close(stream, "");
}

static void on_link(void *base, const char *peer, const char *reason)
{
    (void)peer;
    if (!reason)
        event_base_loopbreak(base);
}

int main(int argc, char **argv)
{
    char fault[512] = "wrong usage";
    struct dataplane_options options = {"udp", .send_budget = BUDGET, BUDGET, turn_away};
    struct site_key *key = argc > FIRST_KEY ? site_key_open(argv[1], fault, sizeof(fault)) : NULL;

    alarm(DEADLINE_SECONDS);
    if (!key || !config_listen_address(argv[2], &options.listen, NULL))
        g_error("%s", fault);
    evthread_use_pthreads();

    struct event_base *base = event_base_new();
    struct rogue rogue = {dataplane_new(&options, fault, sizeof(fault)),
                          NULL,
                          g_async_queue_new(),
                          argv[FIRST_KEY - 1],
                          argv + FIRST_KEY,
                          0};
    struct peers *peers =
        peers_new(&(struct peers_options){base, rogue.dataplane, key, options.listen,
                                          .link_changed = on_link, base},
                  NULL);
    g_autoptr(GPtrArray) trusted = g_ptr_array_new();

    g_ptr_array_add(trusted, &(struct peer_config){"peer", argv[3], .address = argv[4]});
    peers_apply(peers, &(struct config){.site = "rogue", .peers = trusted});
    event_base_dispatch(base);
    misbehave(&rogue, argv[5]);
    fflush(stdout);
    /* Answers may still be queued, and their chunks out. */
    _exit(0);
}
