#include "controlplane/volume/nbd/protocol.h"

#include <errno.h>

void nbd_append(GByteArray *bytes, uint64_t value, size_t size)
{
    uint8_t number[sizeof value];
    struct encoder out = encoder_over(number, sizeof number);

    nbd_encode(&out, value, size);
    g_byte_array_append(bytes, number, size);
}

bool nbd_decode_request(const uint8_t header[NBD_REQUEST_HEADER], struct nbd_request *request)
{
    struct decoder in = decoder_over(header, NBD_REQUEST_HEADER);
    uint32_t magic = nbd_decode(&in, 4);

    request->flags = nbd_decode(&in, 2);
    request->type = nbd_decode(&in, 2);
    request->cookie = nbd_decode(&in, 8);
    request->offset = nbd_decode(&in, 8);
    request->length = nbd_decode(&in, 4);
    return magic == NBD_REQUEST_MAGIC;
}

static enum nbd_error check_range(const struct nbd_request *request, uint64_t size,
                                  uint32_t longest, enum nbd_error past_the_end)
{
    if (request->length == 0 || request->length > longest)
        return NBD_EINVAL;
    if (request->offset > size || request->length > size - request->offset)
        return past_the_end;
    return NBD_OK;
}

enum nbd_error nbd_check_request(const struct nbd_request *request, uint64_t size)
{
    unsigned known_flags = NBD_CMD_FLAG_FUA; /* any command may carry it */

    if (request->type == NBD_CMD_WRITE_ZEROES)
        known_flags |= NBD_CMD_FLAG_NO_HOLE;
    if (request->flags & ~known_flags)
        return NBD_EINVAL;

    switch (request->type) {
    case NBD_CMD_READ:
        return check_range(request, size, NBD_PAYLOAD_MAX, NBD_EINVAL);
    case NBD_CMD_WRITE:
        return check_range(request, size, NBD_PAYLOAD_MAX, NBD_ENOSPC);
    case NBD_CMD_TRIM:
        return check_range(request, size, UINT32_MAX, NBD_EINVAL);
    case NBD_CMD_WRITE_ZEROES:
        return check_range(request, size, UINT32_MAX, NBD_ENOSPC);
    case NBD_CMD_FLUSH:
        return request->offset == 0 && request->length == 0 ? NBD_OK : NBD_EINVAL;
    default:
        return NBD_EINVAL;
    }
}

void nbd_encode_reply(uint8_t header[NBD_REPLY_HEADER], uint64_t cookie, enum nbd_error error)
{
    struct encoder out = encoder_over(header, NBD_REPLY_HEADER);

    nbd_encode(&out, NBD_REPLY_MAGIC, 4);
    nbd_encode(&out, error, 4);
    nbd_encode(&out, cookie, 8);
}

enum nbd_error nbd_error_from(int error)
{
    switch (-error) {
    case 0:
        return NBD_OK;
    case EINVAL:
        return NBD_EINVAL;
    case ENOSPC:
    case EDQUOT:
    case EFBIG:
        return NBD_ENOSPC;
    case ESHUTDOWN:
        return NBD_ESHUTDOWN;
    default:
        return NBD_EIO;
    }
}
