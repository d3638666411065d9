/* A heading, the CRC64 of the rest, words, and the key. All that changes is in the first sector. */
#include "controlplane/store/dir/bookmark.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/file_io.h"
#include "controlplane/store/dir/node.h"
#include "dataplane/checksum.h"

#include <unistd.h>

#define HEADING "spate partial 1\n"

enum {
    HEADING_LENGTH = sizeof(HEADING) - 1,
    BODY_AT = HEADING_LENGTH + sizeof(uint64_t),
    BOOKMARK_MAX = BODY_AT + 12 * sizeof(uint64_t) + KEY_MAX + 1,
};

static void encode_body(struct encoder *out, const struct bookmark *bookmark)
{
    for (size_t i = 0; i < G_N_ELEMENTS(bookmark->edition.words); i++)
        encode_word(out, bookmark->edition.words[i]);
    encode_word(out, bookmark->size);
    encode_word(out, bookmark->sparse);
    encode_word(out, bookmark->reached.offset);
    encode_word(out, bookmark->reached.sum);
    encode_word(out, bookmark->reached.is_unproven);
    encode_word(out, bookmark->seal.id);
    encode_word(out, bookmark->seal.size);
    encode_word(out, bookmark->seal.modified_ns);
    encode_word(out, bookmark->seal.changed_ns);
    encode_string(out, bookmark->key);
}

static bool decode_body(struct decoder *in, struct bookmark *bookmark)
{
    for (size_t i = 0; i < G_N_ELEMENTS(bookmark->edition.words); i++)
        bookmark->edition.words[i] = decode_word(in);
    bookmark->size = decode_word(in);
    bookmark->sparse = decode_word(in);
    bookmark->reached.offset = decode_word(in);
    bookmark->reached.sum = decode_word(in);
    bookmark->reached.is_unproven = decode_word(in);
    bookmark->seal.id = decode_word(in);
    bookmark->seal.size = decode_word(in);
    bookmark->seal.modified_ns = decode_word(in);
    bookmark->seal.changed_ns = decode_word(in);
    const char *key = decode_string(in, KEY_MAX);
    if (in->failed || bookmark->reached.offset >= bookmark->size)
        return false;
    bookmark->key = g_strdup(key);
    return true;
}

int bookmark_write(int directory, const char *name, const struct bookmark *bookmark)
{
    uint8_t data[BOOKMARK_MAX];
    struct encoder head = encoder_over(data, BODY_AT);
    struct encoder body = encoder_over(data + BODY_AT, sizeof(data) - BODY_AT);
    encode_body(&body, bookmark);
    encode_raw(&head, HEADING, HEADING_LENGTH);
    encode_word(&head, checksum(0, body.start, encoded_length(&body)));

    int fd = or_errno(
        openat(directory, name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600));
    int result = fd < 0 ? fd : file_write(fd, data, BODY_AT + encoded_length(&body), 0);
    if (result == 0)
        result = or_errno(fdatasync(fd));
    node_close(&fd);
    return result;
}

bool bookmark_read(int directory, const char *name, struct bookmark *bookmark)
{
    uint8_t data[BOOKMARK_MAX];
    int fd = node_open_to_read(directory, name, 0, false);
    ssize_t length = fd < 0 ? -1 : pread(fd, data, sizeof(data), 0);
    node_close(&fd);
    if (length < BODY_AT || memcmp(data, HEADING, HEADING_LENGTH) != 0)
        return false;
    struct decoder in = decoder_over(data + HEADING_LENGTH, length - HEADING_LENGTH);
    return decode_word(&in) == checksum(0, data + BODY_AT, length - BODY_AT) &&
           decode_body(&in, bookmark);
}
