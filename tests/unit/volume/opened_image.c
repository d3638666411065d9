#include "tests/unit/volume/opened_image.h"

#include "controlplane/volume/ring.h"

#include <linux/loop.h>
#include <semaphore.h>
#include <sys/ioctl.h>

struct opened_image opened;

static struct ring *ring;

static struct {
    struct disk_operation *operations;
    size_t count;
    bool is_submitting;
    int error;
    sem_t done;
} batch;

static struct {
    int fd;
    char path[32];
} loops[4];

static size_t loop_count;

bool opened_prepare(const char *path, struct image_wish wish)
{
    g_clear_error(&opened.error);

    char *identity = image_prepare((struct image_place){path, yard.root}, wish, &opened.error);

    if (!identity)
        return false;
    g_free(opened.identity);
    opened.identity = identity;
    return true;
}

static void open_image(void *path)
{
    opened.disk = image_open(ring, (struct image_place){path, yard.root}, opened.identity, false,
                             &opened.error);
}

bool opened_open(const char *path)
{
    if (!ring)
        ring = ring_start((struct ring_hooks){0}, NULL);
    g_clear_error(&opened.error);
    ring_call(ring, open_image, (void *)path);
    return opened.disk != NULL;
}

static void close_image(void *unused)
{
    (void)unused;
    g_clear_pointer(&opened.disk, image_close);
}

void opened_close(void)
{
    ring_call(ring, close_image, NULL);
}

static void note_done(struct disk_operation *operation, int error)
{
    (void)operation;
    g_assert(!batch.is_submitting);
    if (batch.error == 0)
        batch.error = error;
    sem_post(&batch.done);
}

static void submit_batch(void *unused)
{
    (void)unused;
    batch.is_submitting = true;
    for (size_t i = 0; i < batch.count; i++) {
        batch.operations[i].done = note_done;
        opened.disk->calls->submit(opened.disk, &batch.operations[i]);
    }
    batch.is_submitting = false;
}

int opened_run_all(struct disk_operation *operations, size_t count)
{
    batch.operations = operations;
    batch.count = count;
    batch.error = 0;
    sem_init(&batch.done, 0, 0);
    ring_call(ring, submit_batch, NULL);
    for (size_t done = 0; done < count;)
        done += sem_wait(&batch.done) == 0;
    sem_destroy(&batch.done);
    batch.operations = NULL;
    return batch.error;
}

int opened_run(enum disk_action action, uint64_t offset, uint64_t length, const void *data)
{
    return opened_run_all(
        &(struct disk_operation){action, false, offset, length, (void *)data, NULL}, 1);
}

const char *opened_attach_loop(const char *file, unsigned logical_block)
{
    int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    struct loop_config config = {open(file, O_RDWR | O_CLOEXEC), logical_block,
                                 .info.lo_flags = LO_FLAGS_AUTOCLEAR};
    char *path = loops[loop_count].path;
    int fd;

    /* Another test may take the free one first. */
    for (;;) {
        g_snprintf(path, sizeof(loops[0].path), "/dev/loop%d", ioctl(control, LOOP_CTL_GET_FREE));
        fd = open(path, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0)
            break;
        assert_true(errno == EBUSY || errno == ENXIO);
        if (fd >= 0)
            close(fd);
    }
    close((int)config.fd);
    close(control);
    loops[loop_count++].fd = fd;
    return path;
}

int opened_teardown(void **state)
{
    if (ring) {
        opened_close();
        ring_stop(ring);
        g_clear_pointer(&ring, ring_free);
    }
    while (loop_count > 0)
        close(loops[--loop_count].fd);
    g_clear_pointer(&opened.identity, g_free);
    g_clear_error(&opened.error);
    return yard_teardown(state);
}

void opened_assert_error(const char *part)
{
    if (!opened.error || !strstr(opened.error->message, part))
        fail_msg("expected \"%s\", got: %s", part,
                 opened.error ? opened.error->message : "success");
}
