/* What a port that bypasses the kernel gets from the wire: UDP, ARP, neighbour discovery, ping. */
#include "nic/address.h"
#include "nic/frame.h"
#include "nic/responder.h"
#include "tests/fuzz/fuzz.h"

static struct identity machine(bool is_ipv6, uint8_t number)
{
    uint8_t four[4] = {10, 9, 0, number};
    uint8_t six[16] = {0xfd, 9, [15] = number};

    return (struct identity){host_from_bytes(is_ipv6 ? AF_INET6 : AF_INET, is_ipv6 ? six : four),
                             {{2, 0, 0, 0, 0, number}}};
}

static struct frame_path path_between(bool is_ipv6)
{
    struct identity from = machine(is_ipv6, 2), to = machine(is_ipv6, 1);

    return (struct frame_path){from.hardware, to.hardware, from.host, to.host, 1, 2};
}

static bool read_datagram(struct bytes input, struct encoder *again)
{
    struct frame_path path = {0};
    size_t length = frame_parse(input.data, input.length, &path);

    if (length == 0)
        return false;
    again->at += frame_headers_size(&path);
    encode_raw(again, input.data + frame_headers_size(&path), length);
    frame_write_headers(again->start, &path, length, true);
    return true;
}

static void sow_datagram(struct encoder *out)
{
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        struct frame_path path = path_between(is_ipv6);

        frame_write_headers(out->start, &path, 8, true);
        fuzz_seed(out->start, frame_headers_size(&path) + 8);
    }
}

static void mend_icmp(uint8_t *frame, size_t length, bool is_ipv6)
{
    struct frame_path path;
    size_t size = frame_parse_packet(frame, length, is_ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP, &path);

    if (size < 4)
        return;

    uint8_t *message = frame + frame_packet_offset(&path);

    message[2] = message[3] = 0;

    uint16_t sum = is_ipv6 ? frame_checksum_between(&path, IPPROTO_ICMPV6, message, size)
                           : frame_checksum(message, size);

    memcpy(message + 2, &sum, sizeof(sum));
}

static bool read_question(struct bytes input, struct encoder *again)
{
    static uint8_t answer[RESPONDER_FRAME_MAX];
    bool is_answered = false;

    (void)again;
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        struct identity self = machine(is_ipv6, 1), neighbour;

        mend_icmp((uint8_t *)input.data, input.length, is_ipv6);
        is_answered |= responder_answer(&self, input.data, input.length, answer, &neighbour) > 0;
    }
    return is_answered;
}

static void sow_question(struct encoder *out)
{
    for (int is_ipv6 = 0; is_ipv6 <= 1; is_ipv6++) {
        struct identity asker = machine(is_ipv6, 2);
        struct frame_path path = path_between(is_ipv6);
        uint8_t ping[16] = {is_ipv6 ? 128 : 8};

        fuzz_seed(out->start, responder_ask(&asker, &path.destination, out->start));
        frame_write_packet(out->start, &path, is_ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
                           sizeof(ping));
        memcpy(out->start + frame_packet_offset(&path), ping, sizeof(ping));
        fuzz_seed(out->start, frame_packet_offset(&path) + sizeof(ping));
    }
}

const struct fuzz_parser fuzz_parsers[] = {
    {"datagram", read_datagram, sow_datagram},
    {"responder", read_question, sow_question},
    {0},
};
