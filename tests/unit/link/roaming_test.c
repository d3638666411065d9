/*
 * Two ends in virtual time. One stays at HOME; the other is behind a NAT, and reached only at the
 * place that is `mapped`. A copier may send its datagrams again from elsewhere, and arrive first.
 */
#include "dataplane/link/connection.h"
#include "dataplane/link/tuning.h"
#include "nic/address.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include <cmocka.h>

enum {
    SETTLED,
    ROAMER
};

/* A place is a port number, and all but one are on the same host. */
enum {
    NOWHERE,
    HOME,
    FIRST,
    OTHER,
    OTHER_HOST,
    COPIER,
    PLACES = 256,
};

enum {
    MESSAGE_SIZE = 5000,
    MESSAGE_TICKS = 4,
};

static const uint64_t TICK = MILLISECOND;
static const uint64_t DELAY = 20 * MILLISECOND;

struct datagram {
    TAILQ_ENTRY(datagram) under_way;
    uint64_t arrival;
    unsigned from, to;
    size_t length;
    uint8_t bytes[];
};

struct traffic {
    size_t datagrams;
    size_t bytes;
};

enum copies {
    COPIES_NONE,
    COPIES_FAST,
    COPIES_LATE,
    COPIES_DAMAGED,
    COPIES_SCATTERED, /* every other one, fast, and each from a new place */
};

struct network {
    struct connection *ends[2];
    struct link_budgets budgets;
    struct chunk_pool *pool;
    uint64_t now;
    uint64_t wake_at[2];
    TAILQ_HEAD(, datagram) datagrams;

    unsigned mapped;
    size_t longest; /* toward the roamer */
    uint64_t last_outbound, longest_quiet;
    enum copies copies;
    bool copier_relays; /* what it is sent, to the roamer */
    unsigned outbound;
    struct traffic sent_to[PLACES], heard_from[PLACES]; /* by the settled end */

    unsigned confirmations;
    struct channel *channel;
    unsigned sender;
    unsigned sent, received;
};

static struct sockaddr_storage address_of(unsigned place)
{
    struct sockaddr_storage address;
    struct in6_addr host = in6addr_loopback;
    host.s6_addr[0] = place == OTHER_HOST ? 0xfd : 0;
    address_make(&address, &host, htons(place), 0);
    return address;
}

static unsigned place_of(const struct sockaddr_storage *address)
{
    return ntohs(address_port(address));
}

static struct datagram *post(struct network *network, unsigned from, unsigned to, uint64_t delay,
                             const uint8_t *bytes, size_t length)
{
    struct datagram *datagram = malloc(sizeof(*datagram) + length);
    *datagram = (struct datagram){
        .arrival = network->now + delay, .from = from, .to = to, .length = length};
    memcpy(datagram->bytes, bytes, length);
    TAILQ_INSERT_TAIL(&network->datagrams, datagram, under_way);
    return datagram;
}

static void send_outward(struct network *network, const uint8_t *bytes, size_t length)
{
    unsigned serial = network->outbound++;
    network->longest_quiet = greater(network->longest_quiet, network->now - network->last_outbound);
    network->last_outbound = network->now;
    post(network, network->mapped, HOME, DELAY, bytes, length);
    if (network->copies == COPIES_FAST || network->copies == COPIES_LATE)
        post(network, COPIER, HOME, network->copies == COPIES_FAST ? TICK : 2 * DELAY, bytes,
             length);
    else if (network->copies == COPIES_DAMAGED)
        post(network, COPIER, HOME, TICK, bytes, length)->bytes[sizeof(struct wire_header)] ^= 1;
    else if (network->copies == COPIES_SCATTERED && serial % 2 == 0)
        post(network, COPIER + serial / 2 % (PLACES - COPIER), HOME, TICK, bytes, length);
}

static void tally(struct traffic *traffic, size_t length)
{
    traffic->datagrams++;
    traffic->bytes += length;
}

static void send_inward(struct network *network, unsigned to, const uint8_t *bytes, size_t length)
{
    tally(&network->sent_to[to], length);
    if (to == COPIER && network->copier_relays)
        post(network, HOME, network->mapped, TICK, bytes, length);
    else if (length <= network->longest)
        post(network, HOME, to, DELAY, bytes, length);
}

static void arrive(struct network *network, struct datagram *datagram)
{
    unsigned end = datagram->to == HOME ? SETTLED : ROAMER;
    struct connection *connection = network->ends[end];
    struct sockaddr_storage source = address_of(datagram->from);
    if (end == SETTLED)
        tally(&network->heard_from[datagram->from], datagram->length);
    else if (datagram->to != network->mapped)
        return;
    if (address_equal(&source, connection_address(connection)))
        connection_receive(connection, network->now, datagram->bytes, datagram->length);
    else
        connection_receive_from(connection, network->now, &source, datagram->bytes,
                                datagram->length);
    network->wake_at[end] = 0;
}

static void deliver(struct network *network)
{
    struct datagram *next;
    for (struct datagram *at = TAILQ_FIRST(&network->datagrams); at != NULL; at = next) {
        next = TAILQ_NEXT(at, under_way);
        if (at->arrival > network->now)
            continue;
        TAILQ_REMOVE(&network->datagrams, at, under_way);
        arrive(network, at);
        free(at);
    }
}

static void hear_events(struct network *network, unsigned end)
{
    struct link_event event;
    while (connection_next_event(network->ends[end], &event)) {
        assert_int_not_equal(event.kind, LINK_ENDED);
        network->confirmations += event.kind == LINK_CONFIRMED;
        if (event.kind != LINK_CHANNEL_MESSAGE)
            continue;
        assert_int_equal(event.message->data[MESSAGE_SIZE - 1], (uint8_t)network->received++);
        chunk_unref(event.message);
        channel_consumed(event.channel, chunk_cost(MESSAGE_SIZE));
    }
}

static void take_turn(struct network *network, unsigned end)
{
    struct connection *connection = network->ends[end];
    uint8_t bytes[WIRE_DATAGRAM_MAX], *buffer = bytes;
    struct link_burst burst;
    hear_events(network, end);
    while ((burst = connection_plan(connection, network->now)).count > 0) {
        unsigned to = place_of(burst.destination);
        size_t length;
        assert_int_equal(connection_fill(connection, network->now, &buffer, 1, &length), 1);
        if (end == SETTLED)
            send_inward(network, to, bytes, length);
        else
            send_outward(network, bytes, length);
    }
    hear_events(network, end);
    network->wake_at[end] = connection_deadline(connection);
    assert_true(network->wake_at[end] > network->now);
}

static void send_message(struct network *network)
{
    struct chunk *message = chunk_take(network->pool, MESSAGE_SIZE);
    message->length = MESSAGE_SIZE;
    memset(message->data, (uint8_t)network->sent++, MESSAGE_SIZE);
    channel_send(network->channel, message);
    network->wake_at[network->sender] = 0;
}

static void run_for(struct network *network, uint64_t time)
{
    for (uint64_t until = network->now + time; network->now < until; network->now += TICK) {
        deliver(network);
        if (network->channel != NULL && network->now / TICK % MESSAGE_TICKS == 0)
            send_message(network);
        for (unsigned end = SETTLED; end <= ROAMER; end++)
            if (network->wake_at[end] <= network->now)
                take_turn(network, end);
    }
}

static void start_transfer(struct network *network, unsigned sender)
{
    network->sender = sender;
    network->channel = channel_open(network->ends[sender], STREAM_LIVE, NULL, 0, NULL);
    run_for(network, SECOND / 2);
}

static void finish_transfer(struct network *network)
{
    network->channel = NULL;
    run_for(network, 5 * SECOND);
    assert_true(network->sent > 0);
    assert_int_equal(network->received, network->sent);
}

static struct connection_statistics statistics_of(const struct network *network, unsigned end)
{
    struct connection_statistics statistics;
    connection_read_statistics(network->ends[end], &statistics);
    return statistics;
}

static void expect_roamer_at(const struct network *network, unsigned place, unsigned moves)
{
    struct connection_statistics statistics = statistics_of(network, SETTLED);
    assert_int_equal(place_of(&statistics.address), place);
    assert_int_equal(statistics.moves, moves);
}

static void expect_no_amplification(const struct network *network, unsigned place)
{
    assert_in_range(network->sent_to[place].datagrams, 0, network->heard_from[place].datagrams);
    assert_in_range(network->sent_to[place].bytes, 0, network->heard_from[place].bytes);
}

static struct connection *make_end(struct network *network, unsigned end, bool address_is_claimed)
{
    return connection_new(
        &(struct connection_settings){
            .address = address_of(end == SETTLED ? FIRST : HOME),
            .address_is_claimed = address_is_claimed,
            .send_secret = {{end}},
            .receive_secret = {{!end}},
            .receive_pool = network->pool,
            .budgets = &network->budgets,
        },
        0);
}

/* Nothing has been sent yet. The settled end takes the roamer to be at FIRST. */
static int set_up(void **state)
{
    struct network *network = *state = calloc(1, sizeof(*network));
    TAILQ_INIT(&network->datagrams);
    network->pool = chunk_pool_new();
    network->budgets.receive.limit = network->budgets.send.limit = 16 << 20;
    network->mapped = FIRST;
    network->longest = WIRE_DATAGRAM_MAX;
    for (unsigned end = SETTLED; end <= ROAMER; end++)
        network->ends[end] = make_end(network, end, false);
    return 0;
}

static int tear_down(void **state)
{
    struct network *network = *state;
    network->now = NEVER;
    for (unsigned end = SETTLED; end <= ROAMER; end++)
        connection_close(network->ends[end], NULL);
    deliver(network);
    for (unsigned end = SETTLED; end <= ROAMER; end++)
        connection_free(network->ends[end]);
    chunk_pool_free(network->pool);
    free(network);
    return 0;
}

static uint64_t bandwidth_on_moving_to(struct network *network, unsigned place)
{
    uint64_t moves = statistics_of(network, SETTLED).moves;
    network->mapped = place;
    while (statistics_of(network, SETTLED).moves == moves)
        run_for(network, TICK);
    return statistics_of(network, SETTLED).bandwidth;
}

static void the_path_is_measured_anew_at_another_host_but_not_at_another_port(void **state)
{
    struct network *network = *state;
    start_transfer(network, SETTLED);
    assert_true(bandwidth_on_moving_to(network, OTHER) > 0);
    run_for(network, SECOND);
    assert_int_equal(bandwidth_on_moving_to(network, OTHER_HOST), 0);
    finish_transfer(network);
    assert_true(statistics_of(network, SETTLED).bandwidth > 0);
}

static void a_caller_is_found_at_the_port_that_its_nat_chose(void **state)
{
    struct network *network = *state;
    network->mapped = OTHER;
    run_for(network, SECOND);
    assert_int_equal(network->confirmations, 2);
    expect_roamer_at(network, OTHER, 1);
}

static void doubt_the_first_place(struct network *network)
{
    connection_free(network->ends[SETTLED]);
    network->ends[SETTLED] = make_end(network, SETTLED, true);
}

static void a_claimed_address_gets_data_once_it_has_answered(void **state)
{
    doubt_the_first_place(*state);
    start_transfer(*state, SETTLED);
    finish_transfer(*state);
    expect_roamer_at(*state, FIRST, 0);
}

static void a_claimed_address_gives_way_to_the_one_that_a_nat_chose(void **state)
{
    struct network *network = *state;
    doubt_the_first_place(network);
    network->mapped = OTHER;
    start_transfer(network, SETTLED);
    finish_transfer(network);
    expect_roamer_at(network, OTHER, 1);
}

/* The roamer acknowledges the first ping of an earlier end, which looks like a guess to the next.
 */
static void an_acknowledgement_does_not_prove_a_claimed_address(void **state)
{
    struct network *network = *state;
    run_for(network, TICK);
    doubt_the_first_place(network);
    network->longest = 0;
    network->wake_at[SETTLED] = 0;
    start_transfer(network, SETTLED);
    assert_true(network->heard_from[FIRST].datagrams > 1);
    assert_int_equal(network->confirmations, 0);
    assert_in_range(network->sent_to[FIRST].bytes, 1, MESSAGE_SIZE);
}

static void carry_on_after_moves(struct network *network, unsigned sender)
{
    start_transfer(network, sender);
    network->mapped = OTHER;
    run_for(network, 3 * SECOND);
    expect_roamer_at(network, OTHER, 1);
    network->mapped = FIRST;
    finish_transfer(network);
    expect_roamer_at(network, FIRST, 2);
}

static void a_transfer_carries_on_when_its_sender_moves(void **state)
{
    carry_on_after_moves(*state, ROAMER);
}

static void a_transfer_carries_on_when_its_receiver_moves(void **state)
{
    carry_on_after_moves(*state, SETTLED);
}

static void an_idle_link_holds_its_mapping_and_finds_a_new_one(void **state)
{
    struct network *network = *state;
    run_for(network, 60 * SECOND);
    assert_in_range(network->longest_quiet, SECOND, 2 * SECOND + 3 * DELAY);
    network->mapped = OTHER;
    run_for(network, 3 * SECOND);
    expect_roamer_at(network, OTHER, 1);
}

static void lost_challenges_are_repeated_without_amplification(void **state)
{
    struct network *network = *state;
    run_for(network, SECOND);
    network->mapped = OTHER;
    network->longest = 0;
    run_for(network, 7 * SECOND);
    expect_roamer_at(network, FIRST, 0);
    assert_true(network->sent_to[OTHER].datagrams > 3);
    expect_no_amplification(network, OTHER);
    network->longest = WIRE_DATAGRAM_MAX;
    run_for(network, SECOND);
    expect_roamer_at(network, OTHER, 1);
}

static void replayed_and_damaged_copies_get_no_reply(void **state)
{
    struct network *network = *state;
    network->copies = COPIES_LATE;
    start_transfer(network, ROAMER);
    network->copies = COPIES_DAMAGED;
    run_for(network, SECOND);
    finish_transfer(network);
    assert_true(statistics_of(network, SETTLED).drops[LINK_DROP_REPLAYED] > 100);
    assert_true(statistics_of(network, SETTLED).drops[LINK_DROP_DAMAGED] > 100);
    assert_int_equal(network->sent_to[COPIER].datagrams, 0);
}

static void a_faster_copier_that_answers_cannot_take_a_working_path(void **state)
{
    struct network *network = *state;
    network->copies = COPIES_FAST;
    network->copier_relays = true;
    run_for(network, 5 * SECOND);
    start_transfer(network, ROAMER);
    run_for(network, 2 * SECOND);
    finish_transfer(network);
    expect_roamer_at(network, FIRST, 0);
    assert_in_range(network->sent_to[COPIER].datagrams, 5, 50);
    expect_no_amplification(network, COPIER);
}

/* The roamer answers a challenge here too, but it is that of another address. */
static void a_silent_address_is_not_followed_even_if_the_path_is_dead(void **state)
{
    struct network *network = *state;
    start_transfer(network, ROAMER);
    network->mapped = OTHER;
    network->copies = COPIES_FAST;
    run_for(network, DELAY);
    network->copies = COPIES_NONE;
    run_for(network, 2 * SECOND);
    assert_true(network->sent_to[COPIER].datagrams > 0);
    expect_no_amplification(network, COPIER);
    expect_roamer_at(network, OTHER, 1);
}

static void copies_from_many_addresses_do_not_crowd_out_the_real_one(void **state)
{
    struct network *network = *state;
    start_transfer(network, ROAMER);
    network->mapped = OTHER;
    network->copies = COPIES_SCATTERED;
    run_for(network, 2 * SECOND);
    expect_roamer_at(network, OTHER, 1);
    finish_transfer(network);
    for (unsigned place = COPIER; place < PLACES; place++)
        expect_no_amplification(network, place);
}

static void a_new_path_is_probed_anew(void **state)
{
    struct network *network = *state;
    network->longest = 1300;
    run_for(network, 10 * SECOND);
    assert_in_range(statistics_of(network, SETTLED).datagram_size, 1284, 1300);
    network->mapped = OTHER;
    network->longest = WIRE_DATAGRAM_MAX;
    run_for(network, 5 * SECOND);
    assert_int_equal(statistics_of(network, SETTLED).datagram_size, 1472);
    network->mapped = FIRST;
    network->longest = 1452;
    run_for(network, 10 * SECOND);
    assert_int_equal(statistics_of(network, SETTLED).datagram_size, 1452);
}

static void the_datagram_limit_only_rises(void **state)
{
    struct network *network = *state;
    network->longest = 8952;
    run_for(network, SECOND);
    connection_raise_datagram_limit(network->ends[SETTLED], 65000);
    connection_raise_datagram_limit(network->ends[SETTLED], 1300);
    run_for(network, 10 * SECOND);
    assert_int_equal(statistics_of(network, SETTLED).datagram_size, 8952);
}

#define NETWORK_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        NETWORK_TEST(a_caller_is_found_at_the_port_that_its_nat_chose),
        NETWORK_TEST(a_claimed_address_gets_data_once_it_has_answered),
        NETWORK_TEST(a_claimed_address_gives_way_to_the_one_that_a_nat_chose),
        NETWORK_TEST(an_acknowledgement_does_not_prove_a_claimed_address),
        NETWORK_TEST(a_transfer_carries_on_when_its_sender_moves),
        NETWORK_TEST(a_transfer_carries_on_when_its_receiver_moves),
        NETWORK_TEST(an_idle_link_holds_its_mapping_and_finds_a_new_one),
        NETWORK_TEST(lost_challenges_are_repeated_without_amplification),
        NETWORK_TEST(replayed_and_damaged_copies_get_no_reply),
        NETWORK_TEST(a_faster_copier_that_answers_cannot_take_a_working_path),
        NETWORK_TEST(a_silent_address_is_not_followed_even_if_the_path_is_dead),
        NETWORK_TEST(copies_from_many_addresses_do_not_crowd_out_the_real_one),
        NETWORK_TEST(a_new_path_is_probed_anew),
        NETWORK_TEST(the_path_is_measured_anew_at_another_host_but_not_at_another_port),
        NETWORK_TEST(the_datagram_limit_only_rises),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
