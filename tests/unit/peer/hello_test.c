#include "controlplane/peer/hello.h"

#include "tests/unit/peer/sites.h"

#include <errno.h>

static const struct hello SAMPLE = {PROTOCOL_VERSION,
                                    0x0102,
                                    3,
                                    7440,
                                    {0x0405, 7441, 127, 128, 2, {.s6_addr = {0xfd, [15] = 7}}},
                                    9,
                                    "a:1"};
static const uint8_t SAMPLE_BYTES[] = "spate\x01\x2e"
                                      "\x02\x01\0\0\0\0\0\0"
                                      "\x03\x90\x3a"
                                      "\x05\x04\0\0\0\0\0\0"
                                      "\x91\x3a\x7f\x80\x01\x02"
                                      "\xfd\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x07"
                                      "\x09"
                                      "a:1\0";
enum {
    SAMPLE_SIZE = sizeof(SAMPLE_BYTES) - 1
};

static void has_a_fixed_encoding(void **state)
{
    uint8_t bytes[HELLO_SIZE_MAX];
    struct hello decoded;

    (void)state;
    assert_int_equal(hello_encode(&SAMPLE, bytes), SAMPLE_SIZE);
    assert_memory_equal(bytes, SAMPLE_BYTES, SAMPLE_SIZE);
    assert_int_equal(hello_decode(SAMPLE_BYTES, SAMPLE_SIZE, &decoded), SAMPLE_SIZE);
    assert_int_equal(hello_encode(&decoded, bytes), SAMPLE_SIZE);
    assert_memory_equal(bytes, SAMPLE_BYTES, SAMPLE_SIZE);
}

static void waits_for_its_size_and_skips_fields_that_it_does_not_know(void **state)
{
    uint8_t bytes[HELLO_SIZE_MAX] = {0};
    struct hello decoded;

    (void)state;
    hello_encode(&SAMPLE, bytes);
    for (size_t size = HELLO_HEAD_SIZE; size <= HELLO_SIZE_MAX; size++) {
        bytes[HELLO_HEAD_SIZE - 1] = size - HELLO_HEAD_SIZE;
        assert_int_equal(hello_decode(bytes, size - 1, &decoded), 0);
        assert_int_equal(hello_decode(bytes, size, &decoded),
                         size < SAMPLE_SIZE ? -EBADMSG : (int)size);
    }
}

static int decode_as(struct hello hello)
{
    uint8_t bytes[HELLO_SIZE_MAX];

    return hello_decode(bytes, hello_encode(&hello, bytes), &hello);
}

static void refuses_what_it_cannot_use(void **state)
{
    struct hello no_id = SAMPLE, no_port = SAMPLE, newer = SAMPLE;
    struct hello no_cores = SAMPLE, ports_run_out = SAMPLE;

    (void)state;
    no_id.offer.connection_id = 0;
    no_port.offer.udp_port = 0;
    newer.version++;
    no_cores.offer.cores = 0;
    ports_run_out.offer.udp_port = UINT16_MAX;
    assert_int_equal(decode_as(no_cores), -EBADMSG);
    assert_int_equal(decode_as(ports_run_out), -EBADMSG);
    assert_int_equal(decode_as(no_id), -EBADMSG);
    assert_int_equal(decode_as(no_port), -EBADMSG);
    assert_int_equal(decode_as(newer), -EPROTONOSUPPORT);
    assert_int_equal(hello_decode((const uint8_t *)"SSH-2.0-", 8, &newer), -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(has_a_fixed_encoding),
        cmocka_unit_test(waits_for_its_size_and_skips_fields_that_it_does_not_know),
        cmocka_unit_test(refuses_what_it_cannot_use),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
