/*
 * A master that misbehaves, for the end-to-end tests. It has a real link, under the key in HOME,
 * and prints one line for each answer of the slave.
 *
 *   rogue_master_main HOME LISTEN PEER_KEY PEER_ADDRESS STORE MISDEED [KEY...]
 *
 * MISDEED is `keys` (offers a file under each KEY), `damage` (a wrong checksum), `truncate` (a
 * table that ends early), `overrun` (content past the file's end) or `corrupt` (content with a
 * wrong checksum). `bomb` and `packed-damage` send the offers compressed: followed by more than the
 * stated length, or with a wrong checksum inside. `patch` sends a sound patch for a small file.
 * For a large one, `patch-past-base` keeps more than the base has, `patch-past-end` goes beyond the
 * file, and `patch-cut` has fewer steps than it says. `invite-cascade` and `invite-verify` send an
 * invitation to keep precedents on a stream of that purpose.
 */
#include "controlplane/overwrite/packed.h"
#include "controlplane/overwrite/patch.h"
#include "tests/tools/rogue.h"

#include <stdio.h>

enum {
    FIRST_KEY = 7,
    PATCHED_SIZE = 2 << 20,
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
    bool patches = g_str_has_prefix(rogue->misdeed, "patch");
    uint64_t size = patches && !commits(rogue, "patch") ? PATCHED_SIZE : sizeof(CONTENT);
    struct encoder table;
    struct chunk *chunk = begin_message(rogue, &table);

    for (char **key = rogue->keys; *key; key++) {
        struct offer offer = {
            .number = ++rogue->unanswered,
            .key = *key,
            .pedigree = {.version = {1, {1, 1}}, .solo = true},
            .attributes = {.type = ITEM_FILE, .mode = 0644, .size = size},
            .content = {chunk->data, sizeof(CONTENT)},
            .has_content = !patches && !commits(rogue, "overrun") && !commits(rogue, "corrupt"),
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

static void send_patch(struct rogue *rogue, const struct note *want)
{
    uint8_t data[sizeof(CONTENT)];
    struct proof_key key = {{1}};
    struct patch_writer writer;
    struct patch_step step = {
        .piece = {.end = sizeof(data), .data = data, .length = sizeof(data), .run_count = 1}};

    memcpy(data, CONTENT, sizeof(data));
    step.piece.runs[0] = (struct store_run){0, sizeof(data)};
    if (commits(rogue, "patch-past-end"))
        step.piece.end = PATCHED_SIZE + 1;
    if (commits(rogue, "patch-past-base"))
        recipe_add(&step.recipe, (struct edit){.kept = sizeof(data), .from = want->base.size - 1});
    else
        recipe_add(&step.recipe, (struct edit){.literal = sizeof(data)});
    step.recipe.proof = proof_of(&key, (struct bytes){data, sizeof(data)});
    printf("base %" G_GUINT64_FORMAT "\n", want->base.size);
    patch_begin(&writer, chunk_take(dataplane_send_pool(rogue->dataplane), CHUNK_CAPACITY));
    patch_add(&writer, &step);
    if (commits(rogue, "patch-cut")) {
        writer.count++;
        writer.end = PATCHED_SIZE;
    }
    stream_send(rogue->stream, patch_finish(&writer, want->number, &key));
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
        if (note.kind == NOTE_WANT_CONTENT && g_str_has_prefix(rogue->misdeed, "patch"))
            send_patch(rogue, &note);
        else if (note.kind == NOTE_WANT_CONTENT)
            send_content(rogue, note.number);
        if (note.kind == NOTE_WANT_AGAIN)
            return false;
        if (note.kind != NOTE_ACKNOWLEDGE)
            continue;
        printf("%" G_GUINT64_FORMAT " %s %s\n", note.number,
               note.outcome == OUTCOME_FAILED ? "failed" : "taken",
               note.error ? store_strerror(note.error) : "");
        if (--rogue->unanswered == 0)
            return false;
    }
    return true;
}

static enum purpose purpose_of(const struct rogue *rogue)
{
    if (commits(rogue, "invite-cascade"))
        return PURPOSE_CASCADE;
    return commits(rogue, "invite-verify") ? PURPOSE_VERIFY : PURPOSE_OFFERS;
}

static void misbehave(struct rogue *rogue, const char *store)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));
    struct greeting greeting = {.route = 1, .store = store, .purpose = purpose_of(rogue)};

    greeting_encode(&out, &greeting);
    rogue->stream = stream_open(rogue->dataplane, ROGUE_PEER, STREAM_HISTORY, buffer,
                                encoded_length(&out), rogue_listener(rogue->events, 0));
    if (greeting.purpose != PURPOSE_OFFERS)
        stream_send(rogue->stream, precedents_signal(dataplane_send_pool(rogue->dataplane), true));
    for (bool more = true; more;) {
        struct chunk *message = rogue_receive(rogue->events, NULL);

        more = message && read_notes(rogue, message);
        chunk_unref(message);
    }
    stream_close(rogue->stream, "");
}

int main(int argc, char **argv)
{
    if (argc <= FIRST_KEY)
        g_error("wrong usage");

    struct rogue rogue = {
        .events = g_async_queue_new(), .misdeed = argv[FIRST_KEY - 1], .keys = argv + FIRST_KEY};

    rogue.dataplane = rogue_link(argv + 1, argv[4], rogue_turn_away, NULL);
    misbehave(&rogue, argv[5]);
    rogue_exit();
}
