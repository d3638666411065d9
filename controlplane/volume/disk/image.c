#include "controlplane/volume/disk/image.h"

#include "controlplane/base/error.h"
#include "controlplane/base/file_io.h"
#include "controlplane/volume/disk/sidecar.h"
#include "controlplane/volume/disk/syncer.h"
#include "controlplane/volume/disk/transfers.h"

#include <errno.h>
#include <unistd.h>

/* The save of the state that is out. */
struct saving {
    struct ring_completion completion;
    struct disk_operation *operation;
    int fd; /* its own, or a save could take the report of a failure that a sync is owed */
    uint64_t offset;
    size_t length;
    size_t done;
    int failure; /* final: the next save would overwrite the only slot that is known to be whole */
};

struct image {
    struct disk disk;
    struct ring *ring;
    struct medium *medium;
    struct sidecar *sidecar;
    struct transfers *transfers;
    struct syncer image_syncer;
    struct syncer records_syncer;
    struct saving saving;
};

struct growth {
    struct disk_operation step;
    struct disk_operation *operation;
    struct image *image;
    uint64_t size;
};

static const char remedy[] = "put back what was there, or run `spate store reset` to take the "
                             "image as new";

static struct image *image_of(struct disk *disk)
{
    return CONTAINER_OF(disk, struct image, disk);
}

static void write_slot(struct image *image)
{
    struct saving *saving = &image->saving;
    struct io_uring_sqe *entry = ring_prepare(image->ring, &saving->completion);

    io_uring_prep_write(entry, saving->fd, image->sidecar->slot + saving->done,
                        saving->length - saving->done, saving->offset + saving->done);
    entry->rw_flags = RWF_DSYNC;
}

static void slot_written(struct ring_completion *completion, int result)
{
    struct image *image = CONTAINER_OF(completion, struct image, saving.completion);
    struct saving *saving = &image->saving;

    if (result > 0)
        saving->done += (size_t)result;
    else if (result != -EINTR && !(result == -EINVAL && io_go_cached(saving->fd)))
        saving->failure = result < 0 ? result : -EIO;
    if (saving->failure == 0 && saving->done < saving->length) {
        write_slot(image);
        return;
    }

    struct disk_operation *operation = g_steal_pointer(&saving->operation);

    operation->done(operation, saving->failure);
}

static void save_state(struct image *image, struct disk_operation *operation)
{
    struct sidecar *sidecar = image->sidecar;
    struct saving *saving = &image->saving;

    g_assert(!saving->operation && operation->length <= DISK_STATE_MAX);
    if (saving->failure != 0) {
        transfers_refuse(image->transfers, operation, saving->failure);
        return;
    }
    if (operation->length > 0)
        memcpy(sidecar->state, operation->data, operation->length);
    sidecar->state_length = operation->length;
    sidecar->look.was_altered = false;
    saving->operation = operation;
    saving->length = sidecar_pack(sidecar, &saving->offset);
    saving->done = 0;
    write_slot(image);
}

static void growth_synced(struct disk_operation *step, int error)
{
    struct growth *growth = CONTAINER_OF(step, struct growth, step);
    struct disk_operation *operation = growth->operation;
    struct image *image = growth->image;

    if (error == 0 && step->action == DISK_SYNC_IMAGE) {
        step->action = DISK_SYNC_RECORDS;
        syncer_submit(&image->records_syncer, step);
        return;
    }
    if (error == 0)
        image->disk.size = image->sidecar->look.size = MAX(image->disk.size, growth->size);
    g_free(growth);
    operation->done(operation, error);
}

static void grow(struct image *image, struct disk_operation *operation)
{
    struct medium *medium = image->medium;
    int result =
        operation->length > VOLUME_SIZE_MAX ? -EFBIG : medium_grow(medium, operation->length);

    if (result == 0)
        result = sidecar_cover(image->sidecar, medium->size);
    if (result != 0) {
        transfers_refuse(image->transfers, operation, result);
        return;
    }

    struct growth *growth = g_new(struct growth, 1);

    *growth =
        (struct growth){{DISK_SYNC_IMAGE, .done = growth_synced}, operation, image, medium->size};
    syncer_submit(&image->image_syncer, &growth->step);
}

static void submit(struct disk *disk, struct disk_operation *operation)
{
    struct image *image = image_of(disk);

    switch (operation->action) {
    case DISK_READ:
    case DISK_WRITE:
    case DISK_ZERO:
        transfers_submit(image->transfers, operation);
        break;
    case DISK_GROW:
        grow(image, operation);
        break;
    case DISK_SYNC_IMAGE:
        syncer_submit(&image->image_syncer, operation);
        break;
    case DISK_SYNC_RECORDS:
        syncer_fail(&image->records_syncer, records_write(image->sidecar->records));
        syncer_submit(&image->records_syncer, operation);
        break;
    case DISK_SAVE_STATE:
        save_state(image, operation);
        break;
    }
}

static bool get_record(struct disk *disk, uint64_t block, struct block_record *record)
{
    return records_get(image_of(disk)->sidecar->records, block, record);
}

static void put_record(struct disk *disk, uint64_t block, const struct block_record *record)
{
    records_put(image_of(disk)->sidecar->records, block, record);
}

static uint64_t next_above(struct disk *disk, uint64_t block, uint64_t sequence)
{
    uint64_t blocks = (disk->size + disk->geometry.block - 1) / disk->geometry.block;
    uint64_t found = records_next_above(image_of(disk)->sidecar->records, block, sequence);

    return found < blocks ? found : DISK_NONE;
}

static uint64_t highest_sequence(struct disk *disk)
{
    return records_highest(image_of(disk)->sidecar->records);
}

static uint64_t next_data(struct disk *disk, uint64_t offset)
{
    return medium_next_data(image_of(disk)->medium, offset);
}

static const struct disk_calls calls = {
    submit, get_record, put_record, next_above, highest_sequence, next_data,
};

/* Where a mistake is likelier than a restored backup, believing the image could cost data. */
static bool check_altered(const struct image *image, enum likeness likeness, bool is_replica,
                          GError **error)
{
    const struct medium *medium = image->medium;
    const struct look *earlier = &image->sidecar->look;

    if (medium->device && likeness == LOOK_OTHER)
        return error_set(error, "%s is not the device that was added, or has shrunk: %s",
                         medium->path, remedy);
    if (sidecar_outlived_data(image->sidecar, medium))
        return error_set(error, "%s was replaced by a blank image: %s", medium->path, remedy);
    if (likeness == LOOK_OTHER)
        return error_set(error, "%s is not the file that was added: %s", medium->path, remedy);
    if (is_replica && image->sidecar->state_length > 0 && likeness == LOOK_EDITED &&
        earlier->is_at_rest && !earlier->was_altered)
        return error_set(
            error,
            "%s was written to while it was closed, and recovery would undo that: "
            "save what you need from it, then run `spate store reset` with --overwrite",
            medium->path);
    return true;
}

/* From here on its times change, and tell nothing. */
static int note_opening(struct image *image)
{
    struct sidecar *sidecar = image->sidecar;
    int result = sidecar_cover(sidecar, image->medium->size);

    if (result == 0 && image->medium->size != sidecar->look.size && fdatasync(sidecar->fd) != 0)
        result = -errno;
    sidecar->look = look_of(image->medium);
    sidecar->look.was_altered = image->disk.was_altered;
    return result == 0 ? sidecar_save(sidecar) : result;
}

/* A failed sync may have ended its last use, and recovery must find what that lost. */
static bool forget_doubtful_cache(const struct image *image, GError **error)
{
    int result = image->sidecar->look.is_at_rest ? 0 : file_forget_cache(image->medium->fd);

    return result == 0 ||
           error_set(error, "cannot sync %s: %s", image->medium->path, g_strerror(-result));
}

static bool open_records(struct image *image, const char *identity, bool is_replica, GError **error)
{
    const struct medium *medium = image->medium;
    int cause;

    image->sidecar = sidecar_open(medium, &cause);
    if (!image->sidecar)
        return sidecar_explain(medium, cause, remedy, error);
    if (g_strcmp0(image->sidecar->identity, identity) != 0)
        return error_set(error, "the records %s are not those of this store: %s",
                         medium->records_path, remedy);

    enum likeness likeness = look_compare(&image->sidecar->look, medium);

    image->disk.was_altered = likeness != LOOK_SAME;
    if (image->disk.was_altered && !check_altered(image, likeness, is_replica, error))
        return false;
    if (!medium_check_size(medium->path, medium->size, error) ||
        !forget_doubtful_cache(image, error))
        return false;
    image->saving.fd = io_reopen(image->sidecar->fd);
    cause = image->saving.fd < 0 ? image->saving.fd : note_opening(image);
    return cause == 0 || sidecar_explain(medium, cause, remedy, error);
}

static void image_free(struct image *image)
{
    g_clear_pointer(&image->transfers, transfers_free);
    g_clear_pointer(&image->sidecar, sidecar_close);
    io_close(&image->saving.fd);
    g_clear_pointer(&image->medium, medium_close);
    g_free((void *)image->disk.state);
    g_free(image);
}

struct disk *image_open(struct ring *ring, struct image_place place, const char *identity,
                        bool is_replica, GError **error)
{
    struct image *image = g_new0(struct image, 1);

    image->saving = (struct saving){{slot_written}, .fd = -1};
    image->medium = medium_open(place, error);
    if (!image->medium || !open_records(image, identity, is_replica, error)) {
        image_free(image);
        return NULL;
    }
    image->ring = ring;
    image->transfers = transfers_new(ring, image->medium);
    image->image_syncer = (struct syncer){ring, .fd = image->medium->fd};
    image->records_syncer = (struct syncer){ring, .fd = image->sidecar->fd};
    io_go_direct(image->saving.fd);
    image->disk.calls = &calls;
    image->disk.geometry = VOLUME_GEOMETRY;
    image->disk.size = image->medium->size;
    image->disk.can_grow = !image->medium->device;
    image->disk.state = g_memdup2(image->sidecar->state, image->sidecar->state_length);
    image->disk.state_length = image->sidecar->state_length;
    return &image->disk;
}

bool image_may_hold_other_data(const struct disk *disk)
{
    return CONTAINER_OF(disk, const struct image, disk)->sidecar->had_data;
}

/* If any of it fails, the next opening finds what an unclean stop leaves. */
static void note_closing(struct image *image)
{
    struct sidecar *sidecar = image->sidecar;
    bool was_altered = sidecar->look.was_altered;

    /* Not fdatasync(): the times must be durable too. */
    if (image->image_syncer.failure || image->records_syncer.failure || image->saving.failure ||
        records_write(sidecar->records) != 0 || fsync(image->medium->fd) != 0 ||
        sidecar_cover(sidecar, image->medium->size) != 0 || fdatasync(sidecar->fd) != 0)
        return;
    sidecar->look = look_at_rest(image->medium);
    sidecar->look.was_altered = was_altered;
    sidecar_save(sidecar);
}

void image_close(struct disk *disk)
{
    note_closing(image_of(disk));
    image_free(image_of(disk));
}
