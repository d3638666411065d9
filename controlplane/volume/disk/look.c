#include "controlplane/volume/disk/look.h"

#include "controlplane/volume/disk/io.h"
#include "dataplane/checksum.h"
#include "dataplane/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* Partition tables and superblocks lie here, and mounting changes the latter. */
    SAMPLED_HEAD = 2 * 1024 * 1024,
    SAMPLES = 32,
    CLOCK_WAITS = 20,
};

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * CLOCK_SECOND + time.tv_nsec;
}

static uint64_t sum_range(uint64_t sum, int fd, uint64_t offset, size_t length)
{
    g_autofree uint8_t *bytes = g_malloc(length);

    return io_read(fd, bytes, length, offset) == 0 ? checksum(sum, bytes, length) : ~sum;
}

/* Of its first `size` bytes. */
static uint64_t sample(const struct medium *medium, uint64_t size)
{
    uint64_t sum = sum_range(0, medium->fd, 0, MIN(size, SAMPLED_HEAD));

    for (uint64_t i = 1; i <= SAMPLES && size > SAMPLED_HEAD; i++)
        sum = sum_range(sum, medium->fd, size * i / SAMPLES - IO_PAGE, IO_PAGE);
    return sum;
}

struct look look_of(const struct medium *medium)
{
    struct look look = {.size = medium->size};
    struct statx status;

    if (medium->device ||
        statx(medium->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return look;
    look.inode = status.stx_ino;
    look.born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0;
    look.modified = nanoseconds(status.stx_mtime);
    look.changed = nanoseconds(status.stx_ctime);
    return look;
}

struct look look_at_rest(const struct medium *medium)
{
    struct look look = look_of(medium);

    look.is_at_rest = true;
    if (medium->device) {
        look.samples = sample(medium, look.size);
        look.wear = device_wear(medium->device);
    }
    /* A file's times go by the kernel's tick. */
    for (int i = 0; i < CLOCK_WAITS && clock_read(CLOCK_REALTIME_COARSE) <= look.changed; i++)
        g_usleep(1000);
    return look;
}

/* A device may have been enlarged: that is how its volume grows. */
static enum likeness compare_device(const struct look *earlier, const struct medium *medium)
{
    struct device_wear wear = device_wear(medium->device);
    bool was_written = wear.era == earlier->wear.era && wear.sectors != earlier->wear.sectors;

    if (medium->size < earlier->size)
        return LOOK_OTHER;
    if (!earlier->is_at_rest)
        return LOOK_SAME;
    if (sample(medium, earlier->size) != earlier->samples)
        return medium->is_anonymous && wear.era != earlier->wear.era ? LOOK_OTHER : LOOK_EDITED;
    return was_written ? LOOK_EDITED : LOOK_SAME;
}

/*
 * A crash can come between growing a file and recording that, but not after a write up there. One
 * that is all a hole may have been made anew.
 */
static bool has_grown_by_a_hole(const struct look *earlier, const struct medium *medium)
{
    return medium->size > earlier->size && lseek(medium->fd, 0, SEEK_DATA) >= 0 &&
           lseek(medium->fd, (off_t)earlier->size, SEEK_DATA) < 0 && errno == ENXIO;
}

static enum likeness compare_file(const struct look *earlier, const struct medium *medium)
{
    struct look now = look_of(medium);
    bool is_unmodified = now.size == earlier->size && now.modified == earlier->modified;

    if (now.inode != earlier->inode || now.born != earlier->born)
        return earlier->is_at_rest && is_unmodified ? LOOK_COPIED : LOOK_OTHER;
    if (!earlier->is_at_rest)
        return now.size == earlier->size || has_grown_by_a_hole(earlier, medium) ? LOOK_SAME
                                                                                 : LOOK_EDITED;
    if (!is_unmodified)
        return LOOK_EDITED;
    return now.changed == earlier->changed ? LOOK_SAME : LOOK_TOUCHED;
}

enum likeness look_compare(const struct look *earlier, const struct medium *medium)
{
    enum likeness likeness =
        medium->device ? compare_device(earlier, medium) : compare_file(earlier, medium);

    if (!earlier->was_altered)
        return likeness;
    return likeness == LOOK_COPIED || likeness == LOOK_OTHER ? LOOK_OTHER : LOOK_EDITED;
}

void look_encode(struct encoder *out, const struct look *look)
{
    encode_byte(out, look->is_at_rest);
    encode_byte(out, look->was_altered);
    encode_word(out, look->size);
    encode_word(out, look->inode);
    encode_word(out, look->born);
    encode_word(out, look->modified);
    encode_word(out, look->changed);
    encode_word(out, look->samples);
    encode_word(out, look->wear.era);
    encode_word(out, look->wear.sectors);
}

struct look look_decode(struct decoder *in)
{
    struct look look;

    look.is_at_rest = decode_byte(in);
    look.was_altered = decode_byte(in);
    look.size = decode_word(in);
    look.inode = decode_word(in);
    look.born = decode_word(in);
    look.modified = decode_word(in);
    look.changed = decode_word(in);
    look.samples = decode_word(in);
    look.wear.era = decode_word(in);
    look.wear.sectors = decode_word(in);
    return look;
}
