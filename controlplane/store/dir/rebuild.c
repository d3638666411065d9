#include "controlplane/store/dir/rebuild.h"

#include "controlplane/store/dir/beneath.h"
#include "controlplane/store/dir/copiers.h"

#include <string.h>
#include <unistd.h>

/* Open to its owner alone until everything has been made. */
struct made_directory {
    char *key;
    struct attributes attributes;
    GBytes *xattrs;
};

struct building {
    struct rebuild *job;
    size_t prefix_length; /* of what a key has before its path in `to` */
    GArray *directories;  /* parents first */
    GHashTable *linked;   /* by inode: the key at which a file of several names was made */
    struct copiers *copiers;
};

static const char *path_of(const struct building *building, const char *key)
{
    const char *path = key + building->prefix_length;
    return path + (path[0] == '/');
}

static int blame(struct rebuild *job, const char *key, int result)
{
    if (result < 0) {
        g_free(job->failed_key);
        job->failed_key = g_strdup(key);
    }
    return result;
}

static void add_directory(struct building *building, const char *key, const struct memo *memo)
{
    struct made_directory directory = {g_strdup(key), memo->attributes,
                                       g_bytes_new(memo->xattrs.data, memo->xattrs.length)};
    g_array_append_val(building->directories, directory);
}

static void clear_directory(void *element)
{
    struct made_directory *directory = element;
    g_free(directory->key);
    g_bytes_unref(directory->xattrs);
}

/* These three return 1 if they made it, or left it to the copiers. */
static int make_file(struct building *building, int parent, const char *key,
                     const struct memo *memo)
{
    struct rebuild *job = building->job;
    int content = past_open_content(job->past, key, &memo->item);
    if (content == -ENOENT || content == -EACCES || content == -EIO) {
        if (job->missing++ == 0)
            job->missing_error = blame(job, key, content);
        return 0;
    }
    if (content < 0)
        return content;
    /* Its other names need it to be there. */
    int result = (memo->has_other_names ? copiers_copy_now : copiers_add)(building->copiers, parent,
                                                                          key, memo, content);
    return result < 0 ? result : 1;
}

static int make_special(struct rebuild *job, int parent, const char *name, const struct memo *memo)
{
    enum item_type type = memo->item.type;
    if (type != ITEM_SYMLINK && type != ITEM_FIFO) {
        job->restored->dropped |= 1U << (type == ITEM_SOCKET ? DROPPED_SOCKET : DROPPED_DEVICE);
        return 0;
    }
    int result = or_errno(type == ITEM_SYMLINK ? symlinkat(memo->target, parent, name)
                                               : mkfifoat(parent, name, 0600));
    int fd = result < 0 ? result : node_open_path(parent, name);
    result = fd < 0 ? fd
                    : copiers_dress((struct node){fd, true}, memo->attributes, memo->xattrs,
                                    &job->restored->dropped);
    node_close(&fd);
    return result < 0 ? result : 1;
}

static int make_link(struct building *building, int parent, const char *name, const char *original)
{
    g_autofree char *path = g_path_get_dirname(path_of(building, original));
    int from = beneath_open(NULL, building->job->to, path);
    int result = from < 0 ? from : or_errno(linkat(from, visit_name(original), parent, name, 0));
    node_close(&from);
    if (!node_link_was_refused(result))
        return result < 0 ? result : 1;
    building->job->restored->dropped |= 1U << DROPPED_HARD_LINK;
    return 0;
}

static int make_leaf(struct building *building, int parent, const char *key,
                     const struct memo *memo)
{
    void *inode = GSIZE_TO_POINTER(memo->item.fingerprint.id);
    const char *original =
        memo->has_other_names ? g_hash_table_lookup(building->linked, inode) : NULL;
    int made = original ? make_link(building, parent, visit_name(key), original) : 0;
    if (made != 0)
        return made;
    made = memo->item.type == ITEM_FILE
               ? make_file(building, parent, key, memo)
               : make_special(building->job, parent, visit_name(key), memo);
    if (made > 0 && memo->has_other_names)
        g_hash_table_insert(building->linked, inode, g_strdup(key));
    return made;
}

static int make_key(struct building *building, int parent, const char *key)
{
    struct rebuild *job = building->job;
    const struct memo *memo = NULL;
    int result = job->cancelled && *job->cancelled ? -ECANCELED : past_look(job->past, key, &memo);
    if (result < 0 || memo->item.type == ITEM_ABSENT)
        return blame(job, key, result);
    if (memo->item.type == ITEM_DIRECTORY) {
        result = mkdirat(parent, visit_name(key), S_IRWXU) < 0 ? -errno : 1;
        add_directory(building, key, memo);
    } else {
        result = make_leaf(building, parent, key, memo);
    }
    job->restored->keys += result > 0;
    return blame(job, key, MIN(result, 0));
}

static int fill_directory(struct building *building, const char *directory)
{
    g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    int fd = beneath_open(NULL, building->job->to, path_of(building, directory));
    int result = blame(building->job, directory,
                       fd < 0 ? fd : past_list(building->job->past, directory, keys));
    GHashTableIter next;
    g_hash_table_iter_init(&next, keys);
    for (void *key; result == 0 && g_hash_table_iter_next(&next, &key, NULL);)
        result = make_key(building, fd, key);
    copiers_flush(building->copiers);
    node_close(&fd);
    return result;
}

static int finish_directory(struct building *building, const struct made_directory *directory)
{
    struct bytes xattrs;
    xattrs.data = g_bytes_get_data(directory->xattrs, &xattrs.length);
    int fd = beneath_open(NULL, building->job->to, path_of(building, directory->key));
    int result = fd < 0 ? fd
                        : copiers_dress((struct node){fd, true}, directory->attributes, xattrs,
                                        &building->job->restored->dropped);
    node_close(&fd);
    return blame(building->job, directory->key, result);
}

static int make_all(struct building *building)
{
    struct rebuild *job = building->job;
    const GArray *directories = building->directories;
    const struct memo *top;
    int result = past_look(job->past, job->prefix, &top);
    if (result < 0)
        return blame(job, job->prefix, result);
    if (top->item.type != ITEM_DIRECTORY)
        return make_key(building, job->to, job->prefix);
    add_directory(building, job->prefix, top);
    for (size_t i = 0; i < directories->len && result == 0; i++)
        result = fill_directory(building, g_array_index(directories, struct made_directory, i).key);
    return result;
}

int rebuild_tree(struct rebuild *job)
{
    g_autoptr(GArray) directories = g_array_new(false, false, sizeof(struct made_directory));
    g_autoptr(GHashTable) linked = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    g_array_set_clear_func(directories, clear_directory);
    struct building building = {job, strlen(job->prefix), directories, linked,
                                copiers_new(job->cancelled)};
    int result = make_all(&building);
    struct copied copied = copiers_finish(building.copiers);
    job->restored->bytes += copied.bytes;
    job->restored->dropped |= copied.dropped;
    if (copied.error < 0)
        result = blame(job, copied.failed_key, copied.error);
    g_free(copied.failed_key);
    for (size_t i = directories->len; result == 0 && i-- > 0;)
        result = finish_directory(&building, &g_array_index(directories, struct made_directory, i));
    return result;
}
