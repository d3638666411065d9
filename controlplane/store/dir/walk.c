#include "controlplane/store/dir/walk.h"

#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/visit.h"

#include <dirent.h>
#include <string.h>
#include <unistd.h>

struct walking {
    entry_handler *handle;
    void *context;
    GQueue waiting; /* paths of directories */
    const char *path;
    int directory;
};

static int read_names(int directory, name_handler *handle, void *context)
{
    int fd = node_open_to_read(directory, ".", O_DIRECTORY, true);
    if (fd < 0)
        return fd;
    DIR *listing = fdopendir(fd);
    if (!listing) {
        close(fd);
        return -ENOMEM;
    }
    int result = 0;
    while (result == 0) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            result = -errno;
            break;
        }
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            result = handle(context, entry->d_name);
    }
    closedir(listing);
    return result;
}

int walk_names(struct holds *holds, int directory, name_handler *handle, void *context)
{
    struct hold hold = {0};
    int result = holds_are_needed_for_access(holds)
                     ? hold_take(holds, &hold, directory, S_IRUSR | S_IXUSR)
                     : 0;
    if (result == 0)
        result = read_names(directory, handle, context);
    hold_release(&hold);
    return result;
}

static int refuse_name(void *context, const char *name)
{
    (void)context;
    (void)name;
    return -ENOTEMPTY;
}

int walk_expect_empty(struct holds *holds, int base, const char *path)
{
    int fd = beneath_open(holds, base, path);
    int result = fd < 0 ? fd : walk_names(holds, fd, refuse_name, NULL);
    node_close(&fd);
    return result;
}

static int meet(void *context, const char *name)
{
    struct walking *walking = context;
    g_autofree char *path = key_join(walking->path, name);
    struct walk_entry entry = {.directory = walking->directory, .name = name, .path = path};
    int result = node_look(entry.directory, name, &entry.state);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (S_ISDIR(entry.state.stx_mode) && strlen(path) <= KEY_MAX)
        g_queue_push_head(&walking->waiting, g_strdup(path));
    return walking->handle(walking->context, &entry);
}

int walk_tree(struct holds *holds, int base, const char *path, entry_handler *handle, void *context)
{
    struct walking walking = {.handle = handle, .context = context};
    g_queue_push_head(&walking.waiting, g_strdup(path));
    int result = 0;
    while (result == 0 && walking.waiting.length > 0) {
        g_autofree char *next = g_queue_pop_head(&walking.waiting);
        walking.path = next;
        walking.directory = beneath_open(holds, base, next);
        if (walking.directory >= 0)
            result = walk_names(holds, walking.directory, meet, &walking);
        else if (!visit_found_nothing(walking.directory))
            result = walking.directory;
        node_close(&walking.directory);
    }
    g_queue_clear_full(&walking.waiting, g_free);
    return result;
}
