/* The messages of the overwrite protocol, with patches and compressed slices. */
#include "controlplane/overwrite/packed.h"
#include "controlplane/overwrite/patch.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/samples.h"

enum {
    BASE_SIZE = 1 << 20
};

static bool open_message(struct bytes input, struct message *message)
{
    struct chunk chunk = {(uint8_t *)input.data, input.length};

    if (!message_open(&chunk, message))
        return false;
    message_is_intact(&chunk);
    return true;
}

/* A message in `out`, which is empty. */
static struct encoder begin_message(struct encoder *out, struct bytes payload)
{
    encode_raw(out, payload.data, payload.length);
    return encoder_over(out->at, out->end - out->at);
}

static void end_message(struct encoder *out, enum message_kind kind, struct encoder *table)
{
    struct chunk chunk = {out->start};

    message_finish(&chunk, kind, table);
    g_assert_true(message_is_intact(&chunk));
    out->at = table->at;
}

static bool read_offers(struct bytes input, struct encoder *again)
{
    struct message message;

    if (!open_message(input, &message))
        return false;

    struct encoder table = begin_message(again, message.payload);

    while (decoder_has_more(&message.table)) {
        struct offer offer = {0};

        if (!offer_decode(&message, &offer))
            return false;
        g_free(g_memdup2(offer.xattrs.data, offer.xattrs.length));
        g_free(g_memdup2(offer.content.data, offer.content.length));
        g_assert(offer_weight(&offer) < OFFER_WINDOW);
        offer_encode(&table, message.payload.data, &offer);
    }
    end_message(again, MESSAGE_OFFERS, &table);
    return true;
}

static void sow_offers(struct encoder *out)
{
    struct bytes payload = fuzz_bytes_of("hello, xattrs");
    struct encoder table = begin_message(out, payload);
    struct offer file = {1,
                         "a/b",
                         SAMPLE_PEDIGREE,
                         SAMPLE_ATTRIBUTES,
                         {4, 5},
                         {"a/old", SAMPLE_PEDIGREE, true},
                         {payload.data + 7, 6},
                         {payload.data, 5},
                         .has_content = true,
                         .has_sum = true,
                         .dropped = 1};

    offer_encode(&table, payload.data, &file);
    offer_encode(&table, payload.data,
                 &(struct offer){2, "gone", SAMPLE_PEDIGREE, .has_content = true});
    end_message(out, MESSAGE_OFFERS, &table);
    fuzz_seed_encoded(out);
}

static bool read_piece(struct bytes input, struct encoder *again)
{
    struct message message;
    struct store_piece piece;
    uint64_t number, sum = 0;

    if (!open_message(input, &message) || !piece_decode(&message, &number, &piece))
        return false;

    struct encoder table = begin_message(again, message.payload);

    piece_encode(&table, number, &piece);
    end_message(again, MESSAGE_PIECE, &table);
    g_assert_true(
        piece_is_intact(&(struct chunk){again->start, encoded_length(again)}, &piece, &sum));
    return true;
}

static void sow_piece(struct encoder *out)
{
    struct encoder table = begin_message(out, fuzz_bytes_of("abcde"));

    piece_encode(&table, 3,
                 &(struct store_piece){10, 900, .run_count = 2, .runs = {{10, 2}, {500, 3}}});
    end_message(out, MESSAGE_PIECE, &table);
    fuzz_seed_encoded(out);
}

static bool read_notes(struct bytes input, struct encoder *again)
{
    for (struct decoder in = fuzz_decoder(input); decoder_has_more(&in);) {
        struct note note = {0};
        union note_storage storage;
        size_t before = encoded_length(again);

        if (!note_decode(&in, &note, &storage))
            return false;
        note_encode(again, &note);
        g_assert(encoded_length(again) - before <= NOTE_ENCODED_MAX);
    }
    return true;
}

static void sow_notes(struct encoder *out)
{
    const struct note notes[] = {
        {NOTE_WELCOME, 1, .positions = &(struct positions){1, {{{1, 2}, 3}}}},
        {NOTE_QUERY, 2},
        {NOTE_WANT_DIGEST, 2, .wanted = {{{1, 2}}, true}},
        {NOTE_WANT_CONTENT, 2, .held = {100, 7}, .base = {200, true, true, 50}},
        {NOTE_ACKNOWLEDGE, 2, .outcome = OUTCOME_FAILED, .error = -ENOSPC},
        {NOTE_REPORT, 0, .report = &(struct replica_report){1, {2}}},
        {NOTE_WANT_OFFER, .key = "a/b"},
        {NOTE_SUMS, 2, .sums = {1, 0, 1, (const uint8_t *)"12345678"}},
        {NOTE_LINEAGE, 2, .lineage = &SAMPLE_LINEAGE},
        {NOTE_DIGEST, 2, .digest = &(struct digest){{1}, 2}},
        {NOTE_WITHDRAW, 2, .is_outdated = true},
        {NOTE_WANT_SUMS, 2, .request = {1, 2, 3}},
        {NOTE_CURSOR, 9, .origin = {1, 2}},
        {NOTE_TITLE, .title = {1, 2, {"a", "m"}, true}},
    };

    for (size_t i = 0; i < G_N_ELEMENTS(notes); i++) {
        note_encode(out, &notes[i]);
        fuzz_seed_encoded(out);
    }
}

static bool read_base(void *context, uint64_t offset, uint8_t *data, size_t length)
{
    (void)context;
    g_assert(offset <= BASE_SIZE && length <= BASE_SIZE - offset);
    memset(data, 'b', length);
    return true;
}

static bool follow_step(struct patch *patch)
{
    static struct patch_step step;
    const uint8_t *literals;

    if (!patch_next(patch, BASE_SIZE, &step, &literals))
        return false;

    g_autofree uint8_t *block = g_malloc(step.piece.length + 1);

    return recipe_follow(&step.recipe, literals, read_base, NULL, block + 1);
}

static bool read_patch(struct bytes input, struct encoder *again)
{
    struct message message;
    struct patch patch;
    bool is_sound = open_message(input, &message) && patch_open(&message, &patch);

    (void)again;
    while (is_sound && patch.steps > 0)
        is_sound = follow_step(&patch);
    return is_sound;
}

static void sow_patch(struct encoder *out)
{
    static struct patch_step step;
    struct patch_writer writer;

    patch_begin(&writer, chunk_take(fuzz_pool, CHUNK_CAPACITY));
    recipe_add(&step.recipe, (struct edit){3, 100, 0});
    recipe_add(&step.recipe, (struct edit){2, 95, 102});
    for (uint64_t at = 0; at < 600; at += 300) {
        step.piece = (struct store_piece){at, at + 300, out->start, 200, 1, {{at, 200}}};
        patch_add(&writer, &step);
    }
    fuzz_seed_chunk(patch_finish(&writer, 4, &(struct proof_key){0}));
}

/* One that is not the last is repeated until it is refused. */
static bool read_slice(struct bytes input, struct encoder *again)
{
    struct chunk *slice = fuzz_chunk(input);
    struct packed packed = {0};
    bool keep;

    (void)again;
    if (slice->length >= sizeof(uint64_t))
        fuzz_mend_checksum(slice->data + slice->length - sizeof(uint64_t), slice->data,
                           slice->length - sizeof(uint64_t));
    precedents_read_signal(slice, &keep);
    while (packed_is_slice(slice) && !packed.is_whole && packed_add(&packed, slice))
        chunk_ref(slice);

    struct chunk *plain =
        packed.is_whole ? packed_open(&packed, fuzz_pool, &(struct precedents){0}) : NULL;
    bool is_accepted = plain != NULL;

    chunk_unref(plain);
    chunk_unref(slice);
    packed_clear(&packed);
    return is_accepted;
}

static void sow_slice(struct encoder *out)
{
    for (unsigned i = 0; i < 200; i++)
        encode_string(out, i % 3 ? "some text" : "other words");

    struct chunk *plain = fuzz_chunk((struct bytes){out->start, encoded_length(out)});

    for (enum compression_effort effort = EFFORT_FAST; effort < EFFORTS; effort++) {
        struct packed packed = {0};

        packed_make(&packed, fuzz_pool, plain, effort, &(struct precedents){0});
        fuzz_seed_chunk(chunk_ref(packed.slices[0]));
        packed_clear(&packed);
    }
    chunk_unref(plain);
}

const struct fuzz_parser fuzz_parsers[] = {
    {"offers", read_offers, sow_offers}, {"piece", read_piece, sow_piece},
    {"notes", read_notes, sow_notes},    {"patch", read_patch, sow_patch},
    {"slice", read_slice, sow_slice},    {0},
};
