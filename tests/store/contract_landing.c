/* Changes to keys, what they displace, and what is known of them after a crash. */
#include "controlplane/store/xattrs.h"
#include "tests/store/contract.h"
#include "tests/store/subject.h"

static struct bytes colour(const char *value)
{
    GByteArray *packed = g_byte_array_new();
    struct bytes bytes;

    assert_int_equal(xattrs_pack(&(struct xattr){"user.colour", text_bytes(value)}, 1, packed), 0);
    bytes.length = packed->len;
    bytes.data = subject_keep(g_byte_array_free(packed, FALSE));
    return bytes;
}

static void assert_colour(const char *key, const char *expected)
{
    struct store_description description = subject_describe(key, subject_item(key));
    struct bytes value;

    assert_int_equal(description.error, 0);
    assert_true(xattrs_find(description.xattrs, "user.colour", &value));
    assert_same_bytes(value, text_bytes(expected));
}

static void puts_are_invisible_until_they_are_committed(void **state)
{
    (void)state;
    hand_write("old", text_bytes("before"));

    struct store_op ops[] = {op_put("new/a b+%", "made"), op_put("old", "after"),
                             op_put("empty", "")};

    ops[0].xattrs = colour("red");
    subject_call(subject.calls->stage, ops, G_N_ELEMENTS(ops));
    subject_call(subject.calls->prepare, ops, G_N_ELEMENTS(ops));
    assert_holds(ops[0].key, NULL);
    assert_holds("old", "before");
    subject_call(subject.calls->commit, ops, G_N_ELEMENTS(ops));
    subject_call(subject.calls->flush, ops, G_N_ELEMENTS(ops));
    subject_call(subject.calls->release, ops, G_N_ELEMENTS(ops));
    for (size_t i = 0; i < G_N_ELEMENTS(ops); i++) {
        assert_landed(&ops[i]);
        assert_null(ops[i].kept_as);
        assert_holds(ops[i].key, (const char *)ops[i].content.data);
    }
    assert_colour(ops[0].key, "red");
}

static void given_content_is_needed_only_while_it_is_staged(void **state)
{
    char content[] = "lent";
    struct store_op op = op_put("file", content);

    (void)state;
    subject_call(subject.calls->stage, &op, 1);
    content[0] = 'b';
    subject_publish(&op, 1);
    assert_holds("file", "lent");
}

static void a_failed_op_is_passed_over_and_the_rest_land(void **state)
{
    struct store_op ops[] = {op_put("failed", "x"), op_put("own", "x"), op_put("good", "x")};

    (void)state;
    ops[1].key = ".spate/own";
    subject_call(subject.calls->stage, ops, G_N_ELEMENTS(ops));
    ops[0].error = -EIO;
    subject_publish(ops, G_N_ELEMENTS(ops));
    assert_int_equal(ops[0].error, -EIO);
    assert_holds("failed", NULL);
    assert_true(ops[1].error < 0);
    assert_holds(ops[1].key, NULL);
    assert_landed(&ops[2]);
}

static void what_landed_is_what_the_next_op_expects(void **state)
{
    struct store_op op = op_put("file", "first");

    (void)state;
    assert_int_equal(subject_land(&op), 0);
    for (int removes = 0; removes < 2; removes++) {
        struct item landed = op.landed;

        op = removes ? op_of_kind(STORE_REMOVE, "file") : op_put("file", "second");
        op.expected = landed;
        assert_int_equal(subject_land(&op), 0);
        assert_null(op.kept_as);
        assert_holds("file", removes ? NULL : "second");
    }
}

/* Stages the op, lets a user write to its key, and publishes it. */
static void overtake(struct store_op *op)
{
    subject_call(subject.calls->stage, op, 1);
    hand_write(op->key, text_bytes("user's"));
    subject_publish(op, 1);
}

static void a_stranger_is_spared_or_kept_aside(void **state)
{
    struct store_op op = op_put("file", "Spate's");

    (void)state;
    overtake(&op);
    assert_not_lost(&op, "user's");
    assert_true(op.error || !subject.store->spares_strangers);
}

static void what_changed_since_it_was_judged_is_not_lost(void **state)
{
    (void)state;
    hand_write("put", text_bytes("judged"));
    hand_write("removed", text_bytes("judged"));
    hand_write("moved over", text_bytes("judged"));
    hand_write("source", text_bytes("Spate's"));

    struct store_op ops[] = {op_put("put", "Spate's"), op_of_kind(STORE_REMOVE, "removed"),
                             op_move("moved over", "source")};

    for (size_t i = 0; i < G_N_ELEMENTS(ops); i++) {
        overtake(&ops[i]);
        assert_not_lost(&ops[i], "user's");
        if (!ops[i].error)
            assert_holds(ops[i].key, ops[i].kind == STORE_REMOVE ? NULL : "Spate's");
    }
}

static void each_content_that_is_kept_aside_has_its_own_place(void **state)
{
    static const char *const texts[] = {"first", "second", "third"};
    struct store_op ops[2];

    (void)state;
    hand_write("a/file", text_bytes(texts[0]));
    for (size_t i = 0; i < G_N_ELEMENTS(ops); i++) {
        ops[i] = op_put("a/file", texts[i + 1]);
        ops[i].keep_displaced = true;
        assert_int_equal(subject_land(&ops[i]), 0);
    }
    assert_holds(ops[0].kept_as, texts[0]);
    assert_holds(ops[1].kept_as, texts[1]);
    assert_holds("a/file", texts[2]);
    assert_true(g_str_has_prefix(ops[0].kept_as, ".spate/conflicts/"));
}

static void existing_content_takes_new_attributes(void **state)
{
    (void)state;
    hand_write("file", text_bytes("content"));

    struct store_op op = op_adopt("file");

    op.xattrs = colour("red");
    subject_land(&op);
    assert_landed(&op);
    assert_colour("file", "red");

    op = op_adopt("file");
    op.kind = STORE_PUT;
    op.content_from = CONTENT_EXISTING;
    op.xattrs = colour("blue");
    subject_land(&op);
    assert_landed(&op);
    assert_colour("file", "blue");
    assert_holds("file", "content");
}

static void what_has_changed_is_not_adopted(void **state)
{
    (void)state;
    hand_write("file", text_bytes("judged"));

    struct store_op op = op_adopt("file");

    op.xattrs = colour("red");
    overtake(&op);
    assert_int_equal(op.error, -ESTALE);
    assert_holds("file", "user's");
}

static void a_move_takes_only_what_was_judged(void **state)
{
    (void)state;
    hand_write("a b+%", text_bytes("judged"));

    struct store_op op = op_move("to/there", "a b+%");

    op.xattrs = colour("red");
    subject_land(&op);
    assert_landed(&op);
    assert_holds("a b+%", NULL);
    assert_holds("to/there", "judged");
    assert_colour("to/there", "red");

    op = op_move("back", "to/there");
    hand_write("to/there", text_bytes("user's"));
    assert_int_equal(subject_land(&op), -ESTALE);
    assert_holds("back", NULL);
    assert_holds("to/there", "user's");
}

static struct store_op op_copy(const char *key, const char *from)
{
    struct store_op op = op_move(key, from);

    op.kind = STORE_PUT;
    op.content_from = CONTENT_ELSEWHERE;
    return op;
}

static void a_copy_of_another_key_takes_only_what_was_judged_and_leaves_it(void **state)
{
    (void)state;
    hand_write("original", text_bytes("judged"));

    struct store_op op = op_copy("to/there", "original");

    op.xattrs = colour("red");
    subject_land(&op);
    assert_landed(&op);
    assert_holds("original", "judged");
    assert_holds("to/there", "judged");
    assert_colour("to/there", "red");

    op = op_copy("again", "original");
    op.is_recalled = true;
    assert_int_not_equal(subject_land(&op), 0);

    op = op_copy("again", "original");
    hand_write("original", text_bytes("user's"));
    assert_int_equal(subject_land(&op), -ESTALE);
    assert_holds("again", NULL);
}

static void a_removal_of_nothing_succeeds(void **state)
{
    (void)state;
    hand_write("gone", text_bytes("judged"));

    struct store_op ops[] = {op_of_kind(STORE_REMOVE, "gone"), op_of_kind(STORE_REMOVE, "no/such")};

    hand_remove("gone");
    for (size_t i = 0; i < G_N_ELEMENTS(ops); i++) {
        assert_int_equal(subject_land(&ops[i]), 0);
        assert_null(ops[i].kept_as);
    }
    assert_int_equal(subject_item("no").type, ITEM_ABSENT);
}

/* What a journal has of an op that is about to be committed. */
static struct store_op journalled(struct store_op op)
{
    op.xattrs = op.content = (struct bytes){0};
    op.staged = NULL;
    return op;
}

static void recovery_tells_what_took_effect(void **state)
{
    enum {
        DONE = 4,
        OPS = 2 * DONE
    };
    struct store_op ops[OPS];
    struct store_op journal[OPS];
    struct store_op *pointers[OPS];

    (void)state;
    for (size_t i = 0; i < OPS; i += DONE) {
        char *keys[DONE + 1];

        for (size_t k = 0; k < G_N_ELEMENTS(keys); k++) {
            keys[k] = subject_keep(g_strdup_printf("%zu-%zu", i, k));
            if (k > 1)
                hand_write(keys[k], text_bytes("old"));
        }
        ops[i] = op_put(keys[0], "new");
        ops[i + 1] = op_move(keys[1], keys[4]);
        ops[i + 2] = op_put(keys[2], "new");
        ops[i + 3] = op_of_kind(STORE_REMOVE, keys[3]);
    }
    subject_call(subject.calls->stage, ops, OPS);
    subject_call(subject.calls->prepare, ops, OPS);
    for (size_t i = 0; i < OPS; i++) {
        journal[i] = journalled(ops[i]);
        pointers[i] = &journal[i];
    }
    subject_call(subject.calls->commit, ops, DONE);
    subject_call(subject.calls->release, ops, OPS);
    hand_write(ops[DONE].key, text_bytes("own"));

    subject_reopen();
    assert_int_equal(subject.calls->recover(subject.store, pointers, OPS), 0);
    for (size_t i = 0; i < DONE; i++) {
        assert_landed(&journal[i]);
        assert_int_equal(journal[DONE + i].error, -ECANCELED);
    }
    assert_holds(ops[DONE].key, "own");
    assert_holds(ops[DONE + 1].link_key, "old");
    assert_holds(ops[DONE + 2].key, "old");
    assert_holds(ops[DONE + 3].key, "old");
}

int contract_test_landing(void)
{
    const struct CMUnitTest tests[] = {
        subject_test(puts_are_invisible_until_they_are_committed),
        subject_test(given_content_is_needed_only_while_it_is_staged),
        subject_test(a_failed_op_is_passed_over_and_the_rest_land),
        subject_test(what_landed_is_what_the_next_op_expects),
        subject_test(a_stranger_is_spared_or_kept_aside),
        subject_test(what_changed_since_it_was_judged_is_not_lost),
        subject_test(each_content_that_is_kept_aside_has_its_own_place),
        subject_test(existing_content_takes_new_attributes),
        subject_test(what_has_changed_is_not_adopted),
        subject_test(a_move_takes_only_what_was_judged),
        subject_test(a_copy_of_another_key_takes_only_what_was_judged_and_leaves_it),
        subject_test(a_removal_of_nothing_succeeds),
        subject_test(recovery_tells_what_took_effect),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
