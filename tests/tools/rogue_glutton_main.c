/*
 * A peer that takes all it can get, for the end-to-end tests. It prints a line for each answer,
 * and then keeps its streams open.
 *
 *   rogue_glutton_main HOME LISTEN PEER_KEY PEER_ADDRESS STORE MISDEED [ARGUMENT...]
 *
 *   deaf                   offers without end, and reads no answer
 *   hoard STREAMS          fills each with heavy offers, and never completes them
 *   dawdle FILES SIZE      offers them, and sends no content
 *   stamp STAMP...         offers an empty file with each, under that name
 *   offers|verify|cascade|check|pour STREAMS   opens so many of that kind
 *   look|move KEY...       asks that of each key, in a verify
 */
#include "controlplane/probe/terms.h"
#include "controlplane/verify/sheet.h"
#include "tests/tools/rogue.h"

#include <stdio.h>

enum {
    FIRST_ARGUMENT = 7,
    DEAF_MESSAGES = 8000,
    OFFERS_IN_A_MESSAGE = 2000,
    HEAVY_OFFERS = OFFER_WINDOW / XATTRS_MAX,
};

static const struct offer FILE_OFFER = {.pedigree = {.version = {2, {1, 1}}, .solo = true},
                                        .attributes = {.type = ITEM_FILE, .mode = 0644}};

struct rogue {
    struct dataplane *dataplane;
    const char *store;
    char **arguments;
    uint64_t last_number;
    /* Of the latest stream. */
    struct stream *stream;
    GAsyncQueue *events;
};

static uint64_t number_in(const char *text)
{
    return g_ascii_strtoull(text, NULL, 0);
}

static struct chunk *take_chunk(const struct rogue *rogue)
{
    return chunk_take(dataplane_send_pool(rogue->dataplane), CHUNK_CAPACITY);
}

/* `service` counts only with PURPOSE_PROBE. */
static void open_stream(struct rogue *rogue, enum purpose purpose, enum service service)
{
    uint8_t buffer[STREAM_GREETING_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    if (purpose == PURPOSE_PROBE)
        terms_encode(&out, (struct terms){.service = service});
    else
        greeting_encode(&out, &(struct greeting){1, .store = rogue->store, .purpose = purpose});
    rogue->events = g_async_queue_new();
    rogue->stream = stream_open(rogue->dataplane, ROGUE_PEER, STREAM_HISTORY, buffer,
                                encoded_length(&out), rogue_listener(rogue->events, 0));
}

static struct chunk *receive(const struct rogue *rogue)
{
    struct chunk *chunk = rogue_receive(rogue->events, NULL);

    if (chunk)
        stream_consumed(rogue->stream, chunk_cost(chunk->length));
    return chunk;
}

static bool is_answered(const struct rogue *rogue)
{
    struct chunk *chunk = receive(rogue);

    chunk_unref(chunk);
    return chunk != NULL;
}

static bool is_welcomed(struct rogue *rogue, enum purpose purpose)
{
    open_stream(rogue, purpose, 0);
    return is_answered(rogue);
}

/* Each gets a number, which is its key too unless it has one. Their xattrs are the same bytes. */
static struct chunk *offers_like(struct rogue *rogue, struct offer offer, size_t count)
{
    struct chunk *chunk = take_chunk(rogue);
    struct encoder table = message_table(chunk, CHUNK_CAPACITY, offer.xattrs.length);
    char name[32];

    memset(chunk->data, 0, offer.xattrs.length);
    offer.xattrs.data = chunk->data;
    offer.key = offer.key ? offer.key : name;
    for (size_t i = 0; i < count; i++) {
        offer.number = ++rogue->last_number;
        snprintf(name, sizeof(name), "%" G_GUINT64_FORMAT, offer.number);
        offer_encode(&table, chunk->data, &offer);
    }
    message_finish(chunk, MESSAGE_OFFERS, &table);
    return chunk;
}

static void print_answers(const struct rogue *rogue, size_t count)
{
    struct chunk *chunk;
    struct message message;
    union note_storage storage;
    struct note note;

    while (count > 0 && (chunk = receive(rogue)) && message_open(chunk, &message)) {
        while (decoder_has_more(&message.table) && note_decode(&message.table, &note, &storage)) {
            if (note.kind == NOTE_REPORT)
                continue;
            count--;
            if (note.kind != NOTE_ACKNOWLEDGE)
                puts("pending");
            else
                puts(note.outcome == OUTCOME_FAILED ? store_strerror(note.error) : "taken");
        }
        chunk_unref(chunk);
    }
}

static void be_deaf(struct rogue *rogue)
{
    struct offer offer = FILE_OFFER;
    bool is_open = is_welcomed(rogue, PURPOSE_OFFERS);

    offer.key = "/";
    /* Long numbers make long answers. */
    rogue->last_number = UINT64_C(1) << 63;
    for (unsigned i = 0; is_open && i < DEAF_MESSAGES; i++)
        is_open = rogue_pour(rogue->stream, offers_like(rogue, offer, OFFERS_IN_A_MESSAGE));
    while (!is_open && rogue_receive(rogue->events, NULL))
        continue;
}

static void hoard(struct rogue *rogue)
{
    struct offer offer = FILE_OFFER;

    /* The slave has to ask for the lineage. */
    offer.pedigree = (struct pedigree){offer.pedigree.version, .parent = {1, {2, 2}}};
    offer.xattrs.length = XATTRS_MAX;
    for (uint64_t i = number_in(rogue->arguments[0]); i > 0; i--) {
        if (!is_welcomed(rogue, PURPOSE_OFFERS))
            continue;
        stream_send(rogue->stream, offers_like(rogue, offer, HEAVY_OFFERS));
        print_answers(rogue, HEAVY_OFFERS);
    }
}

static void dawdle(struct rogue *rogue)
{
    struct offer offer = FILE_OFFER;
    size_t count = number_in(rogue->arguments[0]);

    offer.attributes.size = number_in(rogue->arguments[1]);
    if (!is_welcomed(rogue, PURPOSE_OFFERS))
        return;
    stream_send(rogue->stream, offers_like(rogue, offer, count));
    print_answers(rogue, count);
}

static void offer_stamps(struct rogue *rogue)
{
    struct offer offer = FILE_OFFER;

    for (char **stamp = rogue->arguments; *stamp && is_welcomed(rogue, PURPOSE_OFFERS); stamp++) {
        offer.key = *stamp;
        offer.pedigree.version.stamp = number_in(*stamp);
        stream_send(rogue->stream, offers_like(rogue, offer, 1));
        print_answers(rogue, 1);
    }
}

static struct chunk *cascade_request(struct rogue *rogue)
{
    struct chunk *chunk = take_chunk(rogue);
    struct encoder table = message_table(chunk, CHUNK_CAPACITY, 0);

    encode_word(&table, ++rogue->last_number);
    message_finish(chunk, MESSAGE_SIDELINE, &table);
    return chunk;
}

static void crowd(struct rogue *rogue, enum purpose purpose, enum service service)
{
    for (uint64_t i = number_in(rogue->arguments[0]); i > 0; i--) {
        open_stream(rogue, purpose, service);
        if (purpose == PURPOSE_CASCADE)
            stream_send(rogue->stream, cascade_request(rogue));
        if (purpose == PURPOSE_PROBE)
            stream_send(rogue->stream, blank_message(rogue->dataplane, 1));
        if (is_answered(rogue))
            puts("admitted");
    }
}

/* NULL if the stream ends first. */
static struct sheet *await_answer(const struct rogue *rogue)
{
    struct chunk *chunk;
    struct message message;

    while ((chunk = receive(rogue)) && message_open(chunk, &message)) {
        struct decoder in = decoder_over(message.payload.data, message.payload.length);
        struct sheet *sheet = sheet_decode(&in, false);

        chunk_unref(chunk);
        if (sheet->kind == SHEET_PORTRAITS || sheet->kind == SHEET_OUTCOMES)
            return sheet;
        sheet_free(sheet);
    }
    return NULL;
}

static void ask_about(struct rogue *rogue, enum sheet_kind kind, const char *key)
{
    struct sheet *sheet = sheet_new(kind, 1, 0);
    struct chunk *chunk = take_chunk(rogue);

    sheet_add(sheet, key, (struct item){.type = *key ? ITEM_FILE : ITEM_DIRECTORY}, 0);

    struct encoder table = message_table(chunk, CHUNK_CAPACITY, sheet_encode(sheet, chunk->data));

    message_finish(chunk, MESSAGE_SIDELINE, &table);
    stream_send(rogue->stream, chunk);
    sheet_free(sheet);
    sheet = await_answer(rogue);
    if (sheet && sheet->portraits)
        puts(sheet->portraits->item.type == ITEM_ABSENT ? "absent" : "seen");
    else if (sheet)
        puts(sheet->keys->error ? "failed" : "obeyed");
    sheet_free(sheet);
    stream_close(rogue->stream, "");
}

static void pry(struct rogue *rogue, enum sheet_kind kind)
{
    for (char **key = rogue->arguments; *key && is_welcomed(rogue, PURPOSE_VERIFY); key++)
        ask_about(rogue, kind, *key);
}

static void misbehave(struct rogue *rogue, const char *misdeed)
{
    if (g_str_equal(misdeed, "deaf"))
        be_deaf(rogue);
    else if (g_str_equal(misdeed, "hoard"))
        hoard(rogue);
    else if (g_str_equal(misdeed, "dawdle"))
        dawdle(rogue);
    else if (g_str_equal(misdeed, "stamp"))
        offer_stamps(rogue);
    else if (g_str_equal(misdeed, "look") || g_str_equal(misdeed, "move"))
        pry(rogue, g_str_equal(misdeed, "look") ? SHEET_LOOK : SHEET_MOVE);
    else if (g_str_equal(misdeed, "check") || g_str_equal(misdeed, "pour"))
        crowd(rogue, PURPOSE_PROBE, g_str_equal(misdeed, "check") ? SERVICE_CHECK : SERVICE_POUR);
    else if (g_str_equal(misdeed, "cascade"))
        crowd(rogue, PURPOSE_CASCADE, 0);
    else
        crowd(rogue, g_str_equal(misdeed, "verify") ? PURPOSE_VERIFY : PURPOSE_OFFERS, 0);
}

int main(int argc, char **argv)
{
    if (argc < FIRST_ARGUMENT)
        g_error("wrong usage");

    struct rogue rogue = {.store = argv[5], .arguments = argv + FIRST_ARGUMENT};

    rogue.dataplane = rogue_link(argv + 1, argv[4], rogue_turn_away, NULL);
    misbehave(&rogue, argv[FIRST_ARGUMENT - 1]);
    rogue_linger();
}
