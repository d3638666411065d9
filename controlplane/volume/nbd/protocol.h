/* The part of the NBD protocol that is spoken here, and its limits. Numbers are big-endian. */
#pragma once

#include "controlplane/base/codec.h"

#define NBD_GREETING_MAGIC UINT64_C(0x4e42444d41474943)
#define NBD_OPTION_MAGIC UINT64_C(0x49484156454f5054)
#define NBD_OPTION_REPLY_MAGIC UINT64_C(0x3e889045565a9)
#define NBD_REQUEST_MAGIC UINT32_C(0x25609513)
#define NBD_REPLY_MAGIC UINT32_C(0x67446698)

enum {
    NBD_OPTION_HEADER = 16,
    NBD_REQUEST_HEADER = 28,
    NBD_REPLY_HEADER = 16,
    NBD_NAME_MAX = 4096,
    NBD_OPTION_MAX = 2 * NBD_NAME_MAX,
    NBD_PREFERRED_BLOCK = 4096,
    NBD_PAYLOAD_MAX = 32 * 1024 * 1024,
    NBD_CLIENTS_MAX = 64,     /* of one volume; the next is refused */
    NBD_HANDSHAKES_MAX = 256, /* under way at once; the next puts out the oldest */
};

enum nbd_handshake_flag {
    NBD_FLAG_FIXED_NEWSTYLE = 1 << 0,
    NBD_FLAG_NO_ZEROES = 1 << 1,
};

enum nbd_option {
    NBD_OPT_EXPORT_NAME = 1,
    NBD_OPT_ABORT = 2,
    NBD_OPT_LIST = 3,
    NBD_OPT_STARTTLS = 5,
    NBD_OPT_INFO = 6,
    NBD_OPT_GO = 7,
};

#define NBD_REP_ACK UINT32_C(1)
#define NBD_REP_SERVER UINT32_C(2)
#define NBD_REP_INFO UINT32_C(3)
#define NBD_REP_ERR_UNSUP UINT32_C(0x80000001)
#define NBD_REP_ERR_POLICY UINT32_C(0x80000002)
#define NBD_REP_ERR_INVALID UINT32_C(0x80000003)
#define NBD_REP_ERR_UNKNOWN UINT32_C(0x80000006)
#define NBD_REP_ERR_TOO_BIG UINT32_C(0x80000009)

enum nbd_information {
    NBD_INFO_EXPORT = 0,
    NBD_INFO_BLOCK_SIZE = 3,
};

enum nbd_transmission_flag {
    NBD_FLAG_HAS_FLAGS = 1 << 0,
    NBD_FLAG_SEND_FLUSH = 1 << 2,
    NBD_FLAG_SEND_FUA = 1 << 3,
    NBD_FLAG_SEND_TRIM = 1 << 5,
    NBD_FLAG_SEND_WRITE_ZEROES = 1 << 6,
    NBD_FLAG_CAN_MULTI_CONN = 1 << 8,
};

enum nbd_command_type {
    NBD_CMD_READ = 0,
    NBD_CMD_WRITE = 1,
    NBD_CMD_DISC = 2,
    NBD_CMD_FLUSH = 3,
    NBD_CMD_TRIM = 4,
    NBD_CMD_WRITE_ZEROES = 6,
};

enum nbd_command_flag {
    NBD_CMD_FLAG_FUA = 1 << 0,
    NBD_CMD_FLAG_NO_HOLE = 1 << 1,
};

enum nbd_error {
    NBD_OK = 0,
    NBD_EIO = 5,
    NBD_EINVAL = 22,
    NBD_ENOSPC = 28,
    NBD_ESHUTDOWN = 108,
};

struct nbd_request {
    uint16_t flags;
    uint16_t type;
    uint64_t cookie;
    uint64_t offset;
    uint32_t length;
};

/* `size` is in bytes, from 1 to 8. */
static inline uint64_t nbd_decode(struct decoder *in, size_t size)
{
    uint64_t value = 0;

    decode_raw(in, (uint8_t *)(&value + 1) - size, size);
    return be64toh(value);
}

static inline void nbd_encode(struct encoder *out, uint64_t value, size_t size)
{
    value = htobe64(value);
    encode_raw(out, (uint8_t *)(&value + 1) - size, size);
}

void nbd_append(GByteArray *bytes, uint64_t value, size_t size);

/* False if the magic is wrong, after which nothing in the stream can be trusted. */
bool nbd_decode_request(const uint8_t header[NBD_REQUEST_HEADER], struct nbd_request *request);
/* What it is refused with, on a volume of `size` bytes. Not for NBD_CMD_DISC, which has no reply.
 */
enum nbd_error nbd_check_request(const struct nbd_request *request, uint64_t size);
void nbd_encode_reply(uint8_t header[NBD_REPLY_HEADER], uint64_t cookie, enum nbd_error error);
/* From 0 or a negative errno. */
enum nbd_error nbd_error_from(int error);
