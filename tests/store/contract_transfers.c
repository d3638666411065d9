/* Puts whose content comes in pieces, and what is left of those that are interrupted. */
#include "dataplane/checksum.h"
#include "tests/store/contract.h"
#include "tests/store/subject.h"

enum {
    PIECE = 256 * 1024,
    PART = 5 << 20, /* the least that S3 takes */
    SIZE = 4 * PART + 1000,
    INTERRUPTED_AT = 2 * PART + PIECE,
};

/* As the offer of an object that has parts. */
static struct store_op large_put(void)
{
    struct store_op op = op_written("file", SIZE);

    op.attributes.object = (struct object_facts){{{1}, SIZE / PART + 1}, .part_size = PART};
    return op;
}

static void begin(struct store_op *op)
{
    subject_call(subject.calls->stage, op, 1);
    while (op->progress.offset > 0 && subject.calls->resume(subject.store, op))
        continue;
    assert_int_equal(op->error, 0);
}

/* The pieces' memory is used again at once, as it may be where they have no chunk. */
static void write_to(struct store_op *op, struct bytes content, uint64_t end)
{
    static _Alignas(4096) uint8_t data[PIECE];

    for (uint64_t at = op->progress.offset; at < end; at += PIECE) {
        uint32_t length = MIN(PIECE, end - at);
        struct store_piece piece = {at, at + length, data, length, 1, {{at, length}}, NULL};

        memcpy(data, content.data + at, length);
        subject.calls->write(subject.store, op, &piece, 1);
        assert_int_equal(op->error, 0);
        if (piece.end < content.length)
            op->progress =
                (struct checkpoint){piece.end, .sum = checksum(op->progress.sum, data, length)};
    }
}

static void write_and_publish(struct store_op *op, struct bytes content)
{
    write_to(op, content, content.length);
    subject.calls->finish(subject.store, op);
    subject_publish(op, 1);
}

static void conclude(struct store_op *op, struct bytes content)
{
    write_and_publish(op, content);
    assert_landed(op);
    assert_same_bytes(hand_read(op->key), content);
}

static void written_content_is_invisible_until_it_is_committed(void **state)
{
    struct bytes content = random_bytes(SIZE);

    (void)state;
    for (int has_parts = 0; has_parts < 2; has_parts++) {
        hand_write("file", text_bytes("before"));

        struct store_op op = has_parts ? large_put() : op_written("file", PIECE + 1);
        struct bytes written = {content.data, op.attributes.size};

        begin(&op);
        write_to(&op, written, written.length);
        subject.calls->finish(subject.store, &op);
        subject_call(subject.calls->prepare, &op, 1);
        assert_holds("file", "before");
        subject_call(subject.calls->commit, &op, 1);
        subject_call(subject.calls->release, &op, 1);
        assert_landed(&op);
        assert_null(op.kept_as);
        assert_same_bytes(hand_read("file"), written);
    }
}

/* One lies inside a piece, one spans a whole part, and one ends the file. */
static void holes_read_as_zeros(void **state)
{
    enum {
        RUN = 4096,
        FAR = 2 * PART + RUN
    };
    struct bytes data = random_bytes(3UL * RUN);
    uint8_t *expected = subject_keep(g_malloc0(SIZE));
    uint8_t *packed = (uint8_t *)data.data;
    const struct store_piece pieces[] = {
        {0, FAR, packed, 2UL * RUN, 2, {{RUN, RUN}, {5UL * RUN, RUN}}, NULL},
        {FAR, SIZE, packed + 2UL * RUN, RUN, 1, {{FAR, RUN}}, NULL},
    };
    struct store_op op = large_put();

    (void)state;
    memcpy(expected + RUN, packed, RUN);
    memcpy(expected + 5UL * RUN, packed + RUN, RUN);
    memcpy(expected + FAR, packed + 2UL * RUN, RUN);
    op.attributes.sparse = true;
    begin(&op);
    subject.calls->write(subject.store, &op, pieces, G_N_ELEMENTS(pieces));
    subject.calls->finish(subject.store, &op);
    subject_publish(&op, 1);
    assert_landed(&op);
    assert_same_bytes(hand_read("file"), (struct bytes){expected, SIZE});
}

static void a_large_put_loses_nothing_that_overtook_it(void **state)
{
    struct bytes content = random_bytes(SIZE);

    (void)state;
    hand_write("file", text_bytes("judged"));

    struct store_op op = large_put();

    begin(&op);
    hand_write("file", text_bytes("user's"));
    write_and_publish(&op, content);
    assert_not_lost(&op, "user's");
}

static void interrupt(struct store_op op, struct bytes content, bool keeps_partial)
{
    begin(&op);
    assert_true(op.is_resumable);
    write_to(&op, content, INTERRUPTED_AT);
    assert_int_equal(subject.calls->checkpoint(subject.store, &op, &op.progress), 0);
    op.keeps_partial = keeps_partial;
    subject_call(subject.calls->release, &op, 1);
    assert_holds("file", NULL);
}

static void assert_begins_anew(struct store_op op)
{
    begin(&op);
    assert_int_equal(op.progress.offset, 0);
    subject_call(subject.calls->release, &op, 1);
}

static void an_interrupted_put_goes_on_after_a_restart(void **state)
{
    struct bytes content = random_bytes(SIZE);
    struct store_op offered = large_put();

    (void)state;
    interrupt(offered, content, true);
    subject_reopen();
    assert_int_equal(subject.calls->recover(subject.store, NULL, 0), 0);

    struct store_op op = offered;

    begin(&op);
    assert_in_range(op.progress.offset, PART, INTERRUPTED_AT);
    assert_int_equal(op.progress.sum, checksum(0, content.data, op.progress.offset));
    conclude(&op, content);
}

static void a_partial_serves_only_its_own_edition(void **state)
{
    struct store_op first = large_put();
    struct store_op second = large_put();

    (void)state;
    interrupt(first, random_bytes(SIZE), true);

    struct store_op op = second;

    begin(&op);
    assert_int_equal(op.progress.offset, 0);
    conclude(&op, random_bytes(SIZE));
    subject.calls->drop_partials(subject.store, "file", &second.edition, false);
}

static void a_partial_that_is_dropped_or_not_wanted_is_gone(void **state)
{
    struct bytes content = random_bytes(SIZE);
    struct store_op offered = large_put();

    (void)state;
    interrupt(offered, content, false);
    assert_begins_anew(offered);
    interrupt(offered, content, true);
    subject.calls->drop_partials(subject.store, "file", &offered.edition, true);
    assert_begins_anew(offered);
}

int contract_test_transfers(void)
{
    const struct CMUnitTest tests[] = {
        subject_test(written_content_is_invisible_until_it_is_committed),
        subject_test(holes_read_as_zeros),
        subject_test(a_large_put_loses_nothing_that_overtook_it),
        subject_test(an_interrupted_put_goes_on_after_a_restart),
        subject_test(a_partial_serves_only_its_own_edition),
        subject_test(a_partial_that_is_dropped_or_not_wanted_is_gone),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
