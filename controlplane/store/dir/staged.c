#include "controlplane/store/dir/staged.h"

#include "controlplane/store/dir/partials.h"
#include "controlplane/store/dir/runs.h"
#include "controlplane/store/dir/steady.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
    DESCRIPTORS_RESERVED = 512,
    BUDGET_MAX = 32768,
    BUDGET_BUSY = 16,
};

/* Of every store in the process. */
static atomic_long descriptors_used;
static atomic_long descriptors_allowed;

/* Each doubling of the descriptor table stalls the process for an RCU grace period: make it one. */
static void grow_descriptor_table(int fd)
{
    static atomic_flag grown = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&grown))
        return;
    int highest = fcntl(fd, F_DUPFD_CLOEXEC, (int)descriptors_allowed + DESCRIPTORS_RESERVED);
    node_close(&highest);
}

static bool take_from_budget(int staging)
{
    struct rlimit limit;
    if (descriptors_used == 0 && getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        long most = (long)MIN(limit.rlim_cur, 2 * BUDGET_MAX);
        descriptors_allowed = MIN(most - DESCRIPTORS_RESERVED - most / 8, BUDGET_MAX);
    }
    long used = ++descriptors_used;
    if (used > descriptors_allowed) {
        descriptors_used--;
        return false;
    }
    if (used == BUDGET_BUSY)
        grow_descriptor_table(staging);
    return true;
}

struct op_state *op_state_of(struct store_op *op)
{
    if (!op->staged) {
        struct op_state *state = g_new0(struct op_state, 1);
        state->content = staged_nothing;
        op->staged = state;
    }
    return op->staged;
}

struct staged_name staged_name(uint64_t serial)
{
    struct staged_name name;
    snprintf(name.text, sizeof(name.text), "new-%" PRIx64, serial);
    return name;
}

static int create_file(struct dir_store *store, int staging, struct staged *staged, mode_t mode)
{
    staged->budgeted = take_from_budget(staging);
    if (staged->budgeted && !store->lacks_unnamed_files) {
        int fd = or_errno(openat(staging, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
        if (fd != -EOPNOTSUPP)
            return fd;
        store->lacks_unnamed_files = true;
    }
    int fd = or_errno(openat(staging, staged_name(staged->serial).text,
                             O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode));
    staged->named = fd >= 0;
    return fd;
}

static int create_other(int staging, struct staged *staged, mode_t mode, const char *target)
{
    struct staged_name name = staged_name(staged->serial);
    int result = staged->type == ITEM_SYMLINK ? symlinkat(target, staging, name.text)
                 : staged->type == ITEM_FIFO  ? mkfifoat(staging, name.text, mode)
                                              : mkdirat(staging, name.text, mode);
    if (result < 0)
        return -errno;
    staged->named = true;
    return node_open_path(staging, name.text);
}

int staged_create(struct visit *visit, struct staged *staged, enum item_type type, mode_t mode,
                  const char *target)
{
    int staging = visit_staging(visit);
    if (staging < 0)
        return staging;
    *staged = (struct staged){.fd = -1, .type = type, .serial = visit->store->serial++};
    if (type != ITEM_DIRECTORY)
        mode &= ACCESSPERMS;
    int fd = type == ITEM_FILE ? create_file(visit->store, staging, staged, mode)
                               : create_other(staging, staged, mode, target);
    staged->fd = MAX(fd, -1);
    return MIN(fd, 0);
}

int staged_complete(struct dir_store *store, struct staged *staged, struct store_op *op,
                    const struct attributes *attributes, struct bytes xattrs)
{
    struct dressing dressing = {
        .node = {staged->fd, staged->type != ITEM_FILE},
        .wanted = *attributes,
        .xattrs = xattrs,
        .privileged = store->privileged,
        .fresh = true,
    };
    /* The time is sure to differ. Setting it now saves a look; dress() deals with a failure. */
    node_set_time(dressing.node, attributes->modified);
    int result = node_look(staged->fd, "", &dressing.state);
    if (result == 0)
        result = dress(&dressing);
    if (result < 0)
        return result;
    staged->complete = true;
    staged->digest = node_digest(&dressing.state);
    staged->fingerprint = node_fingerprint(&dressing.state);
    staged->fingerprint.changed_ns = 0;
    staged->born_ns = node_born(&dressing.state);
    op->landed = (struct item){staged->type, staged->fingerprint, .born_ns = staged->born_ns};
    op->dropped |= dressing.dropped;
    return 0;
}

int staged_copy_open(struct visit *visit, struct staged *staged, int fd, const struct statx *state,
                     const atomic_bool *cancelled)
{
    enum item_type type = node_type(state);
    char target[PATH_MAX + 1] = "";
    int result = type == ITEM_SYMLINK ? or_errno(readlinkat(fd, "", target, PATH_MAX)) : 0;
    if (result >= 0)
        result = staged_create(visit, staged, type, S_IRUSR | S_IWUSR, target);
    if (result == 0 && type == ITEM_FILE)
        result = runs_copy(fd, staged->fd, state->stx_size, cancelled);
    return result;
}

int staged_copy(struct visit *visit, struct staged *staged, const char *key,
                const struct item *original, const atomic_bool *cancelled)
{
    const struct fingerprint *fingerprint = &original->fingerprint;
    struct statx state;
    int fd = original->type == ITEM_FILE ? steady_open_file(visit, key, fingerprint, &state)
                                         : steady_open_path(visit, key, fingerprint, &state);
    if (fd < 0)
        return fd;
    int result = node_type(&state) == original->type
                     ? staged_copy_open(visit, staged, fd, &state, cancelled)
                     : -ESTALE;
    result = steady_confirm(fd, fingerprint, false, &state, result);
    close(fd);
    return result;
}

int staged_open(struct visit *visit, struct staged *staged, int flags)
{
    if (staged->fd >= 0)
        return 0;
    int fd = staged->partial ? partial_open_content(visit, staged->partial, flags)
                             : visit_staging(visit);
    if (fd >= 0 && !staged->partial)
        fd = or_errno(openat(fd, staged_name(staged->serial).text, flags | O_NOFOLLOW | O_CLOEXEC));
    staged->fd = MAX(fd, -1);
    return MIN(fd, 0);
}

/* A network file system reports failed writes here. */
static int close_reporting(struct staged *staged)
{
    int result = staged->fd < 0 || staged->is_borrowed ? 0 : or_errno(close(staged->fd));
    staged->fd = -1;
    return result;
}

int staged_rest(struct staged *staged)
{
    return staged->budgeted ? 0 : close_reporting(staged);
}

int staged_place(struct visit *visit, struct staged *staged, const char *name)
{
    if (!staged->named)
        return node_link(staged->fd, visit->parent, name);
    int result = visit_staging(visit);
    /* At a server, a name that is removed while its file is open lingers as a hidden one. */
    if (result >= 0 && visit->store->store.is_remote)
        result = close_reporting(staged);
    if (result >= 0)
        result =
            visit_move_from_staging(visit, staged_name(staged->serial).text, visit->parent, name);
    staged->named = result < 0;
    return result;
}

void staged_remove(struct visit *visit, struct staged *staged)
{
    if (staged->is_borrowed)
        staged->fd = -1;
    node_close(&staged->fd);
    bool stays =
        staged->named && (visit_staging(visit) < 0 ||
                          node_remove(visit->staging, staged_name(staged->serial).text) < 0);
    /* It is another name of a file in the tree, which shows in that file's state. */
    if (stays && staged->is_borrowed)
        visit->has_left_trace = true;
    staged->named = false;
}

void staged_discard(struct visit *visit, struct staged *staged)
{
    staged_remove(visit, staged);
    if (staged->budgeted)
        descriptors_used--;
    *staged = staged_nothing;
}
