#include "controlplane/volume/disk/sidecar.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/loop/loop.h"
#include "dataplane/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    FORMAT_VERSION = 1,
    FRONT_BYTES = SIDECAR_SLOTS_START + SLOTS_BYTES,
    /* The header's checksum covers this much in every version, and follows it. */
    HEADER_BYTES = 504,
};

G_STATIC_ASSERT(LOOK_BYTES_MAX + DISK_STATE_MAX <= SLOT_CONTENT_MAX);
G_STATIC_ASSERT((size_t)FRONT_BYTES <= (size_t)RECORDS_START);

static const char magic[16] = "spate records\n";

static struct sidecar *sidecar_new(int fd)
{
    struct sidecar *sidecar = g_new0(struct sidecar, 1);

    sidecar->fd = fd;
    sidecar->slot = g_aligned_alloc(1, SLOT_BYTES, IO_PAGE);
    /* Reading ahead would make large folios, and one record would dirty a whole one. */
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM);
    return sidecar;
}

void sidecar_close(struct sidecar *sidecar)
{
    g_clear_pointer(&sidecar->records, records_free);
    io_close(&sidecar->fd);
    g_aligned_free(sidecar->slot);
    g_free(sidecar);
}

static void seed_checksums(struct sidecar *sidecar)
{
    sidecar->slots.seed = checksum(0, sidecar->identity, SIDECAR_IDENTITY_DIGITS);
}

static void encode_header(const struct sidecar *sidecar, uint8_t *page)
{
    struct encoder out = encoder_over(page, HEADER_BYTES);
    struct encoder check = encoder_over(page + HEADER_BYTES, sizeof(uint64_t));

    encode_raw(&out, magic, sizeof(magic));
    encode_word(&out, FORMAT_VERSION);
    encode_word(&out, VOLUME_GEOMETRY.block);
    encode_raw(&out, sidecar->identity, SIDECAR_IDENTITY_DIGITS);
    encode_byte(&out, sidecar->had_data);
    encode_word(&check, checksum(0, page, HEADER_BYTES));
}

static int decode_header(struct sidecar *sidecar, const uint8_t *page)
{
    struct decoder in = decoder_over(page + sizeof(magic), HEADER_BYTES - sizeof(magic));
    struct decoder check = decoder_over(page + HEADER_BYTES, sizeof(uint64_t));

    if (memcmp(page, magic, sizeof(magic)) != 0 ||
        decode_word(&check) != checksum(0, page, HEADER_BYTES))
        return -EUCLEAN;
    if (decode_word(&in) != FORMAT_VERSION || decode_word(&in) != VOLUME_GEOMETRY.block)
        return -EPROTONOSUPPORT;
    decode_raw(&in, sidecar->identity, SIDECAR_IDENTITY_DIGITS);
    sidecar->had_data = decode_byte(&in);
    seed_checksums(sidecar);
    return 0;
}

static int decode_slots(struct sidecar *sidecar, const uint8_t *both)
{
    size_t length;

    if (!slots_load(&sidecar->slots, both, sidecar->slot, &length))
        return -EUCLEAN;

    struct decoder in = decoder_over(sidecar->slot, length);

    sidecar->look = look_decode(&in);
    sidecar->state_length = decoder_left(&in);
    if (in.failed || sidecar->state_length > DISK_STATE_MAX)
        return -EUCLEAN;
    decode_raw(&in, sidecar->state, sidecar->state_length);
    return 0;
}

static bool covers(const struct sidecar *sidecar, uint64_t size)
{
    struct stat status;

    return fstat(sidecar->fd, &status) == 0 && (uint64_t)status.st_size >= records_end(size);
}

int sidecar_cover(struct sidecar *sidecar, uint64_t size)
{
    if (covers(sidecar, size) || ftruncate(sidecar->fd, (off_t)records_end(size)) == 0)
        return 0;
    return -errno;
}

static int load(struct sidecar *sidecar)
{
    uint8_t *front = g_malloc(FRONT_BYTES);
    /* What a killed daemon or a failed sync left in the page cache is not to be believed. */
    int result = file_forget_front(sidecar->fd, RECORDS_START);

    if (result == 0)
        result = io_read(sidecar->fd, front, FRONT_BYTES, 0);
    if (result == 0)
        result = decode_header(sidecar, front);
    if (result == 0)
        result = decode_slots(sidecar, front + SIDECAR_SLOTS_START);
    g_free(front);
    if (result == 0 && !covers(sidecar, sidecar->look.size))
        result = -EUCLEAN;
    /* A clean stop is noted only after every record has reached the disk. */
    if (result == 0 && !sidecar->look.is_at_rest)
        result = file_forget_cache(sidecar->fd);
    if (result == 0)
        sidecar->records =
            records_open(sidecar->fd, sidecar->slots.seed, RECORDS_CACHE_PAGES, &result);
    return result;
}

struct sidecar *sidecar_open(const struct medium *medium, int *cause)
{
    int fd = io_open_alone(medium->records_path, O_NOFOLLOW);

    if (fd < 0) {
        *cause = fd;
        return NULL;
    }

    struct sidecar *sidecar = sidecar_new(fd);

    *cause = load(sidecar);
    if (*cause != 0)
        g_clear_pointer(&sidecar, sidecar_close);
    return sidecar;
}

bool sidecar_outlived_data(const struct sidecar *sidecar, const struct medium *medium)
{
    return sidecar->state_length > 0 &&
           (sidecar->had_data || records_highest(sidecar->records) > 0) &&
           medium_content(medium, MEDIUM_SEARCH_MAX) != MEDIUM_HOLDS_DATA;
}

size_t sidecar_pack(struct sidecar *sidecar, uint64_t *offset)
{
    uint8_t content[SLOT_CONTENT_MAX];
    struct encoder out = encoder_over(content, sizeof(content));

    look_encode(&out, &sidecar->look);
    encode_raw(&out, sidecar->state, sidecar->state_length);

    size_t length = slots_pack(&sidecar->slots, content, encoded_length(&out), sidecar->slot);

    *offset = SIDECAR_SLOTS_START + sidecar->slots.current * SLOT_BYTES;
    return length;
}

int sidecar_save(struct sidecar *sidecar)
{
    uint64_t offset;
    size_t length = sidecar_pack(sidecar, &offset);
    int result = file_write(sidecar->fd, sidecar->slot, length, offset);

    return result == 0 && fdatasync(sidecar->fd) != 0 ? -errno : result;
}

/* Both slots are written in full, so that no later save has to allocate. */
static int write_draft(struct sidecar *sidecar)
{
    g_autofree uint8_t *front = g_malloc0(FRONT_BYTES);

    encode_header(sidecar, front);
    slots_format(&sidecar->slots, front + SIDECAR_SLOTS_START);

    int result = file_write(sidecar->fd, front, FRONT_BYTES, 0);

    if (result == 0)
        result = sidecar_cover(sidecar, sidecar->look.size);
    return result == 0 ? sidecar_save(sidecar) : result;
}

struct sidecar *sidecar_create(const struct medium *medium, bool had_data, int *cause)
{
    g_autofree char *draft = g_strconcat(medium->records_path, ".new", NULL);

    unlink(draft);

    int fd = open(draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

    if (fd < 0) {
        *cause = -errno;
        return NULL;
    }

    struct sidecar *sidecar = sidecar_new(fd);

    snprintf(sidecar->identity, sizeof(sidecar->identity), "%016" PRIx64 "%016" PRIx64,
             loop_random(), loop_random());
    seed_checksums(sidecar);
    sidecar->had_data = had_data;
    sidecar->look = look_at_rest(medium);
    *cause = write_draft(sidecar);
    if (*cause == 0)
        *cause = rename(draft, medium->records_path) == 0 ? file_sync_name(draft) : -errno;
    if (*cause == 0)
        return sidecar;
    unlink(draft);
    sidecar_close(sidecar);
    return NULL;
}

bool sidecar_explain(const struct medium *medium, int cause, const char *remedy, GError **error)
{
    const char *path = medium->records_path;

    if (cause == -ENOENT && medium->device)
        return error_set(error,
                         "%s is not the device that was added, or its records, %s, are missing: %s",
                         medium->path, path, remedy);
    if (cause == -ENOENT)
        return error_set(error, "the records %s are missing: %s", path, remedy);
    if (cause == -EUCLEAN)
        return error_set(error, "the records %s are damaged: %s", path, remedy);
    if (cause == -EPROTONOSUPPORT)
        return error_set(error, "the records %s were written by a newer version of Spate: upgrade",
                         path);
    if (cause != -EBUSY)
        return error_set(error, "cannot use the records %s: %s", path, g_strerror(-cause));
    error_set(error,
              "the records %s are in use by another store, or by a daemon that has not ended: "
              "stop that first, or wait for its disk",
              path);
    return error_mark_outage(error);
}
