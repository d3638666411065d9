#include "dataplane/link/recovery.h"
#include "tests/sim/chance.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

enum {
    FLIGHTS = 2000,
    PACKETS_EACH = 3,
    PACKETS = FLIGHTS * PACKETS_EACH,
    STRIDE = 1000,
};

/* A flight's message number is that of its first packet. */
static void count_acknowledged(void *context, const struct fate *fate)
{
    uint8_t *times = context;
    assert_true(fate->acknowledged);
    for (unsigned i = 0; i < fate->packets; i++)
        times[fate->piece.message + fate->piece.offset / STRIDE + i]++;
}

static void send_flights(struct recovery *recovery)
{
    for (; recovery->next_number < PACKETS; recovery->next_number += PACKETS_EACH) {
        struct flight flight = {
            .first = recovery->next_number,
            .packets = PACKETS_EACH,
            .stride = STRIDE,
            .piece = {recovery->next_number, 0, PACKETS_EACH * STRIDE},
        };
        recovery_sent(recovery, 1, &flight);
    }
}

/* No time passes and packet 0 never comes, so nothing is lost and no flight is forgotten. */
static void each_packet_is_settled_once_however_ranges_repeat(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 20; seed++) {
        uint8_t times[PACKETS] = {0};
        uint8_t named[PACKETS] = {0};
        struct congestion congestion;
        struct recovery recovery;
        congestion_init(&congestion, 0);
        recovery_init(&recovery, &congestion, count_acknowledged, times);
        recovery.packet_threshold = PACKETS;
        send_flights(&recovery);

        uint64_t chance = seed;
        for (unsigned round = 0; round < 300; round++) {
            struct ack ack = {0};
            uint64_t start = chance_between(&chance, 1, PACKETS - 500);
            for (; ack.count < 4; ack.count++) {
                uint64_t length = chance_between(&chance, 1, 40);
                ack.ranges[ack.count] = (struct range){start, start + length};
                memset(named + start, 1, length);
                start += length + chance_between(&chance, 1, 80);
            }
            assert_in_range(recovery_acknowledge(&recovery, 1, &ack), 0, 1);
            assert_int_equal(memcmp(times, named, PACKETS), 0);
        }
        recovery_clear(&recovery);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_packet_is_settled_once_however_ranges_repeat),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
