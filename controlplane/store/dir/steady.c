#include "controlplane/store/dir/steady.h"

#include <linux/magic.h>
#include <stdlib.h>
#include <sys/utsname.h>
#include <time.h>

enum {
    MILLISECOND = 1000000,
    /* The kernel stamps with a clock that is up to a tick behind, or with the exact time. */
    TICK_MAX = 20 * MILLISECOND,
};

/* A file system's granularity shows in its times: FAT counts in two seconds, exFAT in 10 ms. */
static int64_t granularity(uint64_t changed_ns)
{
    if (changed_ns % NANOSECONDS_A_SECOND == 0)
        return 2LL * NANOSECONDS_A_SECOND;
    return changed_ns % (10 * MILLISECOND) == 0 ? 10 * MILLISECOND : 1;
}

static bool kernel_is_at_least(unsigned long major, unsigned long minor)
{
    struct utsname kernel;
    if (uname(&kernel) < 0)
        return false;
    char *rest;
    unsigned long found = strtoul(kernel.release, &rest, 10);
    return found > major ||
           (found == major && *rest == '.' && strtoul(rest + 1, NULL, 10) >= minor);
}

/* With multigrain timestamps, the first change after a look is stamped with the exact time. */
static bool stamps_every_change(int fd)
{
    struct statfs disk;
    if (!kernel_is_at_least(6, 13) || fstatfs(fd, &disk) < 0)
        return false;
    uint32_t type = disk.f_type;
    return type == EXT4_SUPER_MAGIC || type == XFS_SUPER_MAGIC || type == BTRFS_SUPER_MAGIC ||
           type == TMPFS_MAGIC;
}

void steady_wait(int fd, uint64_t changed_ns)
{
    int64_t grain = granularity(changed_ns);
    for (;;) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME_COARSE, &now);
        int64_t left = (int64_t)(changed_ns + grain -
                                 ((uint64_t)now.tv_sec * NANOSECONDS_A_SECOND + now.tv_nsec));
        /* A time well in the future will not be given to the next change either. */
        if (left <= 0 || left > grain + TICK_MAX || (grain == 1 && stamps_every_change(fd)))
            return;
        g_usleep(MAX(left, MILLISECOND / 2) / 1000);
    }
}

static int stale_if_gone(int result)
{
    return visit_found_nothing(result) ? -ESTALE : result;
}

bool steady_has_grown(const struct statx *state, const struct fingerprint *fingerprint)
{
    return S_ISREG(state->stx_mode) && state->stx_ino == fingerprint->id &&
           state->stx_size > fingerprint->size;
}

static bool still_holds(const struct statx *state, const struct fingerprint *fingerprint,
                        bool may_grow)
{
    return node_matches(state, fingerprint) || (may_grow && steady_has_grown(state, fingerprint));
}

int steady_open_file(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state)
{
    return steady_open_growing(visit, key, fingerprint, false, state);
}

int steady_open_growing(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                        bool may_grow, struct statx *state)
{
    /* The look comes first, as merely opening a FIFO or a device has effects. */
    int result = visit_look(visit, key, state);
    if (result < 0)
        return stale_if_gone(result);
    if (!S_ISREG(state->stx_mode) || !still_holds(state, fingerprint, may_grow))
        return -ESTALE;
    uid_t user = visit->store->user;
    return stale_if_gone(
        node_open_to_read(visit->parent, visit_name(key), 0, user == 0 || user == state->stx_uid));
}

int steady_open_fresh(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                      struct statx *state)
{
    int parent = visit_enter(visit, key);

    *state = (struct statx){
        .stx_mode = S_IFREG, .stx_ino = fingerprint->id, .stx_size = fingerprint->size};
    return stale_if_gone(parent < 0 ? parent : node_open_to_read(parent, visit_name(key), 0, true));
}

int steady_open_path(struct visit *visit, const char *key, const struct fingerprint *fingerprint,
                     struct statx *state)
{
    int fd = visit_open_path(visit, key, state);
    if (fd < 0)
        return stale_if_gone(fd);
    if (S_ISDIR(state->stx_mode) ? state->stx_ino == fingerprint->id
                                 : node_matches(state, fingerprint))
        return fd;
    node_close(&fd);
    return -ESTALE;
}

int steady_confirm(int fd, const struct fingerprint *fingerprint, bool may_grow,
                   struct statx *state, int result)
{
    int looked = node_look(fd, "", state);
    if (looked < 0)
        return looked;
    return S_ISDIR(state->stx_mode) || still_holds(state, fingerprint, may_grow) ? result : -ESTALE;
}
