/* What spares round trips on storage behind a server, and keeps workers from taking turns. Any
 * thread. */
#pragma once

#include "controlplane/store/dir/root.h"

enum {
    REMOTE_SHARDS = 64,
};

struct remote;

struct remote *remote_new(void);
void remote_free(struct remote *remote);

bool remote_is_type(uint32_t file_system_type);

/* A root that was verified, with the state that its mark had before. */
void remote_remember_root(struct remote *remote, const struct statx *mark, const struct root *root);
/* If the mark is that one, unchanged, fills in all of `root` but its descriptor. */
bool remote_recall_root(struct remote *remote, const struct statx *mark, struct root *root);

/*
 * A change to a directory locks it for the whole round trip, so there are many staging directories,
 * numbered from 1. One is opened with O_PATH, and made if need be.
 */
unsigned remote_next_shard(struct remote *remote);
int remote_open_shard(struct holds *holds, const struct root *root, unsigned shard);
/* Sets a bit for each that exists; the lowest is for the first. */
int remote_list_shards(int shards, uint64_t *present);

/* Has a directory's name in its parent been synced? A sync locks the parent too. May forget. */
bool remote_is_durable(struct remote *remote, const char *key);
void remote_set_durable(struct remote *remote, const char *key, bool durable);
