#include "controlplane/store/s3/imprint.h"

#include "dataplane/checksum.h"

#include <endian.h>

enum {
    VERSION = 1,
    FLAG_OF_TREE = 1,
    FLAG_SAME_ETAG = 2, /* unless it is encrypted, the copy has the ETag of its source */
    NANOSECONDS_MAX = 999999999,
};

struct __attribute__((packed)) layout {
    uint8_t version;
    uint8_t flags;
    uint64_t edition_le[3];
    uint64_t seconds_le;
    uint32_t nanoseconds_le;
    uint8_t digest[16];
    uint32_t parts_le;
    uint64_t check_le;
};

_Static_assert(sizeof(struct layout) * 4 == IMPRINT_LENGTH * 3, "base64 without padding");

static uint64_t check_of(const struct layout *layout, const char *key, uint64_t size,
                         uint32_t parts)
{
    uint64_t shape[] = {htole64(size), htole64(parts)};
    uint64_t sum = checksum(0, layout, offsetof(struct layout, check_le));

    return htole64(checksum(checksum(sum, shape, sizeof(shape)), key, strlen(key)));
}

static bool keeps_etag(const struct object_facts *source, uint32_t parts)
{
    return parts == source->etag.parts &&
           (parts == 0 ? source->has_md5 : parts == 1 || source->part_size > 0);
}

char *imprint_write(const struct store_op *op, uint32_t parts)
{
    const struct attributes *attributes = &op->attributes;
    struct layout layout = {
        .version = VERSION,
        .flags = (attributes->object.is_of_tree ? FLAG_OF_TREE : 0) |
                 (keeps_etag(&attributes->object, parts) ? FLAG_SAME_ETAG : 0),
        .seconds_le = htole64(attributes->modified.tv_sec),
        .nanoseconds_le = htole32(attributes->modified.tv_nsec),
        .parts_le = htole32(attributes->object.etag.parts),
    };

    for (size_t i = 0; i < G_N_ELEMENTS(op->edition.words); i++)
        layout.edition_le[i] = htole64(op->edition.words[i]);
    memcpy(layout.digest, attributes->object.etag.digest, sizeof(layout.digest));
    layout.check_le = check_of(&layout, op->key, attributes->size, parts);
    return g_base64_encode((const uint8_t *)&layout, sizeof(layout));
}

static bool decode(const char *text, struct layout *layout)
{
    size_t length = 0;
    g_autofree uint8_t *bytes =
        strlen(text) == IMPRINT_LENGTH ? g_base64_decode(text, &length) : NULL;

    if (!bytes || length != sizeof(*layout))
        return false;
    memcpy(layout, bytes, length);
    return layout->version == VERSION;
}

bool imprint_read(const char *text, const char *key, uint64_t size, uint32_t parts,
                  struct imprint *imprint, struct timespec *modified)
{
    struct layout layout;

    if (!decode(text, &layout) || layout.check_le != check_of(&layout, key, size, parts) ||
        le32toh(layout.nanoseconds_le) > NANOSECONDS_MAX)
        return false;
    *modified = (struct timespec){le64toh(layout.seconds_le), le32toh(layout.nanoseconds_le)};
    *imprint = (struct imprint){.modified_ns = wrapped_ns(*modified),
                                .etag.parts = le32toh(layout.parts_le),
                                .is_of_tree = layout.flags & FLAG_OF_TREE,
                                .has_same_etag = layout.flags & FLAG_SAME_ETAG};
    for (size_t i = 0; i < G_N_ELEMENTS(imprint->edition.words); i++)
        imprint->edition.words[i] = le64toh(layout.edition_le[i]);
    memcpy(imprint->etag.digest, layout.digest, sizeof(layout.digest));
    return true;
}
