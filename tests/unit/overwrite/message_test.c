#include "controlplane/overwrite/message.h"
#include "dataplane/checksum.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    PAYLOAD = 100
};

static int make_pool(void **state)
{
    *state = chunk_pool_new();
    return 0;
}

static int free_pool(void **state)
{
    chunk_pool_free(*state);
    return 0;
}

/* Every number takes as many bytes as it can. */
static struct offer widest_offer(const uint8_t *payload)
{
    return (struct offer){
        .number = UINT64_MAX,
        .key = "a/\xff\n",
        .pedigree = {{UINT64_MAX, {1, 2}}, {3, {4, 5}}, false},
        .attributes = {ITEM_FILE, 07777, UINT32_MAX, UINT32_MAX, {-5, 999999999}, 60, false},
        .link = {UINT64_MAX, 9},
        .move = {"old", {{9, {7, 8}}, {6, {7, 8}}, true}, false, true},
        .xattrs = {payload + 10, 30},
        .content = {payload + 40, 60},
        .has_content = true,
    };
}

static struct chunk *offer_message(struct chunk_pool *pool)
{
    struct chunk *chunk = chunk_take(pool, CHUNK_SMALL);
    struct encoder table = message_table(chunk, CHUNK_SMALL, PAYLOAD);
    struct offer offer = widest_offer(chunk->data);

    memset(chunk->data, 'x', PAYLOAD);
    offer_encode(&table, chunk->data, &offer);
    assert_in_range(encoded_length(&table), 1, OFFER_ENCODED_MAX - 2 * CODEC_NUMBER_MAX);
    message_finish(chunk, MESSAGE_OFFERS, &table);
    return chunk;
}

static void an_offer_comes_back_as_it_went(void **state)
{
    struct chunk *chunk = offer_message(*state);
    struct offer sent = widest_offer(chunk->data);
    struct message message;
    struct offer got;

    assert_true(message_open(chunk, &message) && message_is_intact(chunk));
    assert_true(offer_decode(&message, &got));
    assert_false(decoder_has_more(&message.table));
    assert_int_equal(got.number, sent.number);
    assert_string_equal(got.key, sent.key);
    assert_int_equal(version_compare(&got.pedigree.version, &sent.pedigree.version), 0);
    assert_int_equal(version_compare(&got.pedigree.parent, &sent.pedigree.parent), 0);
    assert_int_equal(got.attributes.modified.tv_sec, -5);
    assert_string_equal(got.move.from, "old");
    assert_true(got.move.is_copy && !got.move.intact);
    assert_int_equal(got.attributes.owner, UINT32_MAX);
    assert_memory_equal(&got.link, &sent.link, sizeof(got.link));
    assert_memory_equal(&got.xattrs, &sent.xattrs, sizeof(got.xattrs));
    assert_memory_equal(&got.content, &sent.content, sizeof(got.content));
    chunk_unref(chunk);
}

static void every_flipped_bit_is_noticed(void **state)
{
    struct chunk *chunk = offer_message(*state);

    for (size_t bit = 0; bit < (size_t)chunk->length * 8; bit++) {
        chunk->data[bit / 8] ^= 1U << bit % 8;
        assert_false(message_is_intact(chunk));
        chunk->data[bit / 8] ^= 1U << bit % 8;
    }
    chunk_unref(chunk);
}

static void assert_within(struct bytes span, struct bytes payload)
{
    assert_true(span.length == 0 || (span.data >= payload.data &&
                                     span.data + span.length <= payload.data + payload.length));
}

static void no_mutation_makes_an_offer_point_outside_its_message(void **state)
{
    g_autoptr(GRand) chance = g_rand_new_with_seed(1);
    size_t accepted = 0;

    for (int round = 0; round < 50000; round++) {
        struct chunk *chunk = offer_message(*state);
        struct message message;
        struct offer offer;

        for (int i = 0; i < 3; i++)
            chunk->data[g_rand_int_range(chance, PAYLOAD, (int)chunk->length)] = g_rand_int(chance);
        if (message_open(chunk, &message) && offer_decode(&message, &offer)) {
            assert_within(offer.xattrs, message.payload);
            assert_within(offer.content, message.payload);
            accepted++;
        }
        chunk_unref(chunk);
    }
    assert_in_range(accepted, 1000, 49000);
}

static bool piece_passes(struct chunk_pool *pool, struct store_piece piece)
{
    struct chunk *chunk = chunk_take(pool, CHUNK_SMALL);
    struct encoder table = message_table(chunk, CHUNK_SMALL, PAYLOAD);
    struct message message;
    uint64_t number;

    memset(chunk->data, 0, PAYLOAD);
    piece_encode(&table, 1, &piece);
    message_finish(chunk, MESSAGE_PIECE, &table);

    bool passes = message_open(chunk, &message) && piece_decode(&message, &number, &piece);

    chunk_unref(chunk);
    return passes;
}

static void runs_must_be_in_order_inside_their_span_and_fill_the_payload(void **state)
{
    struct store_piece sound = {1000, 5000, .run_count = 2, .runs = {{1000, 40}, {4000, 60}}};
    struct store_run wrong[] = {{1039, 60}, {4941, 60}, {4000, 61}, {4000, 59}, {0, 60}};

    assert_true(piece_passes(*state, sound));
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++) {
        sound.runs[1] = wrong[i];
        assert_false(piece_passes(*state, sound));
    }
}

static void a_checkpoints_sum_is_the_checksum_with_holes_as_zeros(void **state)
{
    static uint8_t file[5000];
    struct store_piece piece = {900, 5000, .run_count = 2, .runs = {{1000, 40}, {4000, 60}}};
    struct chunk *chunk = chunk_take(*state, CHUNK_SMALL);
    struct encoder table = message_table(chunk, CHUNK_SMALL, PAYLOAD);
    struct message message;
    uint64_t number;

    memset(file, 'f', piece.offset);
    for (size_t i = 0; i < PAYLOAD; i++)
        chunk->data[i] = file[i < 40 ? 1000 + i : 4000 + i - 40] = (uint8_t)(i + 1);
    piece_encode(&table, 1, &piece);
    assert_int_equal(message_finish(chunk, MESSAGE_PIECE, &table),
                     checksum(0, chunk->data, PAYLOAD));
    assert_true(message_open(chunk, &message) && piece_decode(&message, &number, &piece));

    uint64_t sum = checksum(0, file, piece.offset);

    assert_true(piece_is_intact(chunk, &piece, &sum));
    assert_int_equal(sum, checksum(0, file, sizeof(file)));
    for (size_t at = 0; at < chunk->length; at++) {
        chunk->data[at] ^= 1;
        assert_false(piece_is_intact(chunk, &piece, &sum));
        chunk->data[at] ^= 1;
    }
    chunk_unref(chunk);
}

static void the_largest_notes_fit_and_an_unknown_error_is_refused(void **state)
{
    struct lineage lineage = {.count = LINEAGE_MAX};
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));
    union note_storage storage;
    struct note note;

    (void)state;
    note_encode(&out, &(struct note){NOTE_LINEAGE, UINT64_MAX, .lineage = &lineage});
    note_encode(&out, &(struct note){NOTE_ACKNOWLEDGE, 1, .outcome = OUTCOME_FAILED, -STORE_EFULL});
    note_encode(&out,
                &(struct note){NOTE_ACKNOWLEDGE, 2, .outcome = OUTCOME_FAILED, -STORE_ERRORS});

    struct decoder in = decoder_over(buffer, encoded_length(&out));

    assert_true(note_decode(&in, &note, &storage));
    assert_int_equal(note.lineage->count, LINEAGE_MAX);
    assert_true(note_decode(&in, &note, &storage));
    assert_int_equal(note.error, -STORE_EFULL);
    assert_false(note_decode(&in, &note, &storage));
}

static void the_most_sums_fit_in_a_note_and_one_more_is_refused(void **state)
{
    uint8_t words[sizeof(union note_storage) + 8] = {[SUMS_MAX * 8 - 1] = 7};
    uint8_t buffer[NOTE_ENCODED_MAX];

    (void)state;
    for (uint64_t count = SUMS_MAX; count <= SUMS_MAX + 1; count++) {
        struct encoder out = encoder_over(buffer, sizeof(buffer));
        struct note note = {NOTE_SUMS, UINT64_MAX, .sums = {UINT64_MAX, 1, count, words}};
        union note_storage storage;

        note_encode(&out, &note);

        struct decoder in = decoder_over(buffer, encoded_length(&out));

        assert_int_equal(note_decode(&in, &note, &storage), count == SUMS_MAX);
        assert_memory_equal(note.sums.words, words, note.sums.count * 8);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_offer_comes_back_as_it_went),
        cmocka_unit_test(every_flipped_bit_is_noticed),
        cmocka_unit_test(no_mutation_makes_an_offer_point_outside_its_message),
        cmocka_unit_test(runs_must_be_in_order_inside_their_span_and_fill_the_payload),
        cmocka_unit_test(a_checkpoints_sum_is_the_checksum_with_holes_as_zeros),
        cmocka_unit_test(the_most_sums_fit_in_a_note_and_one_more_is_refused),
        cmocka_unit_test(the_largest_notes_fit_and_an_unknown_error_is_refused),
    };

    return cmocka_run_group_tests(tests, make_pool, free_pool);
}
