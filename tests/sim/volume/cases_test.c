/* Hard cases and bad input, each played out on purpose on the rig of the seeded simulation. */
#include "controlplane/volume/mirror/notes.h"
#include "tests/sim/volume/client.h"
#include "tests/sim/volume/judge.h"
#include "tests/sim/volume/lines.h"
#include "tests/sim/volume/orders.h"
#include "tests/sim/volume/rig.h"
#include "tests/sim/volume/verifier.h"

#include <setjmp.h>

#include <cmocka.h>

static struct site *const a = &sites.at[0];
static struct site *const b = &sites.at[1];

static int prepare(void **state)
{
    (void)state;
    world_begin(1, g_getenv("TRACE"));
    plan_plainly(2);
    return 0;
}

static int finish(void **state)
{
    (void)state;
    rig_end();
    world_end();
    if (world.failure)
        print_error("%s\n", world.failure);
    return world.failure ? -1 : 0;
}

static void assert_mentions(const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        fail_msg("\"%s\" does not mention \"%s\"", text ? text : "", part);
}

static void pass_time(void)
{
    world_run_for(SECONDS(10));
}

static void write_and_flush(struct site *site, uint64_t offset, uint64_t length)
{
    pass_time();
    assert_true(site->status.served);
    for (uint64_t at = offset; at < offset + length; at += plan.geometry.block)
        client_submit(site, VOLUME_WRITE, at / CELL, plan.geometry.block / CELL);
    pass_time();
    client_submit(site, VOLUME_FLUSH, 0, 0);
    pass_time();
    assert_int_equal(client_pending(site), 0);
}

static const char *outcome_of(struct site *site, enum order order, uint64_t size)
{
    order_give(site, order, size);
    pass_time();
    assert_false(orders_are_pending(site));
    return order_failure(site);
}

static const void *image_of(const struct site *site)
{
    return world_copy(drive_cells(&site->drive), plan.size_max);
}

static void test_a_half_repaired_copy_is_not_promoted(void **state)
{
    (void)state;
    rig_begin();
    rig_settle();
    lines_partition(1);
    write_and_flush(a, 0, plan.size);

    const void *good = image_of(a);
    uint64_t changes = b->drive.changes;

    lines_partition(0);
    while (b->drive.changes < changes + 3)
        assert_true(world_step(SECONDS(100)));
    lines_partition(1);
    site_crash(b, false);
    pass_time();
    assert_memory_not_equal(image_of(b), good, plan.size);
    assert_false(b->status.copy.consistent);
    assert_non_null(outcome_of(b, ORDER_PROMOTE, 0));
    assert_mentions(outcome_of(b, ORDER_FORCE, 0), "consistent");

    lines_partition(0);
    rig_settle();
    assert_memory_equal(image_of(a), good, plan.size);
    assert_memory_equal(image_of(b), good, plan.size);
}

static void test_a_split_waits_for_the_operator(void **state)
{
    (void)state;
    rig_begin();
    rig_settle();
    lines_partition(1);
    pass_time();
    assert_mentions(outcome_of(b, ORDER_PROMOTE, 0), "--force");
    assert_null(outcome_of(b, ORDER_FORCE, 0));
    write_and_flush(a, 0, 512);
    write_and_flush(b, 256, 512);

    const void *old = image_of(a);
    const void *new = image_of(b);

    lines_partition(0);
    pass_time();
    site_crash(a, true);
    pass_time();
    assert_int_equal(a->status.role, COPY_BLOCKED);
    assert_false(a->status.served);
    assert_mentions(mirror_status(a->mirror).reason, "--discard");
    assert_mentions(outcome_of(a, ORDER_DEMOTE, 0), "--discard");
    assert_memory_equal(image_of(a), old, plan.size);
    assert_memory_equal(image_of(b), new, plan.size);

    assert_null(outcome_of(a, ORDER_DISCARD, 0));
    rig_settle();
    assert_memory_equal(image_of(a), new, plan.size);
}

static void test_a_primary_that_flushed_nothing_more_is_only_fenced(void **state)
{
    (void)state;
    rig_begin();
    rig_settle();
    write_and_flush(a, 0, 512);
    lines_partition(1);
    client_submit(a, VOLUME_WRITE, 0, 1);
    pass_time();
    assert_null(outcome_of(b, ORDER_FORCE, 0));
    lines_partition(0);
    pass_time();
    assert_int_equal(a->status.role, COPY_FENCED);
    assert_null(outcome_of(a, ORDER_DEMOTE, 0));
    assert_int_equal(a->status.role, COPY_REPLICA);
    assert_memory_equal(image_of(a), image_of(b), plan.size);
}

static void test_a_device_that_cannot_grow_keeps_its_last_state(void **state)
{
    struct site *device = &sites.at[2];

    (void)state;
    plan_plainly(3);
    plan.of[2].device_size = plan.size;
    rig_begin();
    rig_settle();
    write_and_flush(a, 0, 512);

    const void *before = image_of(a);

    assert_null(outcome_of(a, ORDER_GROW, 4096));
    write_and_flush(a, 1024, 2048);
    assert_int_equal(b->status.copy.size, 4096);
    assert_memory_equal(image_of(b), image_of(a), 4096);
    assert_memory_equal(image_of(device), before, plan.size);
    assert_true(device->status.copy.consistent);
    assert_int_equal(a->tasks[2].state, TARGET_OUT);
    assert_mentions(mirror_status(device->mirror).reason, "2048");
    assert_mentions(mirror_status(device->mirror).reason, "4096");
    assert_non_null(outcome_of(a, ORDER_GROW, 1024));
}

static void test_a_replica_is_sent_only_what_it_missed(void **state)
{
    (void)state;
    rig_begin();
    write_and_flush(a, 0, plan.size);
    rig_settle();
    lines_partition(1);
    pass_time();
    for (uint64_t block = 1; block <= 3; block++)
        client_submit(a, VOLUME_WRITE, 4 * block * plan.geometry.block / CELL + 1, 1);
    pass_time();
    lines_partition(0);
    rig_settle();
    assert_int_equal(b->status.copy.candidate_bytes, 3 * plan.geometry.block);
    assert_int_equal(b->status.copy.repaired_bytes, 3 * CELL);
}

static void test_a_replica_refuses_another_volume(void **state)
{
    (void)state;
    rig_begin();
    write_and_flush(a, 0, 512);
    rig_settle();

    const void *before = image_of(b);

    site_crash(a, true);
    a->drive.state_length = 0;
    pass_time();
    assert_true(a->status.served);
    assert_mentions(mirror_status(b->mirror).reason, "another volume");
    assert_memory_equal(image_of(b), before, plan.size);
}

static void test_a_replica_refuses_a_primary_that_was_rolled_back(void **state)
{
    (void)state;
    rig_begin();
    rig_settle();

    struct drive snapshot = a->drive;

    site_stop(a);
    pass_time();
    write_and_flush(a, 0, 512);

    const void *before = image_of(b);

    site_crash(a, true);
    a->drive.state = snapshot.state;
    a->drive.state_length = snapshot.state_length;
    pass_time();
    assert_mentions(mirror_status(b->mirror).reason, "restored");
    assert_memory_equal(image_of(b), before, plan.size);
}

static void test_writes_go_on_without_a_replica_whose_disk_hangs(void **state)
{
    (void)state;
    rig_begin();
    rig_settle();
    b->drive.delay = SECONDS(1000 * 1000);
    client_submit(a, VOLUME_WRITE, 0, 1);
    pass_time();
    assert_int_equal(client_pending(a), 1);
    world_run_for(SECONDS(30));
    assert_int_equal(client_pending(a), 0);
    assert_int_equal(a->tasks[1].state, TARGET_OUT);
}

static void test_a_block_that_is_damaged_on_both_copies_is_left_alone(void **state)
{
    (void)state;
    rig_begin();
    write_and_flush(a, 0, 512);
    rig_settle();
    damage_cell(a, 0);
    damage_cell(b, plan.geometry.piece / CELL);

    const void *ours = image_of(a);
    const void *theirs = image_of(b);

    verifier_start(a, b->index, REPAIR_FORCED);
    pass_time();
    assert_int_equal(verifier_outcome(), VERIFY_FAILED);
    assert_memory_equal(image_of(a), ours, plan.size);
    assert_memory_equal(image_of(b), theirs, plan.size);
}

static void assert_start_fails(struct site *site, const char *reason)
{
    g_autofree char *failure = site_try_start(site);

    assert_mentions(failure, reason);
}

static void test_a_newer_or_damaged_state_is_refused(void **state)
{
    (void)state;
    rig_begin();
    write_and_flush(a, 0, 512);
    a->stays_down = true;
    site_crash(a, true);
    a->drive.state[0]++;
    assert_start_fails(a, "upgrade Spate");
    a->drive.state[0]--;
    for (a->drive.state_length--; a->drive.state_length > 0; a->drive.state_length--)
        assert_start_fails(a, "damaged");
}

static struct chunk *raise_version(const struct site *receiver, struct chunk *message)
{
    if (receiver == b && note_open(message).type == NOTE_HELLO)
        message->data[0]++;
    return message;
}

static void test_a_newer_protocol_is_refused(void **state)
{
    (void)state;
    rig_begin();
    lines_tamper(raise_version);
    pass_time();
    assert_mentions(mirror_status(b->mirror).reason, "upgrade");
    assert_int_equal(b->drive.state_length, 0);
}

static uint64_t spoiled_types;

/* No message is valid without the last byte of its fields, with one more, or of an unknown type. */
static struct chunk *spoil_some(const struct site *receiver, struct chunk *message)
{
    struct note note = note_open(message);
    size_t fields = note.fields.end - note.fields.at;
    unsigned how = roll_below(4);

    (void)receiver;
    if (!roll_percent(3))
        return message;

    struct note_draft draft = note_draft(sites.pool, note.data_length, fields + 1);

    spoiled_types |= UINT64_C(1) << note.type;
    memcpy(draft.chunk->data, message->data, note.data_length);
    encode_raw(&draft.fields, note.fields.at, how == 0 && fields > 0 ? fields - 1 : fields);
    if (how == 1 || fields == 0)
        encode_byte(&draft.fields, 0x80);
    note_seal(&draft, how == 2 ? 0xee : note.type);
    if (how == 3)
        draft.chunk->length = 1 + roll_below(NOTE_TAIL - 1);
    chunk_unref(message);
    return draft.chunk;
}

static void test_malformed_messages_change_nothing(void **state)
{
    static const enum note_type wanted[] = {
        NOTE_HELLO,  NOTE_BEGIN,   NOTE_WRITE, NOTE_ZERO,       NOTE_FLUSH,
        NOTE_SETTLE, NOTE_LIST,    NOTE_HASH,  NOTE_REPAIR,     NOTE_PROGRESS,
        NOTE_ANSWER, NOTE_WELCOME, NOTE_ACK,   NOTE_CANDIDATES,
    };

    (void)state;
    plan.has_content = true;
    rig_begin();
    lines_tamper(spoil_some);
    for (unsigned round = 0; round < 1000 && !world.failure; round++) {
        clients_work(8);
        world_run_for(SECONDS(1));
    }
    lines_break(b);
    lines_tamper(NULL);
    rig_settle();
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++)
        assert_true(spoiled_types >> wanted[i] & 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
#define CASE(test) cmocka_unit_test_setup_teardown(test, prepare, finish)
        CASE(test_a_half_repaired_copy_is_not_promoted),
        CASE(test_a_split_waits_for_the_operator),
        CASE(test_a_primary_that_flushed_nothing_more_is_only_fenced),
        CASE(test_a_device_that_cannot_grow_keeps_its_last_state),
        CASE(test_a_replica_is_sent_only_what_it_missed),
        CASE(test_a_replica_refuses_another_volume),
        CASE(test_a_replica_refuses_a_primary_that_was_rolled_back),
        CASE(test_writes_go_on_without_a_replica_whose_disk_hangs),
        CASE(test_a_block_that_is_damaged_on_both_copies_is_left_alone),
        CASE(test_a_newer_or_damaged_state_is_refused),
        CASE(test_a_newer_protocol_is_refused),
        CASE(test_malformed_messages_change_nothing),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
