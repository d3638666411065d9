#include "controlplane/overwrite/packed.h"

#include "controlplane/steward/unpacker.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>

#include <cmocka.h>

enum {
    PAGE = 4096,
    ANY_BYTE = 256,
};

static struct chunk_pool *pool;
static GRand *dice;
static const struct precedents NONE;
static const struct compression_prefix NO_PREFIX;

/* Random bytes of so many different values. */
static struct chunk *plain_of(size_t length, int values)
{
    struct chunk *plain = chunk_take(pool, length);

    plain->length = (uint32_t)length;
    for (size_t i = 0; i < length; i++)
        plain->data[i] = values == 1 ? 0 : (uint8_t)(g_rand_int(dice) % (unsigned)values);
    return plain;
}

/* A whole message, whose first byte is `number`. */
static struct chunk *numbered(struct chunk *plain, uint8_t number, enum message_kind kind)
{
    struct encoder table = message_table(plain, plain->length, plain->length - MESSAGE_TRAILER);

    plain->data[0] = number;
    message_finish(plain, kind, &table);
    return plain;
}

static struct chunk *slice_of(struct bytes payload, size_t plain_length, bool is_last)
{
    struct chunk *slice = chunk_take(pool, CHUNK_CAPACITY);
    struct encoder table = message_table(slice, CHUNK_CAPACITY, payload.length);

    memcpy(slice->data, payload.data, payload.length);
    encode_number(&table, FORMAT_DEFLATE);
    encode_number(&table, SERIES_OFFERS);
    encode_number(&table, 0);
    encode_number(&table, plain_length);
    encode_number(&table, is_last);
    message_finish(slice, MESSAGE_SLICE, &table);
    return slice;
}

static bool comes_back(size_t length, int values, enum compression_effort effort)
{
    struct chunk *plain = plain_of(length, values);
    struct packed sent = {0};
    struct packed received = {0};

    packed_make(&sent, pool, plain, effort, &NONE);
    for (size_t i = 0; i < sent.count; i++)
        assert_true(packed_add(&received, chunk_ref(sent.slices[i])));

    bool is_whole = received.is_whole;

    if (is_whole) {
        struct chunk *opened = packed_open(&received, pool, &NONE);

        assert_non_null(opened);
        assert_int_equal(opened->length, length);
        assert_memory_equal(opened->data, plain->data, length);
        assert_true(sent.length < length && sent.cost <= sent.length + sent.count * CHUNK_OVERHEAD);
        chunk_unref(opened);
    }
    packed_clear(&received);
    packed_clear(&sent);
    chunk_unref(plain);
    return is_whole;
}

static void what_shrinks_comes_back_and_the_rest_stays_plain(void **state)
{
    const size_t lengths[] = {1000, CHUNK_SMALL, CHUNK_SMALL + 1, 65536, CHUNK_CAPACITY};

    (void)state;
    for (enum compression_effort effort = EFFORT_SAMPLE; effort <= EFFORT_BEST; effort++) {
        for (size_t i = 0; i < G_N_ELEMENTS(lengths); i++) {
            assert_true(comes_back(lengths[i], 1, effort));
            assert_true(comes_back(lengths[i], 64, effort));
            assert_false(comes_back(lengths[i], ANY_BYTE, effort));
        }
    }
    assert_true(comes_back(CHUNK_CAPACITY, 200, EFFORT_FAST));
    assert_false(comes_back(MESSAGE_TRAILER, 1, EFFORT_FAST));
}

static struct chunk *shrunk_of(size_t length, int values, enum compression_effort effort)
{
    struct chunk *plain = plain_of(length, values);
    struct chunk *shrunk = compression_shrink(pool, plain, length, effort, NO_PREFIX);

    chunk_unref(plain);
    return shrunk;
}

/* A sanitizer does not see into the libraries, so input and output end at pages that fault. */
static bool inflates(enum compression_effort effort, const uint8_t *data, size_t size,
                     size_t length)
{
    size_t half = CHUNK_CAPACITY + PAGE;
    uint8_t *memory = mmap(NULL, 2 * half, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct chunk shrunk = {memory + CHUNK_CAPACITY - size, .length = (uint32_t)size};
    struct chunk plain = {memory + half + CHUNK_CAPACITY - length, .length = (uint32_t)length};

    assert_int_equal(mprotect(memory, CHUNK_CAPACITY, PROT_READ | PROT_WRITE), 0);
    assert_int_equal(mprotect(memory + half, CHUNK_CAPACITY, PROT_READ | PROT_WRITE), 0);
    memcpy(shrunk.data, data, size);

    bool result = compression_inflate(compression_format_of(effort), &shrunk, &plain, NO_PREFIX);

    munmap(memory, 2 * half);
    return result;
}

static void check_lengths(enum compression_effort effort, int values)
{
    const size_t length = 200000;
    struct chunk *shrunk = shrunk_of(length, values, effort);

    shrunk->data[shrunk->length] = 0;
    assert_true(inflates(effort, shrunk->data, shrunk->length, length));
    assert_false(inflates(effort, shrunk->data, shrunk->length, 100));
    assert_false(inflates(effort, shrunk->data, shrunk->length, length - 1));
    assert_false(inflates(effort, shrunk->data, shrunk->length, length + 1));
    assert_false(inflates(effort, shrunk->data, shrunk->length - 1, length));
    assert_false(inflates(effort, shrunk->data, shrunk->length + 1, length));
    assert_false(inflates(effort, shrunk->data, 0, length));
    chunk_unref(shrunk);
}

static void only_a_whole_stream_of_the_stated_length_inflates(void **state)
{
    (void)state;
    for (enum compression_effort effort = EFFORT_FAST; effort < EFFORTS; effort++) {
        check_lengths(effort, 1);
        check_lengths(effort, 16);
    }
}

static void damage_never_leads_outside_the_chunk(void **state)
{
    const int rounds = 2000;

    (void)state;
    for (enum compression_effort effort = EFFORT_FAST; effort < EFFORTS; effort++) {
        struct chunk *shrunk = shrunk_of(3000, 4, effort);
        int refused = 0;

        for (int i = 0; i < rounds; i++) {
            uint8_t *byte = &shrunk->data[g_rand_int(dice) % (i % 2 ? 40 : shrunk->length)];
            uint8_t flip = (uint8_t)g_rand_int_range(dice, 1, ANY_BYTE);

            *byte ^= flip;
            refused += !inflates(effort, shrunk->data, shrunk->length, 3000);
            *byte ^= flip;
        }
        assert_true(refused > rounds / 4);
        chunk_unref(shrunk);
    }
}

static bool takes(struct packed *packed, size_t payload_length, size_t plain_length)
{
    static const uint8_t zeros[CHUNK_PAYLOAD];
    struct chunk *slice = slice_of((struct bytes){zeros, payload_length}, plain_length, false);
    bool is_taken = packed_add(packed, slice);

    if (!is_taken)
        chunk_unref(slice);
    return is_taken;
}

static void slices_cannot_pile_up_or_promise_more_than_a_chunk(void **state)
{
    struct packed packed = {0};

    (void)state;
    assert_false(takes(&packed, 10, CHUNK_CAPACITY + 1));
    assert_false(takes(&packed, 10, 0));
    assert_true(takes(&packed, 10, 1000));
    assert_false(takes(&packed, 10, 1001));
    assert_false(takes(&packed, CHUNK_PAYLOAD, 1000));
    for (size_t i = 1; i < PACKED_SLICES_MAX; i++)
        assert_true(takes(&packed, 10, 1000));
    assert_false(takes(&packed, 10, 1000));
    packed_clear(&packed);
}

static void precedents_disagree_until_a_dropped_message_is_out_of_reach(void **state)
{
    struct precedents planned = {.are_kept = true};
    struct precedents sent = {.are_kept = true};

    (void)state;
    for (int i = 0; i < 3 * PRECEDENTS_MAX; i++) {
        struct chunk *message = numbered(plain_of(100, 1), i, MESSAGE_PIECE);
        bool misses_one = i > PRECEDENTS_MAX && i <= 2 * PRECEDENTS_MAX;

        assert_int_equal(precedents_agree(&planned, &sent, precedents_for(&planned, message)),
                         !misses_one);
        precedents_add(&planned, message);
        if (i != PRECEDENTS_MAX)
            precedents_add(&sent, message);
        chunk_unref(message);
    }
    precedents_clear(&planned);
    precedents_clear(&sent);
}

/* The owner of an unpacker. Its functions run on the loop. */
static struct {
    struct loop *loop;
    struct unpacker *unpacker;
    GAsyncQueue *handed_on;
    size_t credit_held;
    size_t memory_held; /* in messages that were handed on */
    size_t worst_excess;
    size_t most_held;
    struct precedents received;
    struct precedents sent; /* the test's own */
} owner;

static struct chunk DAMAGED;

static void check_memory(void)
{
    owner.most_held = MAX(owner.most_held, owner.memory_held);
    if (owner.memory_held > owner.credit_held)
        owner.worst_excess = MAX(owner.worst_excess, owner.memory_held - owner.credit_held);
}

static void hand_on(void *context, struct chunk *message)
{
    (void)context;
    if (message) {
        owner.memory_held += chunk_cost(message->length);
        precedents_add(&owner.received, message);
    } else {
        g_clear_pointer(&owner.unpacker, unpacker_free);
    }
    check_memory();
    g_async_queue_push(owner.handed_on, message ? message : &DAMAGED);
}

static void return_credit(void *context, size_t cost)
{
    (void)context;
    owner.credit_held -= cost;
    check_memory();
}

static void add(void *message)
{
    owner.credit_held += chunk_cost(((struct chunk *)message)->length);
    if (owner.unpacker)
        unpacker_add(owner.unpacker, message);
    else
        chunk_unref(message);
}

static void consume(void *context)
{
    struct chunk *message = context;

    owner.memory_held -= chunk_cost(message->length);
    if (!owner.unpacker || !unpacker_consumed(owner.unpacker, message))
        return_credit(NULL, chunk_cost(message->length));
    chunk_unref(message);
}

static void nothing(void *context)
{
    (void)context;
}

static void stop(void *context)
{
    (void)context;
    g_clear_pointer(&owner.unpacker, unpacker_free);
    loop_stop(owner.loop);
}

static int start_owner(void **state)
{
    (void)state;
    memset(&owner, 0, sizeof(owner));
    owner.handed_on = g_async_queue_new();
    owner.loop = loop_start(nothing, nothing, NULL);
    owner.unpacker = unpacker_new(
        owner.loop, pool, (struct unpacker_owner){hand_on, return_credit, NULL, &owner.received});
    return 0;
}

static int stop_owner(void **state)
{
    (void)state;
    loop_call(owner.loop, stop, NULL);
    precedents_clear(&owner.sent);
    loop_free(owner.loop);
    precedents_clear(&owner.received);
    g_async_queue_unref(owner.handed_on);
    return 0;
}

static void send_slices(struct chunk *plain, enum compression_effort effort, size_t left_out)
{
    struct packed packed = {0};

    packed_make(&packed, pool, plain, effort, &owner.sent);
    assert_true(packed.count > 0);
    for (size_t i = 0; i + left_out < packed.count; i++)
        loop_call(owner.loop, add, chunk_ref(packed.slices[i]));
    packed_clear(&packed);
    precedents_add(&owner.sent, plain);
    chunk_unref(plain);
}

/* Its first byte is `number`. The last `left_out` slices are not sent. */
static void send_packed(uint8_t number, size_t left_out)
{
    send_slices(numbered(plain_of(CHUNK_PAYLOAD, 4), number, MESSAGE_PIECE), EFFORT_FAST, left_out);
}

static void send_plain(uint8_t number)
{
    loop_call(owner.loop, add, numbered(plain_of(100, 1), number, MESSAGE_NOTES));
}

static void expect(uint8_t number)
{
    struct chunk *message = g_async_queue_timeout_pop(owner.handed_on, SECONDS(60));

    assert_true(message && message != &DAMAGED);
    assert_int_equal(message->data[0], number);
    loop_call(owner.loop, consume, message);
}

static void messages_keep_their_order_and_inflate_within_their_credit(void **state)
{
    (void)state;
    for (uint8_t i = 0; i < 60; i += 2) {
        send_packed(i, 0);
        send_plain(i + 1);
    }
    for (uint8_t i = 0; i < 60; i++)
        expect(i);
    assert_in_range(owner.worst_excess, 0, CHUNK_CAPACITY);
    assert_in_range(owner.most_held, CHUNK_CAPACITY, 14 * CHUNK_CAPACITY);
    assert_int_equal(owner.credit_held, 0);
}

static void a_message_that_is_cut_short_is_reported_in_its_turn(void **state)
{
    (void)state;
    send_packed(1, 0);
    send_packed(2, 1);
    send_plain(3);
    send_packed(4, 0);
    expect(1);
    assert_ptr_equal(g_async_queue_timeout_pop(owner.handed_on, SECONDS(60)), &DAMAGED);
    loop_call(owner.loop, nothing, NULL);
    assert_int_equal(g_async_queue_length(owner.handed_on), 0);
}

/* Random bytes shrink only by referring to a precedent. */
static void send_again(const struct chunk *random, uint8_t number)
{
    struct chunk *again = plain_of(random->length, 1);

    memcpy(again->data, random->data, random->length);
    send_slices(numbered(again, number, MESSAGE_PIECE), EFFORT_GOOD, 0);
}

static void a_message_refers_to_precedents_only_while_they_are_kept(void **state)
{
    struct chunk *random = numbered(plain_of(CHUNK_PAYLOAD, ANY_BYTE), 0, MESSAGE_PIECE);

    (void)state;
    owner.sent.are_kept = owner.received.are_kept = true;
    precedents_add(&owner.sent, random);
    loop_call(owner.loop, add, chunk_ref(random));
    for (uint8_t i = 1; i < 10; i += PRECEDENTS_MAX) {
        for (int j = 0; j < PRECEDENTS_MAX - 1; j++)
            send_packed(i + j, 0);
        send_slices(numbered(plain_of(CHUNK_PAYLOAD, 4), UINT8_MAX, MESSAGE_OFFERS), EFFORT_GOOD,
                    0);
        send_again(random, i + PRECEDENTS_MAX - 1);
    }
    for (uint8_t i = 0; i < 10; i++) {
        if (i > 0 && i % PRECEDENTS_MAX == 0)
            expect(UINT8_MAX);
        expect(i);
    }
    assert_int_equal(owner.credit_held, 0);
    assert_int_equal(random->references, 1);

    precedents_clear(&owner.received);
    send_again(random, 10);
    assert_ptr_equal(g_async_queue_timeout_pop(owner.handed_on, SECONDS(60)), &DAMAGED);
    chunk_unref(random);
}

static void add_and_close(void *message)
{
    add(message);
    g_clear_pointer(&owner.unpacker, unpacker_free);
}

static void it_may_be_freed_while_a_worker_inflates(void **state)
{
    struct chunk *deflated = shrunk_of(CHUNK_PAYLOAD, 1, EFFORT_FAST);

    (void)state;
    loop_call(owner.loop, add_and_close,
              slice_of((struct bytes){deflated->data, deflated->length}, CHUNK_PAYLOAD, true));
    chunk_unref(deflated);
    assert_null(g_async_queue_timeout_pop(owner.handed_on, MILLISECONDS(20)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_shrinks_comes_back_and_the_rest_stays_plain),
        cmocka_unit_test(only_a_whole_stream_of_the_stated_length_inflates),
        cmocka_unit_test(damage_never_leads_outside_the_chunk),
        cmocka_unit_test(precedents_disagree_until_a_dropped_message_is_out_of_reach),
        cmocka_unit_test(slices_cannot_pile_up_or_promise_more_than_a_chunk),
        cmocka_unit_test_setup_teardown(messages_keep_their_order_and_inflate_within_their_credit,
                                        start_owner, stop_owner),
        cmocka_unit_test_setup_teardown(a_message_that_is_cut_short_is_reported_in_its_turn,
                                        start_owner, stop_owner),
        cmocka_unit_test_setup_teardown(a_message_refers_to_precedents_only_while_they_are_kept,
                                        start_owner, stop_owner),
        cmocka_unit_test_setup_teardown(it_may_be_freed_while_a_worker_inflates, start_owner,
                                        stop_owner),
    };

    pool = chunk_pool_new();
    dice = g_rand_new_with_seed(1);

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    g_rand_free(dice);
    chunk_pool_free(pool);
    return failed;
}
