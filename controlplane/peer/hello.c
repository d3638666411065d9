#include "controlplane/peer/hello.h"

#include "controlplane/base/codec.h"

#include <errno.h>
#include <glib.h>

enum {
    VERSION_AT = HELLO_HEAD_SIZE - 2,
    BODY_SIZE_AT = HELLO_HEAD_SIZE - 1,
};

size_t hello_encode(const struct hello *hello, uint8_t bytes[HELLO_SIZE_MAX])
{
    struct encoder out = encoder_over(bytes, HELLO_SIZE_MAX);

    encode_raw(&out, HELLO_MAGIC, strlen(HELLO_MAGIC));
    encode_byte(&out, hello->version);
    encode_byte(&out, 0);
    encode_word(&out, hello->instance);
    encode_number(&out, hello->serial);
    encode_number(&out, hello->tcp_port);
    encode_word(&out, hello->offer.connection_id);
    encode_number(&out, hello->offer.udp_port);
    encode_number(&out, hello->offer.largest_datagram);
    encode_number(&out, hello->offer.receive_buffer);
    encode_number(&out, hello->offer.cores);
    encode_raw(&out, &hello->offer.host, sizeof(hello->offer.host));
    encode_number(&out, hello->member);
    encode_string(&out, hello->member_name);
    bytes[BODY_SIZE_AT] = (uint8_t)(encoded_length(&out) - HELLO_HEAD_SIZE);
    return encoded_length(&out);
}

static bool decode_body(struct decoder in, struct hello *hello)
{
    hello->instance = decode_word(&in);
    hello->serial = decode_number(&in);
    hello->tcp_port = decode_at_most(&in, UINT16_MAX);
    hello->offer.connection_id = decode_word(&in);
    hello->offer.udp_port = decode_at_most(&in, UINT16_MAX);
    hello->offer.largest_datagram = decode_at_most(&in, UINT32_MAX);
    hello->offer.receive_buffer = decode_at_most(&in, UINT32_MAX);
    hello->offer.cores = decode_at_most(&in, UINT16_MAX + 1 - hello->offer.udp_port);
    decode_raw(&in, &hello->offer.host, sizeof(hello->offer.host));
    hello->member = decode_number(&in);

    const char *name = decode_string(&in, HELLO_NAME_MAX);

    g_strlcpy(hello->member_name, in.failed ? "" : name, sizeof(hello->member_name));
    return !in.failed && hello->offer.connection_id != 0 && hello->offer.udp_port != 0 &&
           hello->offer.cores != 0;
}

int hello_decode(const uint8_t *bytes, size_t size, struct hello *hello)
{
    if (size < HELLO_HEAD_SIZE)
        return 0;
    if (memcmp(bytes, HELLO_MAGIC, strlen(HELLO_MAGIC)) != 0)
        return -EBADMSG;
    hello->version = bytes[VERSION_AT];
    if (hello->version != PROTOCOL_VERSION)
        return -EPROTONOSUPPORT;

    size_t body_size = bytes[BODY_SIZE_AT];
    if (size < HELLO_HEAD_SIZE + body_size)
        return 0;
    if (!decode_body(decoder_over(bytes + HELLO_HEAD_SIZE, body_size), hello))
        return -EBADMSG;
    return (int)(HELLO_HEAD_SIZE + body_size);
}
