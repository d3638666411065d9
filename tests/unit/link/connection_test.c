/* Two ends joined directly, and packets made by hand with the far end's key. */
#include "dataplane/link/connection.h"
#include "dataplane/link/frames.h"
#include "dataplane/link/tuning.h"
#include "tests/sim/chance.h"

#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

enum {
    NEAR,
    FAR
};
enum {
    FIRST_CHANNEL = WIRE_GENERATION_STEP,
    FORGED_NUMBERS_START = 1000,
};

struct pair {
    struct connection *ends[2];
    struct link_budgets budgets;
    struct chunk_pool *pool;
    uint64_t now;
    struct sealer *forger;
    uint64_t forged_number;
    uint8_t packet[WIRE_DATAGRAM_MAX];
    size_t packet_length;
};

static const struct seal_secret SECRETS[2] = {{{1}}, {{2}}};

static bool pass_burst(struct pair *pair, unsigned from)
{
    uint8_t *buffer = pair->packet;
    size_t length;
    if (connection_plan(pair->ends[from], pair->now).count == 0)
        return false;
    if (connection_fill(pair->ends[from], pair->now, &buffer, 1, &length) == 1)
        connection_receive(pair->ends[!from], pair->now += MICROSECOND, buffer, length);
    return true;
}

static void exchange(struct pair *pair)
{
    while (pass_burst(pair, NEAR) + pass_burst(pair, FAR) > 0)
        continue;
}

static struct link_event expect_event(struct pair *pair, unsigned end, enum link_event_kind kind)
{
    struct link_event event;
    do
        assert_true(connection_next_event(pair->ends[end], &event));
    while (event.kind == LINK_CHANNEL_ROOM && kind != LINK_CHANNEL_ROOM);
    assert_int_equal(event.kind, kind);
    return event;
}

static void expect_no_event(struct pair *pair, unsigned end)
{
    struct link_event event;
    assert_false(connection_next_event(pair->ends[end], &event));
}

static int join_ends(void **state, bool admits_loose)
{
    struct pair *pair = *state = calloc(1, sizeof(*pair));
    pair->pool = chunk_pool_new();
    pair->budgets.receive.limit = pair->budgets.send.limit = 16 << 20;
    for (unsigned end = NEAR; end <= FAR; end++) {
        struct connection_settings settings = {
            .local_id = end,
            .remote_id = !end,
            .send_secret = SECRETS[end],
            .receive_secret = SECRETS[!end],
            .admits_loose = admits_loose,
            .receive_pool = pair->pool,
            .budgets = &pair->budgets,
        };
        pair->ends[end] = connection_new(&settings, 0);
    }
    pair->forger = sealer_new(&SECRETS[FAR], NULL);
    pair->forged_number = FORGED_NUMBERS_START;
    exchange(pair);
    expect_event(pair, NEAR, LINK_CONFIRMED);
    expect_event(pair, FAR, LINK_CONFIRMED);
    return 0;
}

static int set_up(void **state)
{
    return join_ends(state, false);
}

static int tear_down(void **state)
{
    struct pair *pair = *state;
    connection_free(pair->ends[NEAR]);
    connection_free(pair->ends[FAR]);
    assert_int_equal(pair->budgets.receive.reserved + pair->budgets.send.reserved, 0);
    sealer_free(pair->forger);
    chunk_pool_free(pair->pool);
    free(pair);
    return 0;
}

static void start_again(void **state)
{
    tear_down(state);
    set_up(state);
}

static void forge(struct pair *pair, const struct wire_route *route, const void *payload,
                  size_t length)
{
    struct wire_header header = {WIRE_VERSION, route != NULL ? WIRE_FRAGMENT : 0, length, NEAR,
                                 pair->forged_number};
    struct seal_header sealed = {pair->packet, sizeof(header), pair->forged_number++, 0};
    memcpy(pair->packet, &header, sizeof(header));
    if (route != NULL) {
        memcpy(pair->packet + sizeof(header), route, sizeof(*route));
        sealed.size += sizeof(*route);
    }
    sealer_seal(pair->forger, &sealed, payload, length, pair->packet + sealed.size);
    pair->packet_length = sealed.size + length + SEAL_TAG_SIZE;
}

/* A copy of the exact length, which the receiver may overwrite but must not read beyond. */
static void deliver(struct pair *pair, size_t length)
{
    uint8_t *copy = memcpy(malloc(greater(length, 1)), pair->packet, length);
    connection_receive(pair->ends[NEAR], pair->now, copy, length);
    free(copy);
}

static void inject(struct pair *pair, struct wire_route route, const void *payload, size_t length)
{
    forge(pair, &route, payload, length);
    deliver(pair, pair->packet_length);
}

static void inject_frame(struct pair *pair, struct frame frame)
{
    uint8_t payload[WIRE_DATAGRAM_MIN];
    struct cursor cursor = {payload, sizeof(payload)};
    assert_true(frames_write(&cursor, &frame));
    forge(pair, NULL, payload, cursor.next - payload);
    deliver(pair, pair->packet_length);
}

static struct channel *inject_opening(struct pair *pair)
{
    inject(pair, (struct wire_route){FIRST_CHANNEL, 0, 1, 0}, "\1", 1);
    return expect_event(pair, NEAR, LINK_CHANNEL_OPENED).channel;
}

static struct connection_statistics statistics_of(const struct pair *pair)
{
    struct connection_statistics statistics;
    connection_read_statistics(pair->ends[NEAR], &statistics);
    return statistics;
}

static void expect_message(struct pair *pair, unsigned end, const char *text)
{
    struct chunk *message = expect_event(pair, end, LINK_CHANNEL_MESSAGE).message;
    assert_int_equal(message->length, strlen(text));
    assert_memory_equal(message->data, text, message->length);
    chunk_unref(message);
}

/* The peer is told why, and the test goes on with a new pair. */
static void expect_violation(void **state, const char *words)
{
    struct link_event event = expect_event(*state, NEAR, LINK_ENDED);
    assert_int_equal(event.end, CONNECTION_VIOLATION);
    assert_non_null(strstr(event.reason, words));
    exchange(*state);
    event = expect_event(*state, FAR, LINK_ENDED);
    assert_int_equal(event.end, CONNECTION_CLOSED_BY_PEER);
    assert_non_null(strstr(event.reason, words));
    start_again(state);
}

static void bad_datagrams_are_counted_by_cause_and_change_nothing(void **state)
{
    struct pair *pair = *state;
    forge(pair, &(struct wire_route){FIRST_CHANNEL, 0, 3, 0}, "\1hi", 3);
    for (size_t length = 1; length < pair->packet_length; length++)
        deliver(pair, length);
    assert_int_equal(statistics_of(pair).drops[LINK_DROP_TRUNCATED], pair->packet_length - 1);
    for (size_t bit = 0; bit < 8 * pair->packet_length; bit++) {
        pair->packet[bit / 8] ^= 1 << bit % 8;
        deliver(pair, pair->packet_length);
        pair->packet[bit / 8] ^= 1 << bit % 8;
    }
    struct connection_statistics statistics = statistics_of(pair);
    assert_int_equal(statistics.drops[LINK_DROP_MALFORMED], 8 + 5 + 32); /* version, flags, id */
    assert_true(statistics.drops[LINK_DROP_DAMAGED] >= 8 * (sizeof(struct wire_route) + 3 + 16));
    assert_int_equal(statistics.channels, 0);
    assert_int_equal(connection_plan(pair->ends[NEAR], pair->now).count, 0);

    deliver(pair, pair->packet_length);
    assert_memory_equal(expect_event(pair, NEAR, LINK_CHANNEL_OPENED).greeting, "hi", 2);
    deliver(pair, pair->packet_length);
    assert_int_equal(statistics_of(pair).drops[LINK_DROP_REPLAYED],
                     statistics.drops[LINK_DROP_REPLAYED] + 1);
}

static void the_id_is_read_only_from_this_version(void **state)
{
    struct pair *pair = *state;
    uint32_t id = 7;
    forge(pair, NULL, "", 0);
    assert_int_equal(connection_id_of(pair->packet, pair->packet_length, &id), 0);
    assert_int_equal(id, NEAR);
    assert_int_equal(connection_id_of(pair->packet, pair->packet_length - 1, &id), -EMSGSIZE);
    pair->packet[0]++;
    assert_int_equal(connection_id_of(pair->packet, pair->packet_length, &id), -EPROTO);
}

static void a_damaged_packet_never_overwrites_received_bytes(void **state)
{
    struct pair *pair = *state;
    inject_opening(pair);
    inject(pair, (struct wire_route){FIRST_CHANNEL, 1, 8, 2}, "cdef", 4);
    inject(pair, (struct wire_route){FIRST_CHANNEL, 2, 8, 0}, "complete", 8);
    for (unsigned place = 0; place < 24; place++) {
        forge(pair, &(struct wire_route){FIRST_CHANNEL, 1 + place / 12, 8, place % 12}, "XX", 2);
        pair->packet[pair->packet_length - 1] ^= 1;
        deliver(pair, pair->packet_length);
    }
    inject(pair, (struct wire_route){FIRST_CHANNEL, 1, 8, 0}, "ab", 2);
    expect_no_event(pair, NEAR);
    inject(pair, (struct wire_route){FIRST_CHANNEL, 1, 8, 6}, "gh", 2);
    expect_message(pair, NEAR, "abcdefgh");
    expect_message(pair, NEAR, "complete");
}

static void a_message_in_too_many_pieces_waits_for_its_gaps(void **state)
{
    struct pair *pair = *state;
    const char *text = "abcdefghijklmnop";
    inject_opening(pair);
    for (unsigned i = 0; text[i] != '\0'; i += 2)
        inject(pair, (struct wire_route){FIRST_CHANNEL, 1, strlen(text), i}, text + i, 1);
    assert_int_equal(statistics_of(pair).drops[LINK_DROP_SCATTERED], 5);
    for (unsigned i = 1; text[i] != '\0'; i++)
        inject(pair, (struct wire_route){FIRST_CHANNEL, 1, strlen(text), i}, text + i, 1);
    expect_message(pair, NEAR, text);
}

static void going_beyond_credit_ends_the_connection(void **state)
{
    inject_opening(*state);
    inject(*state, (struct wire_route){FIRST_CHANNEL, 1, CHUNK_CAPACITY, 0}, "x", 1);
    expect_no_event(*state, NEAR);
    inject(*state, (struct wire_route){FIRST_CHANNEL, 2, CHUNK_CAPACITY, 0}, "x", 1);
    expect_violation(state, "credit");

    inject_opening(*state);
    inject(*state, (struct wire_route){FIRST_CHANNEL, 1 << 24, 1, 0}, "x", 1);
    expect_violation(state, "credit");

    inject_frame(*state, (struct frame){WIRE_CREDIT, .credit = {FIRST_CHANNEL, 0, UINT64_MAX, 0}});
    expect_violation(state, "credit");
}

static void a_stream_without_a_greeting_holds_no_memory(void **state)
{
    struct pair *pair = *state;
    inject(pair, (struct wire_route){FIRST_CHANNEL, 1, CHUNK_CAPACITY, 0}, "x", 1);
    inject_frame(pair, (struct frame){WIRE_CREDIT, .credit = {FIRST_CHANNEL, 0, 0, 1 << 30}});
    assert_int_equal(chunk_pool_bytes(pair->pool), 0);
    assert_int_equal(pair->budgets.receive.reserved, 0);
    inject_opening(pair);
    assert_true(pair->budgets.receive.reserved > 0);

    inject(pair, (struct wire_route){FIRST_CHANNEL + 1, 0, WIRE_OPENING_MAX + 1, 0}, "x", 1);
    expect_violation(state, "fragment");
}

/* With a head, the start of a full message, and a request for credit. */
static struct channel *inject_loose(struct pair *pair, uint32_t id)
{
    inject(pair, (struct wire_route){id, 0, 1, 0}, "\1", 1);
    inject(pair, (struct wire_route){id, 1, 4, 0}, "head", 4);
    inject(pair, (struct wire_route){id, 2, CHUNK_CAPACITY, 0}, "x", 1);
    inject_frame(pair, (struct frame){WIRE_CREDIT, .credit = {id, 0, 0, 1 << 30}});
    struct channel *channel = expect_event(pair, NEAR, LINK_CHANNEL_OPENED).channel;
    expect_message(pair, NEAR, "head");
    return channel;
}

static void loose_channels_hold_little_until_they_are_adopted(void **state)
{
    tear_down(state);
    join_ends(state, true);
    struct pair *pair = *state;
    struct channel *channels[WIRE_CHANNELS];
    for (uint32_t i = 0; i < WIRE_CHANNELS; i++)
        channels[i] = inject_loose(pair, FIRST_CHANNEL + i);
    assert_in_range(chunk_pool_bytes(pair->pool), LOOSE_COST_MAX / 2, 2 * LOOSE_COST_MAX);
    assert_int_equal(pair->budgets.receive.reserved, 0);

    uint64_t drops = statistics_of(pair).drops[LINK_DROP_SCATTERED];
    struct wire_route last = {FIRST_CHANNEL + WIRE_CHANNELS - 1, 2, CHUNK_CAPACITY, 0};
    channel_adopt(channels[WIRE_CHANNELS - 1]);
    inject(pair, last, "x", 1);
    channel_consumed(channels[WIRE_CHANNELS - 1], chunk_cost(4));
    assert_true(pair->budgets.receive.reserved > 0);

    /* Those that are closed make room for the others. */
    for (uint32_t i = 0; i < WIRE_CHANNELS / 2; i++)
        channel_close(channels[i], NULL);
    last.channel--;
    inject(pair, last, "x", 1);
    assert_int_equal(statistics_of(pair).drops[LINK_DROP_SCATTERED], drops);
}

static void nonsense_ends_the_connection(void **state)
{
    inject(*state, (struct wire_route){FIRST_CHANNEL, 0, 4, 3}, "xx", 2);
    expect_violation(state, "fragment");
    inject(*state, (struct wire_route){FIRST_CHANNEL, 0, CHUNK_CAPACITY + 1, 0}, "x", 1);
    expect_violation(state, "fragment");
    inject(*state, (struct wire_route){FIRST_CHANNEL, 0, 4, 0}, "x", 1);
    inject(*state, (struct wire_route){FIRST_CHANNEL, 0, 9, 8}, "x", 1);
    expect_violation(state, "fragment");
    inject(*state, (struct wire_route){FIRST_CHANNEL, 0, 1, 0}, "\3", 1);
    expect_violation(state, "greeting");
    inject_opening(*state);
    inject(*state, (struct wire_route){2 * FIRST_CHANNEL, 0, 1, 0}, "\1", 1);
    expect_violation(state, "fragment");
    inject_frame(*state, (struct frame){WIRE_ACK, .ack = {.count = 1, .ranges = {{0, 5000}}}});
    expect_violation(state, "frame");
    forge(*state, NULL, "\x7f", 1);
    deliver(*state, ((struct pair *)*state)->packet_length);
    expect_violation(state, "frame");
}

static struct chunk *message_of(struct pair *pair, const char *text)
{
    struct chunk *chunk = chunk_take(pair->pool, strlen(text));
    chunk->length = strlen(text);
    memcpy(chunk->data, text, chunk->length);
    return chunk;
}

/* Small numbers and few channels, so that most packets get past the first checks. */
static void inject_at_random(struct pair *pair, uint64_t *chance)
{
    static const uint8_t payload[64] = {1};
    uint32_t id = chance_between(chance, 1, 2) * WIRE_GENERATION_STEP + chance_next(chance) % 2 +
                  chance_of(chance, 0.3) * WIRE_OPENED_BY_RECEIVER;
    uint64_t amount = chance_next(chance) >> chance_between(chance, 0, 63);
    uint64_t number = chance_next(chance) % statistics_of(pair).sent_packets;
    unsigned size = chance_of(chance, 0.9) ? 2 : chance_between(chance, 2, CHUNK_CAPACITY);
    uint8_t noise[24] = {chance_between(chance, WIRE_ACK, WIRE_ANSWER)};
    switch (chance_next(chance) % 16) {
    case 0:
        noise[chance_between(chance, 1, sizeof(noise) - 1)] = chance_next(chance);
        forge(pair, NULL, noise, chance_between(chance, 0, sizeof(noise)));
        deliver(pair, pair->packet_length);
        break;
    case 1:
        inject_frame(pair, (struct frame){WIRE_CLOSE, .close = {id, "why"}});
        break;
    case 2:
    case 3:
        inject_frame(pair,
                     (struct frame){WIRE_CREDIT, .credit = {id, amount, amount % 200000, amount}});
        break;
    case 4:
    case 5:
        inject_frame(pair, (struct frame){WIRE_ACK, .ack = {amount, 1, {{number, number + 1}}}});
        break;
    default:
        inject(pair,
               (struct wire_route){id, chance_next(chance) % 4, size, chance_next(chance) % 2},
               payload, 1);
    }
}

/* False once the connection has ended. */
static bool answer_events(struct pair *pair)
{
    struct link_event event;
    while (connection_next_event(pair->ends[NEAR], &event)) {
        if (event.kind == LINK_ENDED)
            return false;
        if (event.kind == LINK_CHANNEL_CLOSED)
            channel_close(event.channel, NULL);
        if (event.kind == LINK_CHANNEL_MESSAGE) {
            channel_consumed(event.channel, chunk_cost(event.message->length));
            channel_send(event.channel, event.message);
        }
    }
    uint8_t *buffer = pair->packet;
    size_t length;
    while (connection_plan(pair->ends[NEAR], pair->now += MILLISECOND).count > 0)
        connection_fill(pair->ends[NEAR], pair->now, &buffer, 1, &length);
    return true;
}

static void a_confused_peer_does_no_harm(void **state)
{
    unsigned survived = 0;
    for (uint64_t seed = 0; seed < 2000; seed++) {
        struct pair *pair = *state;
        uint64_t chance = seed;
        channel_send(channel_open(pair->ends[NEAR], STREAM_LIVE, "", 0, NULL),
                     message_of(pair, "a"));
        for (unsigned step = 0; step < 100 && answer_events(pair); step++, survived++) {
            inject_at_random(pair, &chance);
            assert_true(pair->budgets.receive.reserved <= pair->budgets.receive.limit);
        }
        start_again(state);
    }
    assert_true(survived > 5 * 2000);
}

static void a_slot_is_free_once_both_ends_have_closed(void **state)
{
    struct pair *pair = *state;
    struct channel *last = NULL;
    for (unsigned i = 0; i < WIRE_CHANNELS; i++)
        assert_non_null(last = channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL));
    exchange(pair);
    struct channel *accepted = NULL;
    for (unsigned i = 0; i < WIRE_CHANNELS; i++)
        accepted = expect_event(pair, FAR, LINK_CHANNEL_OPENED).channel;

    char reason[2 * STREAM_REASON_MAX] = {0};
    channel_close(last, memset(reason, 'r', sizeof(reason) - 1));
    exchange(pair);
    assert_int_equal(strlen(expect_event(pair, FAR, LINK_CHANNEL_CLOSED).reason), WIRE_REASON_MAX);
    assert_null(channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL));
    channel_close(accepted, NULL);
    exchange(pair);

    channel_send(channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL),
                 message_of(pair, "new"));
    exchange(pair);
    expect_event(pair, FAR, LINK_CHANNEL_OPENED);
    expect_message(pair, FAR, "new");
}

static void nothing_is_released_before_the_greeting_has_arrived(void **state)
{
    struct pair *pair = *state;
    struct channel *channel = channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL);
    uint8_t *lost = pair->packet;
    size_t length;
    connection_plan(pair->ends[NEAR], pair->now);
    assert_int_equal(connection_fill(pair->ends[NEAR], pair->now, &lost, 1, &length), 1);
    channel_send(channel, message_of(pair, "first"));
    exchange(pair);
    expect_no_event(pair, NEAR);

    pair->now += SECOND;
    exchange(pair);
    assert_int_equal(expect_event(pair, NEAR, LINK_CHANNEL_ROOM).released, chunk_cost(5));
    expect_event(pair, FAR, LINK_CHANNEL_OPENED);
    expect_message(pair, FAR, "first");
}

static void an_answer_carries_the_acknowledgement(void **state)
{
    struct pair *pair = *state;
    struct channel *channels[2] = {channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL)};
    exchange(pair);
    channels[FAR] = expect_event(pair, FAR, LINK_CHANNEL_OPENED).channel;
    for (unsigned turn = 0; turn < 4; turn++) {
        unsigned from = turn % 2;
        channel_send(channels[from], message_of(pair, "word"));
        assert_true(pass_burst(pair, from));
        assert_false(pass_burst(pair, !from));
        expect_message(pair, !from, "word");
        if (turn > 0)
            expect_event(pair, !from, LINK_CHANNEL_ROOM);
    }

    pair->now = connection_deadline(pair->ends[NEAR]);
    exchange(pair);
    expect_event(pair, FAR, LINK_CHANNEL_ROOM);
    assert_int_equal(statistics_of(pair).probe_timeouts, 0);
}

static void closing_tells_the_peer_and_returns_shared_chunks(void **state)
{
    struct pair *pair = *state;
    struct chunk *shared = message_of(pair, "shared");
    channel_send(channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL), chunk_ref(shared));
    connection_close(pair->ends[NEAR], "shutting down");
    assert_null(channel_open(pair->ends[NEAR], STREAM_LIVE, NULL, 0, NULL));
    exchange(pair);
    assert_int_equal(expect_event(pair, NEAR, LINK_ENDED).end, CONNECTION_CLOSED_HERE);
    assert_string_equal(expect_event(pair, FAR, LINK_ENDED).reason, "shutting down");
    assert_int_equal(connection_deadline(pair->ends[FAR]), NEVER);
    start_again(state);
    assert_int_equal(shared->references, 1);
    chunk_unref(shared);
}

int main(void)
{
    struct CMUnitTest tests[] = {
        cmocka_unit_test(bad_datagrams_are_counted_by_cause_and_change_nothing),
        cmocka_unit_test(the_id_is_read_only_from_this_version),
        cmocka_unit_test(a_damaged_packet_never_overwrites_received_bytes),
        cmocka_unit_test(a_message_in_too_many_pieces_waits_for_its_gaps),
        cmocka_unit_test(going_beyond_credit_ends_the_connection),
        cmocka_unit_test(a_stream_without_a_greeting_holds_no_memory),
        cmocka_unit_test(loose_channels_hold_little_until_they_are_adopted),
        cmocka_unit_test(nonsense_ends_the_connection),
        cmocka_unit_test(a_confused_peer_does_no_harm),
        cmocka_unit_test(a_slot_is_free_once_both_ends_have_closed),
        cmocka_unit_test(nothing_is_released_before_the_greeting_has_arrived),
        cmocka_unit_test(an_answer_carries_the_acknowledgement),
        cmocka_unit_test(closing_tells_the_peer_and_returns_shared_chunks),
    };
    for (size_t i = 0; i < sizeof(tests) / sizeof(*tests); i++) {
        tests[i].setup_func = set_up;
        tests[i].teardown_func = tear_down;
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
