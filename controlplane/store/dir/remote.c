#include "controlplane/store/dir/remote.h"

#include "controlplane/store/dir/walk.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>

enum {
    DURABLE_MAX = 65536,
};

struct remote {
    atomic_uint shards_given;

    GMutex lock; /* of the rest */
    struct statx mark;
    struct root root;
    GHashTable *durable;
};

struct remote *remote_new(void)
{
    struct remote *remote = g_new0(struct remote, 1);
    g_mutex_init(&remote->lock);
    remote->durable = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    return remote;
}

void remote_free(struct remote *remote)
{
    g_hash_table_unref(remote->durable);
    g_mutex_clear(&remote->lock);
    g_free(remote);
}

bool remote_is_type(uint32_t file_system_type)
{
    static const uint32_t types[] = {
        FUSE_SUPER_MAGIC, NFS_SUPER_MAGIC,  CIFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC,
        SMB_SUPER_MAGIC,  CEPH_SUPER_MAGIC, V9FS_MAGIC,        AFS_SUPER_MAGIC,
        AFS_FS_MAGIC,     CODA_SUPER_MAGIC, OCFS2_SUPER_MAGIC, 0x01161970, /* GFS2 */
        0x0bd00bd0,                                                        /* Lustre */
        0x19830326,                                                        /* BeeGFS */
        0x47504653,                                                        /* GPFS */
    };
    for (size_t i = 0; i < G_N_ELEMENTS(types); i++) {
        if (types[i] == file_system_type)
            return true;
    }
    return false;
}

void remote_remember_root(struct remote *remote, const struct statx *mark, const struct root *root)
{
    g_mutex_lock(&remote->lock);
    remote->mark = *mark;
    remote->root = *root;
    g_mutex_unlock(&remote->lock);
}

bool remote_recall_root(struct remote *remote, const struct statx *mark, struct root *root)
{
    struct fingerprint found = node_fingerprint(mark);
    g_mutex_lock(&remote->lock);
    bool same = node_is_same(&remote->mark, mark) && node_matches(&remote->mark, &found) &&
                remote->mark.stx_mnt_id == mark->stx_mnt_id;
    root->state = remote->root.state;
    root->disk = remote->root.disk;
    g_mutex_unlock(&remote->lock);
    return same;
}

unsigned remote_next_shard(struct remote *remote)
{
    return remote->shards_given++ % REMOTE_SHARDS + 1;
}

int remote_open_shard(struct holds *holds, const struct root *root, unsigned shard)
{
    char path[32];
    snprintf(path, sizeof(path), ROOT_SHARDS "/%u", shard);
    int fd = root_find_private(holds, root, path);
    if (fd != -ENOENT)
        return fd;
    int shards = root_open_private(holds, root, ROOT_SHARDS);
    int result = shards < 0 ? shards : or_errno(mkdirat(shards, strchr(path, '/') + 1, S_IRWXU));
    node_close(&shards);
    return result < 0 && result != -EEXIST ? result : root_find_private(holds, root, path);
}

static int note_shard(void *present, const char *name)
{
    guint64 shard;
    if (g_ascii_string_to_unsigned(name, 10, 1, REMOTE_SHARDS, &shard, NULL))
        *(uint64_t *)present |= UINT64_C(1) << (shard - 1);
    return 0;
}

int remote_list_shards(int shards, uint64_t *present)
{
    return walk_names(NULL, shards, note_shard, present);
}

bool remote_is_durable(struct remote *remote, const char *key)
{
    g_mutex_lock(&remote->lock);
    bool durable = g_hash_table_contains(remote->durable, key);
    g_mutex_unlock(&remote->lock);
    return durable;
}

void remote_set_durable(struct remote *remote, const char *key, bool durable)
{
    g_mutex_lock(&remote->lock);
    if (g_hash_table_size(remote->durable) >= DURABLE_MAX)
        g_hash_table_remove_all(remote->durable);
    if (durable)
        g_hash_table_add(remote->durable, g_strdup(key));
    else
        g_hash_table_remove(remote->durable, key);
    g_mutex_unlock(&remote->lock);
}
