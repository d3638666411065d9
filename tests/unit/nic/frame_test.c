#include "nic/frame.h"
#include "tests/unit/nic/endpoint.h"

#include <stdlib.h>
#include <string.h>

enum {
    PAYLOAD = 21,
    IP = 14
};

static const char *const hosts[][2] = {{"10.9.0.1", "10.9.0.2"}, {"fd09::1", "fd09::2"}};

static size_t build(uint8_t *frame, struct frame_path *path, size_t family)
{
    struct sockaddr_storage source = endpoint_address(hosts[family][0], 1000);
    struct sockaddr_storage destination = endpoint_address(hosts[family][1], 2000);
    *path = (struct frame_path){
        .source = address_host(&source),
        .destination = address_host(&destination),
        .source_port = address_port(&source),
        .destination_port = address_port(&destination),
    };
    endpoint_fill(frame + frame_headers_size(path), PAYLOAD, 0);
    frame_write_headers(frame, path, PAYLOAD, true);
    return frame_headers_size(path) + PAYLOAD;
}

/* From a block of the exact length, so that the sanitizer sees any read past it. */
static size_t parse(const uint8_t *frame, size_t length)
{
    uint8_t *copy = malloc(length);
    memcpy(copy, frame, length);
    struct frame_path path;
    size_t payload = frame_parse(copy, length, &path);
    free(copy);
    assert_true(payload == 0 || frame_headers_size(&path) + payload <= length);
    return payload;
}

static void a_frame_parses_to_what_was_written_despite_padding(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        uint8_t frame[128] = {0};
        struct frame_path written, parsed = {0};
        build(frame, &written, family);
        assert_int_equal(frame_parse(frame, sizeof frame, &parsed), PAYLOAD);
        assert_memory_equal(&parsed, &written, sizeof parsed);
    }
}

static void no_truncated_or_damaged_frame_reaches_past_its_end(void **state)
{
    (void)state;
    for (size_t family = 0; family < 2; family++) {
        uint8_t frame[128];
        struct frame_path path;
        size_t length = build(frame, &path, family);
        for (size_t shorter = 1; shorter < length; shorter++)
            assert_int_equal(parse(frame, shorter), 0);
        for (size_t bit = 0; bit < 8 * length; bit++) {
            frame[bit / 8] ^= 1U << bit % 8;
            size_t payload = parse(frame, length);
            assert_true(payload == 0 || payload == PAYLOAD);
            frame[bit / 8] ^= 1U << bit % 8;
        }
    }
}

static void fragments_options_and_other_protocols_are_refused(void **state)
{
    (void)state;
    static const struct {
        size_t family, offset;
        uint8_t value;
    } changes[] = {
        {0, IP, 0x46},  {0, IP + 6, 0x20},
        {0, IP + 7, 1}, {0, IP + 9, IPPROTO_TCP},
        {1, IP, 0x40},  {1, IP + 6, IPPROTO_FRAGMENT},
    };
    for (size_t i = 0; i < sizeof changes / sizeof changes[0]; i++) {
        uint8_t frame[128];
        struct frame_path path;
        size_t length = build(frame, &path, changes[i].family);
        frame[changes[i].offset] = changes[i].value;
        assert_int_equal(parse(frame, length), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_parses_to_what_was_written_despite_padding),
        cmocka_unit_test(no_truncated_or_damaged_frame_reaches_past_its_end),
        cmocka_unit_test(fragments_options_and_other_protocols_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
