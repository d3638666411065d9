/* The directory store's state, and its side of struct store_calls. */
#pragma once

#include "controlplane/store/store.h"

#include <stdatomic.h>
#include <sys/types.h>

/* Any worker may use any part: each is constant, atomic, or locked by the file that owns it. */
struct dir_store {
    struct store store;
    char *location;
    char *identity;
    bool accepting;
    bool privileged;
    uid_t user;
    uint64_t keep_seconds;
    uint64_t keep_every_seconds;

    struct holds *holds;
    struct journal *journal;
    struct partials *partials;
    struct remote *remote;
    struct sync_watch *sync_watch;
    struct run_cache *run_cache;
    GAsyncQueue *idle_rings;
    GMutex clearing;         /* held while a directory takes the place of something else */
    _Atomic uint64_t serial; /* for names in the staging directory */
    atomic_bool lacks_unnamed_files;
    atomic_bool lacks_rings;
    _Atomic uint64_t oldest_history; /* nothing in it is from before this second */
};

static inline struct dir_store *dir_store_of(struct store *store)
{
    return (struct dir_store *)store;
}

bool dir_check(struct store *store, uint64_t *free_bytes, GError **error);
int dir_list(struct store *store, const char *directory, struct store_page *page);
void dir_abandon_list(struct store *store, void *cursor);
void dir_stat(struct store *store, struct store_lookup *lookups, size_t count);
size_t dir_describe(struct store *store, struct store_description *descriptions, size_t count,
                    uint8_t *buffer, size_t *length);
int dir_read(struct store *store, struct store_reading *request, struct store_piece *pieces,
             size_t count);
void dir_stage(struct store *store, struct store_op *const *ops, size_t count);
bool dir_resume(struct store *store, struct store_op *op);
void dir_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
               size_t count);
int dir_checkpoint(struct store *store, const struct store_op *op,
                   const struct checkpoint *reached);
void dir_finish(struct store *store, struct store_op *op);
void dir_prepare(struct store *store, struct store_op *const *ops, size_t count);
void dir_commit(struct store *store, struct store_op *const *ops, size_t count);
void dir_flush(struct store *store, struct store_op *const *ops, size_t count);
void dir_release(struct store *store, struct store_op *const *ops, size_t count);
void dir_drop_partials(struct store *store, const char *key, const struct edition *edition,
                       bool also_equal);
int dir_recover(struct store *store, struct store_op *const *ops, size_t count);
int dir_restore_directory(struct store *store, const char *key, uint32_t mode,
                          struct timespec modified);
int dir_expire(struct store *store);
bool dir_restore(struct store *store, const char *prefix, int64_t at, const char *to,
                 const atomic_bool *cancelled, struct store_restored *restored, GError **error);
