#include "nic/responder.h"
#include "tests/unit/nic/endpoint.h"

#include <stdlib.h>
#include <string.h>

enum {
    IP = 14,
    ICMPV6 = IP + 40,
    ECHO_LENGTH = 21,
};

static const char *const hosts[][3] = {{"10.9.0.1", "10.9.0.2", "10.9.0.3"},
                                       {"fd09::1", "fd09::2", "fd09::3"}};

static struct identity machine(size_t family, uint8_t number)
{
    struct sockaddr_storage address = endpoint_address(hosts[family][number], 0);
    return (struct identity){address_host(&address), {{2, 0, 0, 0, 0, number}}};
}

struct outcome {
    size_t length;
    struct identity neighbour;
    uint8_t answer[RESPONDER_FRAME_MAX];
};

/* From a block of the exact length, so that the sanitizer sees any read past it. */
static struct outcome show(struct identity self, const uint8_t *frame, size_t length)
{
    uint8_t *copy = malloc(length);
    memcpy(copy, frame, length);
    struct outcome outcome;
    outcome.length = responder_answer(&self, copy, length, outcome.answer, &outcome.neighbour);
    free(copy);
    return outcome;
}

static bool is_ignored(struct identity self, const uint8_t *frame, size_t length)
{
    struct outcome outcome = show(self, frame, length);
    return outcome.length == 0 && host_is_wildcard(&outcome.neighbour.host);
}

static void assert_identity(struct identity actual, struct identity expected)
{
    assert_true(host_equal(&actual.host, &expected.host));
    assert_memory_equal(&actual.hardware, &expected.hardware, ETH_ALEN);
}

/* Makes the checksum of an ICMP message right, whatever else has been done to the frame. */
static void mend_checksum(uint8_t *frame, size_t length, size_t family)
{
    struct frame_path path;
    size_t size = frame_parse_packet(frame, length, family ? IPPROTO_ICMPV6 : IPPROTO_ICMP, &path);
    if (size < 4)
        return;
    uint8_t *message = frame + frame_packet_offset(&path);
    message[2] = message[3] = 0;
    uint16_t sum = family ? frame_checksum_between(&path, IPPROTO_ICMPV6, message, size)
                          : frame_checksum(message, size);
    memcpy(message + 2, &sum, sizeof sum);
}

static size_t write_ping(uint8_t *frame, struct identity from, struct identity to, size_t size)
{
    size_t family = host_family(&to.host) == AF_INET6;
    struct frame_path path = {from.hardware, to.hardware, from.host, to.host, 0, 0};
    frame_write_packet(frame, &path, family ? IPPROTO_ICMPV6 : IPPROTO_ICMP, size);
    uint8_t *message = frame + frame_packet_offset(&path);
    endpoint_fill(message, size, family ? 128 : 8);
    message[1] = 0;
    mend_checksum(frame, frame_packet_offset(&path) + size, family);
    return frame_packet_offset(&path) + size;
}

static void only_the_owner_of_an_address_answers_for_it(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        struct identity asker = machine(family, 0), owner = machine(family, 1);
        uint8_t frame[128];
        size_t length = responder_ask(&asker, &owner.host, frame);
        assert_int_equal(show(machine(family, 2), frame, length).length, 0);
        assert_true(is_ignored(machine(!family, 1), frame, length));

        struct outcome asked = show(owner, frame, length);
        assert_identity(asked.neighbour, asker);
        assert_memory_equal(asked.answer, &asker.hardware, ETH_ALEN);
        struct outcome answered = show(asker, asked.answer, asked.length);
        assert_identity(answered.neighbour, owner);
        assert_int_equal(answered.length, 0);

        length = responder_announce(&owner, frame);
        assert_identity(show(asker, frame, length).neighbour, owner);
        assert_true(is_ignored(owner, frame, length));
    }
}

static void a_probe_for_a_free_address_is_answered_and_teaches_nothing(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        struct identity prober = machine(family, 0), owner = machine(family, 1);
        prober.host = host_from_bytes(host_family(&owner.host), &in6addr_any);
        uint8_t frame[128];
        struct outcome outcome = show(owner, frame, responder_ask(&prober, &owner.host, frame));
        assert_int_not_equal(outcome.length, 0);
        assert_true(host_is_wildcard(&outcome.neighbour.host));
    }
}

static void a_ping_is_answered_if_it_is_whole_and_between_two_machines(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        struct identity from = machine(family, 0), self = machine(family, 1);
        uint8_t frame[RESPONDER_FRAME_MAX + 64];
        size_t length = write_ping(frame, from, self, ECHO_LENGTH);
        struct outcome outcome = show(self, frame, length);
        assert_int_equal(outcome.length, length);
        assert_int_equal(outcome.answer[length - ECHO_LENGTH], family ? 129 : 0);
        assert_memory_equal(outcome.answer + length - 17, frame + length - 17, 17);
        assert_true(is_ignored(from, outcome.answer, outcome.length));
        assert_true(is_ignored(machine(family, 2), frame, length));
        frame[length - 1]++;
        assert_true(is_ignored(self, frame, length));

        assert_true(is_ignored(self, frame, write_ping(frame, from, self, 7)));
        assert_true(is_ignored(self, frame, write_ping(frame, from, self, 9000)));
        assert_true(is_ignored(self, frame, write_ping(frame, self, self, ECHO_LENGTH)));
        struct sockaddr_storage group = endpoint_address(family ? "ff02::1" : "224.0.0.1", 0);
        from.host = address_host(&group);
        assert_true(is_ignored(self, frame, write_ping(frame, from, self, ECHO_LENGTH)));
    }
}

static void questions_that_break_the_protocol_are_ignored(void **state)
{
    (void)state;
    static const struct {
        size_t family, offset;
        uint8_t value;
    } changes[] = {
        {0, IP + 1, 6},      /* not Ethernet */
        {0, IP + 2, 0x86},   /* not IPv4 */
        {0, IP + 4, 8},      /* the length of a hardware address */
        {0, IP + 5, 16},     /* and of a host */
        {0, IP + 7, 3},      /* the operation */
        {0, IP + 8, 1},      /* from a group of NICs */
        {0, IP + 14, 224},   /* from a group of hosts */
        {1, IP + 7, 254},    /* it came through a router */
        {1, ICMPV6 + 1, 1},  /* the code */
        {1, ICMPV6 + 25, 0}, /* an option of no length */
        {1, ICMPV6 + 25, 2}, /* one that ends after the packet */
    };
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        struct identity asker = machine(changes[i].family, 0), self = machine(changes[i].family, 1);
        uint8_t frame[128];
        size_t length = responder_ask(&asker, &self.host, frame);
        frame[changes[i].offset] = changes[i].value;
        mend_checksum(frame, length, changes[i].family);
        assert_true(is_ignored(self, frame, length));
    }
}

static void damage(struct identity self, const uint8_t *frame, size_t length, size_t family)
{
    for (size_t shorter = 1; shorter < length; shorter++)
        assert_true(is_ignored(self, frame, shorter));
    for (size_t change = 0; change < 256 * length; change++) {
        uint8_t damaged[128];
        memcpy(damaged, frame, length);
        damaged[change / 256] = (uint8_t)change;
        mend_checksum(damaged, length, family);
        struct outcome outcome = show(self, damaged, length);
        assert_in_range(outcome.length, 0, ICMPV6 + 32);
        assert_false(host_equal(&outcome.neighbour.host, &self.host));
        assert_false(outcome.neighbour.hardware.ether_addr_octet[0] & 1);
    }
}

static void no_truncated_or_damaged_frame_does_harm(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        struct identity other = machine(family, 0), self = machine(family, 1);
        uint8_t frame[128];
        size_t padding = family ? 0 : 18;
        damage(self, frame, responder_ask(&other, &self.host, frame) - padding, family);
        damage(self, frame, responder_announce(&other, frame) - padding, family);
        damage(self, frame, write_ping(frame, other, self, ECHO_LENGTH), family);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_owner_of_an_address_answers_for_it),
        cmocka_unit_test(a_probe_for_a_free_address_is_answered_and_teaches_nothing),
        cmocka_unit_test(a_ping_is_answered_if_it_is_whole_and_between_two_machines),
        cmocka_unit_test(questions_that_break_the_protocol_are_ignored),
        cmocka_unit_test(no_truncated_or_damaged_frame_does_harm),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
