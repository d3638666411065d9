#include "controlplane/base/checkup/space.h"

#include "controlplane/base/units.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

/* Little is left below both a share of the whole and an amount, so that any size of disk fits. */
struct margin {
    double share;
    double amount;
};

static const struct margin FULL = {0.01, 1 << 30};
static const struct margin LOW = {0.1, 50.0 * (1 << 30)};
static const struct margin NO_INODES = {0.01, 1000};
/* The catalog rewrites its tables in pieces of tens of MiB. */
static const double HOME_NEEDS = 32 << 20;

struct gauge {
    char *path;
    atomic_bool is_done; /* the rest is the thread's until then */
    int error;
    struct stat file;
    struct statvfs disk;
};

static void clear_gauge(void *gauge)
{
    g_free(((struct gauge *)gauge)->path);
}

void gauge_free(struct gauge *gauge)
{
    g_atomic_rc_box_release_full(gauge, clear_gauge);
}

static void *measure(void *argument)
{
    struct gauge *gauge = argument;

    if (stat(gauge->path, &gauge->file) != 0 || statvfs(gauge->path, &gauge->disk) != 0)
        gauge->error = errno;
    gauge->is_done = true;
    gauge_free(gauge);
    return NULL;
}

struct gauge *gauge_start(const char *path)
{
    struct gauge *gauge = g_atomic_rc_box_new0(struct gauge);

    gauge->path = g_strdup(path);

    GThread *thread = g_thread_try_new("gauge", measure, g_atomic_rc_box_acquire(gauge), NULL);
    if (thread) {
        g_thread_unref(thread);
    } else {
        gauge->error = EAGAIN;
        gauge->is_done = true;
        gauge_free(gauge);
    }
    return gauge;
}

bool gauge_is_done(const struct gauge *gauge)
{
    return gauge->is_done;
}

static bool is_within(struct margin margin, double left, double whole)
{
    return left < margin.share * whole && left < margin.amount;
}

static double free_bytes(const struct gauge *gauge)
{
    return (double)gauge->disk.f_bavail * (double)gauge->disk.f_frsize;
}

static bool can_fill_its_holes(const struct gauge *image)
{
    return (double)image->file.st_size - 512 * (double)image->file.st_blocks < free_bytes(image);
}

static void judge_room(struct topic topic, const struct gauge *gauge, enum space_use use)
{
    const struct statvfs *disk = &gauge->disk;
    double left = free_bytes(gauge);
    double whole = (double)disk->f_blocks * (double)disk->f_frsize;
    bool needs_room = use != SPACE_OF_VOLUME || !can_fill_its_holes(gauge);
    bool lacks_inodes = use != SPACE_OF_VOLUME &&
                        is_within(NO_INODES, (double)disk->f_favail, (double)disk->f_files);
    bool is_full = is_within(FULL, left, whole) || (use == SPACE_OF_HOME && left < HOME_NEEDS);
    g_autofree char *path = shell_word(gauge->path);
    g_autofree char *room =
        g_strdup_printf("%s of %s free at %s", units_size(left).text, units_size(whole).text, path);
    json_t *finding;

    if (lacks_inodes)
        finding = checklist_add(topic, GRADE_FAILURE, "%lu inodes are left at %s; remove files",
                                disk->f_favail, path);
    else if (needs_room && is_full)
        finding = checklist_add(topic, GRADE_FAILURE, "full, with %s; make room, or grow it", room);
    else if (needs_room && is_within(LOW, left, whole))
        finding = checklist_add(topic, GRADE_WARNING, "only %s; make room, or grow it", room);
    else {
        checklist_add(topic, GRADE_OK, "%s", room);
        return;
    }
    checklist_fix(finding, NULL, "du %s-xhd2 \"$(stat -c%%m %s)\" | sort -h | tail",
                  lacks_inodes ? "--inodes " : "", path);
}

void check_space(struct topic topic, const struct gauge *gauge, enum space_use use)
{
    g_autofree char *path = shell_word(gauge->path);

    if (!gauge->is_done)
        checklist_fix(checklist_add(topic, GRADE_FAILURE,
                                    "%s does not answer; see to its disk or its server", path),
                      NULL, "dmesg -T | tail");
    else if (gauge->error)
        checklist_add(topic, GRADE_SKIPPED, "cannot look at %s: %s", path,
                      g_strerror(gauge->error));
    else if (use == SPACE_OF_SOURCE)
        checklist_add(topic, GRADE_SKIPPED, "Spate writes nothing in a source");
    else if (S_ISBLK(gauge->file.st_mode) || gauge->disk.f_blocks == 0)
        checklist_add(topic, GRADE_SKIPPED, "%s has no free space to count", path);
    else if (gauge->disk.f_flag & ST_RDONLY)
        checklist_fix(checklist_add(topic, GRADE_FAILURE,
                                    "%s is mounted read-only; if a disk error did that, check the "
                                    "file system first",
                                    path),
                      NULL, "mount -o remount,rw \"$(stat -c%%m %s)\"", path);
    else
        judge_room(topic, gauge, use);
}
