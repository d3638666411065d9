#include "controlplane/volume/disk/medium.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/base/units.h"
#include "controlplane/base/zeros.h"
#include "controlplane/volume/disk/device.h"
#include "controlplane/volume/disk/io.h"
#include "controlplane/volume/request.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SEARCH_STEP = 256 * 1024,
    FINGERPRINT_DIGITS = 32,
};

static bool explain_refusal(const char *path, bool is_device, int cause, GError **error)
{
    if (cause == -ENOENT)
        error_set(error, "%s does not exist: bring it back, or run `spate store reset`", path);
    else if (cause == -EBUSY && is_device)
        error_set(error, "%s is mounted or in use: unmount it, or stop what uses it", path);
    else if (cause == -EBUSY)
        error_set(error, "%s is in use by another store, daemon or program: stop that first", path);
    else
        return error_set(error, "cannot open %s for writing: %s", path, g_strerror(-cause));
    return error_mark_outage(error);
}

static bool take_hold(struct medium *medium, GError **error)
{
    struct stat status;

    if (stat(medium->path, &status) != 0)
        return explain_refusal(medium->path, false, -errno, error);

    bool is_device = S_ISBLK(status.st_mode);

    if (!is_device && !S_ISREG(status.st_mode))
        return error_set(error, "%s is neither a file nor a block device: name a raw image",
                         medium->path);
    medium->fd = io_open_alone(medium->path, is_device ? O_EXCL : 0);
    return medium->fd >= 0 || explain_refusal(medium->path, is_device, medium->fd, error);
}

static bool place_records_beside(struct medium *medium, GError **error)
{
    g_autofree char *resolved = realpath(medium->path, NULL);

    if (!resolved)
        return explain_refusal(medium->path, false, -errno, error);

    g_autofree char *loop = device_looping(resolved);

    medium->records_path = g_strconcat(resolved, IMAGE_RECORDS_SUFFIX, NULL);
    if (!loop)
        return true;
    error_set(error, "%s is in use by /dev/%s: unmount and detach that first", medium->path, loop);
    return error_mark_outage(error);
}

static void place_records_at_home(struct medium *medium, const char *home)
{
    bool is_unique;
    g_autofree char *fingerprint = device_fingerprint(medium->device, &is_unique);
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, fingerprint, -1);

    medium->is_anonymous = !is_unique;
    medium->records_path =
        g_strdup_printf("%s/device-%.*s.spate", home, FINGERPRINT_DIGITS, digest);
}

static int measure(struct medium *medium)
{
    off_t end = lseek(medium->fd, 0, SEEK_END);

    if (end < 0)
        return -errno;
    medium->size = (uint64_t)end;
    return 0;
}

static bool examine(struct medium *medium, const char *home, GError **error)
{
    struct stat status;
    int result = fstat(medium->fd, &status) == 0 ? measure(medium) : -errno;

    if (result != 0)
        return explain_refusal(medium->path, false, result, error);
    if (!S_ISBLK(status.st_mode))
        return place_records_beside(medium, error);
    /* Its cache outlives its users, and knows nothing of writes by another name or host. */
    result = file_forget_cache(medium->fd);
    if (result != 0)
        return explain_refusal(medium->path, true, result, error);
    medium->device = status.st_rdev;
    place_records_at_home(medium, home);
    return true;
}

static struct medium *medium_new(const char *path)
{
    struct medium *medium = g_new0(struct medium, 1);

    medium->fd = -1;
    medium->path = g_strdup(path);
    return medium;
}

struct medium *medium_open(struct image_place place, GError **error)
{
    struct medium *medium = medium_new(place.path);

    if (take_hold(medium, error) && examine(medium, place.home, error))
        return medium;
    medium_close(medium);
    return NULL;
}

static int allot(struct medium *medium, uint64_t size)
{
    if (ftruncate(medium->fd, (off_t)size) != 0 || fsync(medium->fd) != 0)
        return -errno;
    return file_sync_name(medium->path);
}

struct medium *medium_create(struct image_place place, uint64_t size, GError **error)
{
    struct medium *medium = medium_new(place.path);

    medium->fd = io_open_alone(place.path, O_CREAT | O_EXCL);

    int result = medium->fd < 0 ? medium->fd : allot(medium, size);

    if (result == 0 && examine(medium, place.home, error))
        return medium;
    if (result == -EFBIG)
        error_set(error, "cannot create %s: its file system holds no file of that size",
                  place.path);
    else if (result == -EEXIST)
        error_set(error, "%s is a link to nothing: remove it, or name the image", place.path);
    else if (result != 0)
        error_set(error, "cannot create %s: %s", place.path, g_strerror(-result));
    if (medium->fd >= 0)
        unlink(place.path);
    medium_close(medium);
    return NULL;
}

void medium_close(struct medium *medium)
{
    io_close(&medium->fd);
    g_free(medium->path);
    g_free(medium->records_path);
    g_free(medium);
}

bool medium_check_size(const char *path, uint64_t size, GError **error)
{
    if (size == 0)
        return error_set(error, "%s is empty: remove it, and give --size to create it", path);
    if (size > VOLUME_SIZE_MAX)
        return error_set(error, "%s cannot have a size of %s: the most is %s", path,
                         units_size((double)size).text, units_size(VOLUME_SIZE_MAX).text);
    if (size % VOLUME_SECTOR != 0)
        return error_set(error,
                         "%s cannot have a size of %" PRIu64 " bytes: it must be a multiple of %d",
                         path, size, VOLUME_SECTOR);
    return true;
}

int medium_grow(struct medium *medium, uint64_t size)
{
    int result = measure(medium);

    if (result != 0 || size <= medium->size)
        return result;
    if (medium->device)
        return -EOPNOTSUPP;
    return ftruncate(medium->fd, (off_t)size) == 0 ? measure(medium) : -errno;
}

uint64_t medium_next_data(const struct medium *medium, uint64_t offset)
{
    if (offset >= medium->size)
        return DISK_NONE;

    off_t found = medium->device ? (off_t)offset : lseek(medium->fd, (off_t)offset, SEEK_DATA);

    if (found < 0)
        return errno == ENXIO ? DISK_NONE : offset;
    return (uint64_t)found < medium->size ? (uint64_t)found : DISK_NONE;
}

enum medium_content medium_content(const struct medium *medium, uint64_t limit)
{
    uint8_t *buffer = g_malloc(SEARCH_STEP);
    enum medium_content content = MEDIUM_BLANK;
    uint64_t offset = 0;

    /* Space that is only reserved counts as data once it has been read ahead. */
    if (!medium->device)
        posix_fadvise(medium->fd, 0, 0, POSIX_FADV_RANDOM);
    for (uint64_t searched = 0; content == MEDIUM_BLANK; searched += SEARCH_STEP) {
        offset = medium_next_data(medium, offset);
        if (offset == DISK_NONE)
            break;
        if (searched >= limit)
            content = MEDIUM_UNKNOWN;
        else if (io_read(medium->fd, buffer, SEARCH_STEP, offset) != 0 ||
                 !is_all_zeros(buffer, SEARCH_STEP))
            content = MEDIUM_HOLDS_DATA;
        offset += SEARCH_STEP;
    }
    posix_fadvise(medium->fd, 0, 0, POSIX_FADV_NORMAL);
    g_free(buffer);
    return content;
}

const char *medium_format(const struct medium *medium)
{
    static const struct {
        const char *name;
        size_t offset;
        size_t length;
        const char *magic;
    } formats[] = {
        {"qcow2", 0, 4, "QFI\xfb"},
        {"QED", 0, 4, "QED\0"},
        {"VMDK", 0, 4, "KDMV"},
        {"VMDK", 0, 21, "# Disk DescriptorFile"},
        {"VHD", 0, 8, "conectix"},
        {"VHDX", 0, 8, "vhdxfile"},
        {"VDI", 64, 4, "\x7f\x10\xda\xbe"},
        {"Parallels", 0, 16, "WithoutFreeSpace"},
        {"Parallels", 0, 16, "WithouFreSpacExt"},
    };
    uint8_t head[128];

    if (io_read(medium->fd, head, sizeof(head), 0) != 0)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(formats); i++) {
        if (memcmp(head + formats[i].offset, formats[i].magic, formats[i].length) == 0)
            return formats[i].name;
    }
    return NULL;
}
