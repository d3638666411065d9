#include "controlplane/store/dir/memo.h"

#include <isa-l/crc.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_STEP = 1 << 20, /* more than any record */
};

/* As stored, before the key, the target and the xattrs. */
struct header {
    uint32_t checksum; /* CRC-32 of the rest of the record */
    uint8_t kind;
    uint8_t type;
    uint8_t has_other_names;
    uint8_t unused;
    uint16_t key_length;
    uint16_t target_length;
    uint32_t xattrs_length;
    uint32_t mode;
    uint32_t owner;
    uint32_t group;
    uint32_t nanoseconds;
    int64_t seconds;
    uint64_t size;
    uint64_t id;
    uint64_t born_ns;
};

_Static_assert(sizeof(struct header) == 64 && G_BYTE_ORDER == G_LITTLE_ENDIAN, "the stored layout");

static char *append(char *at, const void *data, size_t length)
{
    if (length > 0)
        memcpy(at, data, length);
    at[length] = '\0';
    return at + length + 1;
}

static struct memo *build(const struct header *header, const void *key, const void *target,
                          const void *xattrs)
{
    struct memo *memo = g_malloc(sizeof(*memo) + header->key_length + header->target_length +
                                 header->xattrs_length + 3);
    char *own_key = (char *)(memo + 1);
    char *own_target = append(own_key, key, header->key_length);
    char *own_xattrs = append(own_target, target, header->target_length);
    append(own_xattrs, xattrs, header->xattrs_length);
    struct timespec modified = {header->seconds, header->nanoseconds};
    *memo = (struct memo){
        .kind = header->kind,
        .key = own_key,
        .item = {header->type,
                 {header->id, header->size, wrapped_ns(modified), 0},
                 header->born_ns,
                 0},
        .has_other_names = header->has_other_names,
        .attributes = {header->type, header->mode, header->owner, header->group, modified,
                       header->size, false},
        .target = own_target,
        .xattrs = {(const uint8_t *)own_xattrs, header->xattrs_length},
    };
    return memo;
}

static struct header header_of(const struct memo *memo)
{
    return (struct header){
        .kind = memo->kind,
        .type = memo->item.type,
        .has_other_names = memo->has_other_names,
        .key_length = strlen(memo->key),
        .target_length = memo->target ? strlen(memo->target) : 0,
        .xattrs_length = memo->xattrs.length,
        .mode = memo->attributes.mode,
        .owner = memo->attributes.owner,
        .group = memo->attributes.group,
        .nanoseconds = memo->attributes.modified.tv_nsec,
        .seconds = memo->attributes.modified.tv_sec,
        .size = memo->attributes.size,
        .id = memo->item.fingerprint.id,
        .born_ns = memo->item.born_ns,
    };
}

static int read_state(struct visit *visit, int fd, struct statx *state, GByteArray *xattrs)
{
    struct hold hold = {0};
    int result;
    if (S_ISDIR(state->stx_mode) && visit->store->holds) {
        result = hold_take(visit->store->holds, &hold, fd, S_IRUSR);
        if (result == 0)
            result = hold_describe(&hold, state, xattrs);
        hold_release(&hold);
    } else {
        result = node_read_xattrs((struct node){fd, true}, xattrs);
    }
    /* A key whose xattrs are out of reach must still be open to change. */
    if (result != -EACCES && result != -E2BIG)
        return result;
    g_byte_array_set_size(xattrs, 0);
    return 0;
}

int memo_capture(struct visit *visit, const char *key, struct memo **memo)
{
    struct statx state;
    char target[PATH_MAX + 1] = "";
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    struct memo found = {.kind = MEMO_STATE, .key = key, .target = target};
    int fd = visit_open_path(visit, key, &state);
    if (fd < 0 && !visit_found_nothing(fd))
        return fd;
    if (fd >= 0) {
        int result = read_state(visit, fd, &state, xattrs);
        if (result == 0 && S_ISLNK(state.stx_mode))
            result = or_errno(readlinkat(fd, "", target, PATH_MAX));
        close(fd);
        if (result < 0)
            return result;
        found.item = node_item(&state, &visit->root.state);
        found.has_other_names = found.item.link_group != 0;
        found.attributes = node_attributes(&state);
        found.xattrs = bytes_of_array(xattrs);
    }
    struct header header = header_of(&found);
    *memo = build(&header, key, target, xattrs->data);
    return 0;
}

static uint32_t checksum(const uint8_t *record, size_t length)
{
    return crc32_gzip_refl(0, record + sizeof(uint32_t), length - sizeof(uint32_t));
}

void memo_encode(const struct memo *memo, GByteArray *log)
{
    struct header header = header_of(memo);
    size_t start = log->len;
    g_byte_array_append(log, (const uint8_t *)&header, sizeof(header));
    g_byte_array_append(log, (const uint8_t *)memo->key, header.key_length);
    g_byte_array_append(log, (const uint8_t *)memo->target, header.target_length);
    g_byte_array_append(log, memo->xattrs.data, header.xattrs_length);
    header.checksum = checksum(log->data + start, log->len - start);
    memcpy(log->data + start, &header.checksum, sizeof(header.checksum));
}

/* Takes a record off `rest`. NULL if it does not begin with a whole and sound one. */
static struct memo *decode(struct bytes *rest)
{
    struct header header;
    if (rest->length < sizeof(header))
        return NULL;
    memcpy(&header, rest->data, sizeof(header));
    size_t length =
        sizeof(header) + header.key_length + header.target_length + header.xattrs_length;
    if (length > rest->length || header.checksum != checksum(rest->data, length) ||
        header.type >= ITEM_TYPES)
        return NULL;
    const uint8_t *key = rest->data + sizeof(header);
    *rest = (struct bytes){rest->data + length, rest->length - length};
    return build(&header, key, key + header.key_length,
                 key + header.key_length + header.target_length);
}

int memo_read_log(int fd, uint64_t *offset, uint64_t end, memo_handler *handle, void *context)
{
    int result = 0;
    while (result == 0 && *offset < end) {
        size_t length = MIN(end - *offset, READ_STEP);
        g_autofree uint8_t *data = g_malloc(length);
        struct bytes rest = {data, length};
        result = node_read(fd, data, length, *offset);
        for (struct memo *memo; result == 0 && (memo = decode(&rest));)
            result = handle(context, memo);
        if (rest.length == length)
            break;
        *offset += length - rest.length;
    }
    return result;
}
