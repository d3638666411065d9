#include "crypto/seal.h"

#include "crypto/gcm.h"
#include "tests/unit/crypto/harness.h"

#include <errno.h>
#include <string.h>

/* RFC 9001, appendix A.5. Its cipher is another, but has the same hash and sizes. */
#define RFC_SECRET "9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b"
#define RFC_KEY "c6d98ff3441c3fe1b2182094f69caa2ed4b716b65488960a7a984979fb23e1c8"
#define RFC_NONCE "e0459b3474bdd0e46d417eb0"
#define RFC_NEXT_SECRET "1223504755036d556342ee9361d253421a826c9ecdf3c7148684b36b714881f9"
static const uint64_t RFC_NUMBER = 654360564;

static const char BODY[] = "forty bytes that must arrive as they are";

struct packet {
    uint64_t number;
    uint64_t phase;
    uint8_t sealed[sizeof(BODY) + SEAL_TAG_SIZE];
};

struct direction {
    struct sealer *sealer;
    struct opener *opener;
};

static struct direction direction_new(const char *hex, struct seal_limits limits)
{
    struct seal_secret secret;

    from_hex(hex, secret.bytes);
    return (struct direction){sealer_new(&secret, &limits), opener_new(&secret, &limits)};
}

static void direction_free(struct direction direction)
{
    sealer_free(direction.sealer);
    opener_free(direction.opener);
}

static struct seal_header header_of(const struct packet *packet)
{
    return (struct seal_header){packet, offsetof(struct packet, sealed), packet->number,
                                packet->phase & 1};
}

static int try_seal(struct direction direction, struct packet *packet)
{
    struct seal_header header = header_of(packet);

    return sealer_seal(direction.sealer, &header, BODY, sizeof(BODY), packet->sealed);
}

static struct packet seal(struct direction direction, uint64_t number)
{
    struct packet packet;

    memset(&packet, 0, sizeof(packet));
    packet.number = number;
    packet.phase = sealer_phase(direction.sealer);
    assert_int_equal(try_seal(direction, &packet), 0);
    return packet;
}

static int open_packet(struct direction direction, struct packet packet)
{
    struct seal_header header = header_of(&packet);
    char body[sizeof(BODY)];
    int result = opener_open(direction.opener, &header, packet.sealed, sizeof(body), body);

    if (result == 0)
        assert_memory_equal(body, BODY, sizeof(body));
    return result;
}

static void derives_key_and_nonce_as_rfc_9001_does(void **state)
{
    struct direction direction = direction_new(RFC_SECRET, (struct seal_limits){0});
    struct packet packet = seal(direction, RFC_NUMBER);
    uint8_t bytes[GCM_KEY_SIZE], nonce[GCM_NONCE_SIZE], expected[sizeof(packet.sealed)];
    struct gcm_key key;

    (void)state;
    from_hex(RFC_KEY, bytes);
    from_hex(RFC_NONCE, nonce);
    gcm_expand(&key, bytes);
    gcm_encrypt(&key, &(struct gcm_message){nonce, &packet, offsetof(struct packet, sealed), BODY,
                                            expected, sizeof(BODY)});
    assert_memory_equal(packet.sealed, expected, sizeof(expected));
    direction_free(direction);
}

static void derives_the_next_key_as_rfc_9001_does(void **state)
{
    struct direction turned = direction_new(RFC_SECRET, (struct seal_limits){.packets_per_key = 1});
    struct direction published = direction_new(RFC_NEXT_SECRET, (struct seal_limits){0});
    char body[sizeof(BODY)];

    (void)state;
    seal(turned, 0);
    sealer_acknowledged(turned.sealer, 0);
    seal(turned, 1);
    struct packet packet = seal(turned, 2);
    struct seal_header header = header_of(&packet);
    assert_int_equal(header.phase, 1);
    header.phase = 0;
    assert_int_equal(opener_open(published.opener, &header, packet.sealed, sizeof(body), body), 0);
    direction_free(turned);
    direction_free(published);
}

static void refuses_every_flipped_bit_and_changes_nothing(void **state)
{
    struct direction direction = direction_new(RFC_SECRET, (struct seal_limits){0});
    struct packet packet = seal(direction, 7);

    (void)state;
    for (size_t bit = 0; bit < 8 * (offsetof(struct packet, sealed) + sizeof(packet.sealed));
         bit++) {
        struct packet damaged = packet;

        ((uint8_t *)&damaged)[bit / 8] ^= 1 << bit % 8;
        assert_int_equal(open_packet(direction, damaged), -EBADMSG);
    }
    assert_int_equal(opener_generation(direction.opener), 0);
    assert_int_equal(open_packet(direction, packet), 0);
    direction_free(direction);
}

static void every_bit_of_the_number_changes_the_nonce(void **state)
{
    struct direction direction = direction_new(RFC_SECRET, (struct seal_limits){0});
    struct packet first = seal(direction, 0);

    (void)state;
    for (unsigned bit = 0; bit < 64; bit++) {
        struct packet packet = seal(direction, UINT64_C(1) << bit);

        assert_memory_not_equal(packet.sealed, first.sealed, sizeof(BODY));
    }
    direction_free(direction);
}

static void never_seals_twice_with_one_number(void **state)
{
    struct direction direction = direction_new(RFC_SECRET, (struct seal_limits){0});

    (void)state;
    seal(direction, 5);
    assert_int_equal(try_seal(direction, &(struct packet){.number = 5}), -EINVAL);
    assert_int_equal(try_seal(direction, &(struct packet){.number = 4}), -EINVAL);
    assert_int_equal(try_seal(direction, &(struct packet){.number = UINT64_MAX}), -EINVAL);
    assert_int_equal(try_seal(direction, &(struct packet){.number = 6, .phase = 1}), -EINVAL);
    seal(direction, 6);
    direction_free(direction);
}

static void turns_over_only_once_the_peer_holds_the_key(void **state)
{
    struct direction direction =
        direction_new(RFC_SECRET, (struct seal_limits){.packets_per_key = 4});
    uint64_t number = 0;

    (void)state;
    sealer_acknowledged(direction.sealer, 3); /* not sent yet */
    while (number < 20)
        seal(direction, number++);
    assert_int_equal(sealer_generation(direction.sealer), 0);
    sealer_acknowledged(direction.sealer, 0);
    seal(direction, number++);
    assert_int_equal(sealer_generation(direction.sealer), 1);

    sealer_acknowledged(direction.sealer, 20); /* sealed with the key before */
    while (number < 40)
        seal(direction, number++);
    assert_int_equal(sealer_generation(direction.sealer), 1);
    direction_free(direction);
}

static void never_passes_the_usage_limit(void **state)
{
    struct direction direction =
        direction_new(RFC_SECRET, (struct seal_limits){.packets_per_key = UINT64_MAX});
    struct seal_header header = {0};
    uint8_t tag[SEAL_TAG_SIZE];

    (void)state;
    while (header.number <= 1 << 23 && sealer_seal(direction.sealer, &header, tag, 0, tag) == 0)
        header.number++;
    assert_int_equal(header.number, 1 << 23);
    assert_int_equal(sealer_generation(direction.sealer), 1);
    direction_free(direction);
}

static void opens_late_packets_across_many_keys(void **state)
{
    enum {
        ROUND = 8,
        ROUNDS = 300
    };
    struct direction direction =
        direction_new(RFC_SECRET, (struct seal_limits){.packets_per_key = 5});
    g_autoptr(GRand) random = g_rand_new_with_seed(2);

    (void)state;
    for (uint64_t first = 0; first < ROUNDS * ROUND; first += ROUND) {
        struct packet packets[ROUND];

        for (unsigned i = 0; i < ROUND; i++)
            packets[i] = seal(direction, first + i);
        for (int left = ROUND; left > 0; left--) {
            struct packet *chosen = &packets[g_rand_int_range(random, 0, left)];

            assert_int_equal(open_packet(direction, *chosen), 0);
            sealer_acknowledged(direction.sealer, chosen->number);
            *chosen = packets[left - 1];
        }
    }
    assert_true(opener_generation(direction.opener) > ROUNDS / 2);
    direction_free(direction);
}

static void gives_up_after_too_many_failed_tags(void **state)
{
    struct direction direction = direction_new(RFC_SECRET, (struct seal_limits){.failed_tags = 3});
    struct packet packet = seal(direction, 0);
    const struct packet forged = {0};

    (void)state;
    assert_int_equal(open_packet(direction, forged), -EBADMSG);
    assert_int_equal(open_packet(direction, forged), -EBADMSG);
    assert_int_equal(open_packet(direction, packet), 0);
    assert_int_equal(open_packet(direction, forged), -EKEYEXPIRED);
    assert_int_equal(open_packet(direction, packet), -EKEYEXPIRED);
    direction_free(direction);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(derives_key_and_nonce_as_rfc_9001_does),
        cmocka_unit_test(derives_the_next_key_as_rfc_9001_does),
        cmocka_unit_test(refuses_every_flipped_bit_and_changes_nothing),
        cmocka_unit_test(every_bit_of_the_number_changes_the_nonce),
        cmocka_unit_test(never_seals_twice_with_one_number),
        cmocka_unit_test(turns_over_only_once_the_peer_holds_the_key),
        cmocka_unit_test(never_passes_the_usage_limit),
        cmocka_unit_test(opens_late_packets_across_many_keys),
        cmocka_unit_test(gives_up_after_too_many_failed_tags),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
