#include "controlplane/store/dir/hold.h"

#include "controlplane/store/dir/acl.h"
#include "controlplane/store/xattrs.h"

#include <linux/capability.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    STRIPES = 1021,
};

struct stripe {
    GMutex lock;
    GSList *directories;
};

struct holds {
    bool needed_for_access;
};

/* One set for the process, as a replica can be open twice. */
static struct stripe stripes[STRIPES];

/* Under its stripe's lock. */
struct held_directory {
    struct stripe *stripe;
    uint64_t inode;
    uint32_t device_major;
    uint32_t device_minor;
    unsigned holders;
    mode_t mode;
    struct timespec modified;
    mode_t lent;
    atomic_uint times_put_back; /* counted as each begins; may be read without the lock */
};

static bool overrides_permissions(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capget, &header, sets) == 0 &&
           (sets[0].effective & CAP_TO_MASK(CAP_DAC_OVERRIDE));
}

struct holds *holds_new(void)
{
    struct holds *holds = g_new0(struct holds, 1);
    holds->needed_for_access = !overrides_permissions();
    return holds;
}

void holds_free(struct holds *holds)
{
    g_free(holds);
}

bool holds_are_needed_for_access(const struct holds *holds)
{
    return holds && holds->needed_for_access;
}

static struct node node_of(const struct hold *hold)
{
    return (struct node){hold->fd, true};
}

static struct held_directory *find(const struct stripe *stripe, const struct statx *state)
{
    for (GSList *link = stripe->directories; link; link = link->next) {
        struct held_directory *directory = link->data;
        if (directory->inode == state->stx_ino && directory->device_major == state->stx_dev_major &&
            directory->device_minor == state->stx_dev_minor)
            return directory;
    }
    return NULL;
}

static struct held_directory *add(struct stripe *stripe, const struct statx *state)
{
    struct held_directory *directory = g_new(struct held_directory, 1);
    *directory = (struct held_directory){
        .stripe = stripe,
        .inode = state->stx_ino,
        .device_major = state->stx_dev_major,
        .device_minor = state->stx_dev_minor,
        .mode = state->stx_mode & PERMISSION_BITS,
        .modified = node_modified(state),
    };
    stripe->directories = g_slist_prepend(stripe->directories, directory);
    return directory;
}

static int join(struct hold *hold, int fd)
{
    struct statx state;
    int result = node_look(fd, "", &state);
    if (result < 0)
        return result;
    struct stripe *stripe = &stripes[state.stx_ino % STRIPES];
    g_mutex_lock(&stripe->lock);
    struct held_directory *directory = find(stripe, &state);
    if (!directory) {
        /* The first look may have seen the work of a holder who has left since. */
        result = node_look(fd, "", &state);
        directory = result < 0 ? NULL : add(stripe, &state);
    }
    if (directory)
        directory->holders++;
    g_mutex_unlock(&stripe->lock);
    *hold = (struct hold){.directory = directory, .fd = fd};
    return result;
}

int hold_take(struct holds *holds, struct hold *hold, int fd, mode_t access)
{
    int result = hold->directory ? 0 : join(hold, fd);
    struct held_directory *directory = hold->directory;
    if (!directory || !holds->needed_for_access)
        return result;
    g_mutex_lock(&directory->stripe->lock);
    mode_t present = directory->mode | directory->lent;
    /* Another's directory cannot be changed, and may well let us in as it is. */
    if (!(access & ~present) || node_set_mode(node_of(hold), present | access) == 0)
        directory->lent |= access;
    g_mutex_unlock(&directory->stripe->lock);
    return 0;
}

int hold_release(struct hold *hold)
{
    struct held_directory *directory = hold->directory;
    if (!directory)
        return 0;
    int result = 0;
    struct stripe *stripe = directory->stripe;
    unsigned put_back = directory->times_put_back;
    g_mutex_lock(&stripe->lock);
    /* If another has put the time back since our changes, that serves us too. */
    if (hold->changed_entries && put_back == directory->times_put_back) {
        directory->times_put_back++;
        result = node_set_time(node_of(hold), directory->modified);
    }
    if (--directory->holders == 0) {
        int closed =
            directory->lent & ~directory->mode ? node_set_mode(node_of(hold), directory->mode) : 0;
        result = result < 0 ? result : closed;
        stripe->directories = g_slist_remove(stripe->directories, directory);
        g_free(directory);
    }
    g_mutex_unlock(&stripe->lock);
    *hold = (struct hold){0};
    return result;
}

int hold_dress(struct hold *hold, struct dressing *dressing)
{
    struct held_directory *directory = hold->directory;
    g_mutex_lock(&directory->stripe->lock);
    dressing->node = node_of(hold);
    dressing->lent = directory->lent;
    int result = node_look(hold->fd, "", &dressing->state);
    if (result == 0)
        result = dress(dressing);
    if (result == 0) {
        directory->mode = dressing->mode;
        directory->modified = dressing->modified;
    }
    g_mutex_unlock(&directory->stripe->lock);
    return result;
}

int hold_describe(struct hold *hold, struct statx *state, GByteArray *xattrs)
{
    struct held_directory *directory = hold->directory;
    g_mutex_lock(&directory->stripe->lock);
    int result = node_read_xattrs(node_of(hold), xattrs);
    if (result == 0)
        result = node_look(hold->fd, "", state);
    state->stx_mode = S_IFDIR | directory->mode;
    state->stx_mtime.tv_sec = directory->modified.tv_sec;
    state->stx_mtime.tv_nsec = directory->modified.tv_nsec;
    g_mutex_unlock(&directory->stripe->lock);

    struct bytes acl;
    if (result == 0 && xattrs_find(bytes_of_array(xattrs), ACL_ACCESS_XATTR, &acl))
        acl_follow_mode(xattrs->data + (acl.data - xattrs->data), acl.length, state->stx_mode);
    return result;
}

int hold_restore(struct hold *hold, mode_t mode, struct timespec modified)
{
    struct held_directory *directory = hold->directory;
    g_mutex_lock(&directory->stripe->lock);
    mode = (directory->mode & ~(mode_t)S_IRWXU) | (mode & S_IRWXU);
    bool differs = mode != directory->mode || modified.tv_sec != directory->modified.tv_sec ||
                   modified.tv_nsec != directory->modified.tv_nsec;
    int result = mode == directory->mode ? 0 : node_set_mode(node_of(hold), mode | directory->lent);
    if (result == 0 && differs) {
        directory->mode = mode;
        directory->modified = modified;
        result = node_set_time(node_of(hold), modified);
    }
    g_mutex_unlock(&directory->stripe->lock);
    return result < 0 ? result : differs;
}
