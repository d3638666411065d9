/* A folder of a bucket as a store: what its calls share. store.h states what they do. */
#pragma once

#include "controlplane/store/s3/client.h"

enum {
    BUCKET_NAME_MAX = 1024, /* bytes in an object's name */
};

/* What a probe has shown of the server. Only a store that accepts is probed. */
struct bucket_traits {
    bool honours_if_none_match; /* on a PUT */
    bool honours_if_match;
    bool completes_conditionally; /* both, on the completion of a multipart upload */
    bool checks_crc32c;           /* else only Content-MD5 is checked */
    bool checks_trailer;          /* a CRC32C that follows the content */
    bool holds_tags;
    bool holds_odd_names;   /* with `//`, `.` or `..`, as they are */
    bool holds_first_slash; /* of a whole name */
    bool holds_last_slash;
    bool holds_backslashes;
    bool holds_markers;    /* names that end in a slash, with their metadata */
    bool hides_children;   /* `x/y` is not listed while there is `x` */
    bool destroys_parents; /* `x` goes when `x/y` is put */
};

struct bucket {
    struct store store;
    struct s3_client *client;
    char *name;
    char *prefix; /* empty, or ends in a slash */
    char *shown;  /* the location, for messages */
    char *identity;
    bool accepting;
    bool writable;
    uint64_t member;             /* as in struct store_options */
    struct bucket_traits traits; /* known once `check` has succeeded */
    bool is_probed;              /* under `probe_lock` */
    /* The server of a source has been seen not to resolve `/../`, and `\..\`. */
    atomic_bool keeps_dots;
    atomic_bool keeps_backslashed_dots;
    GMutex probe_lock;
    struct bucket_reads *reads;
    struct bucket_writes *writes;
};

static inline struct bucket *bucket_of(struct store *store)
{
    return (struct bucket *)store;
}

bool bucket_identify(const struct store_options *options, char **canonical, char **identity,
                     GError **error);
struct store *bucket_open(const struct store_options *options);

/* Fills `traits` once, and refuses a `writable` store without conditional writes. Blocks. */
bool bucket_probe(struct bucket *bucket, GError **error);
/* Spares the probe of the next store to open with this identity, if that is soon. */
void bucket_bequeath_probe(const struct bucket *bucket, const char *identity);

bool bucket_check_location(const struct bucket *bucket, GError **error);
/*
 * 0 if an object can be asked for under this key without reaching another; else -STORE_ENAME. For
 * a source's key with a part `..` it may block to ask the server, and fail as a request does;
 * with -ENOENT if it could learn only that there is no such object.
 */
int bucket_check_key(const struct bucket *bucket, const char *key);
/* The caller g_free()s it. */
char *bucket_object_name(const struct bucket *bucket, const char *key);
/* Points into `name`. NULL if that is outside the folder. */
const char *bucket_any_key_of(const struct bucket *bucket, const char *name);
/* The same, and NULL too for the folder itself and for Spate's own. */
const char *bucket_key_of(const struct bucket *bucket, const char *name);

struct bucket_reads *bucket_reads_new(struct bucket *bucket);
void bucket_reads_free(struct bucket_reads *reads);
int bucket_list(struct store *store, const char *directory, struct store_page *page);
void bucket_abandon_list(struct store *store, void *cursor);
void bucket_stat(struct store *store, struct store_lookup *lookups, size_t count);
size_t bucket_describe(struct store *store, struct store_description *descriptions, size_t count,
                       uint8_t *buffer, size_t *length);
int bucket_read(struct store *store, struct store_reading *reading, struct store_piece *pieces,
                size_t count);

struct bucket_writes *bucket_writes_new(struct bucket *bucket);
void bucket_writes_free(struct bucket_writes *writes);
void bucket_stage(struct store *store, struct store_op *const *ops, size_t count);
bool bucket_resume(struct store *store, struct store_op *op);
void bucket_write(struct store *store, struct store_op *op, const struct store_piece *pieces,
                  size_t count);
int bucket_checkpoint(struct store *store, const struct store_op *op,
                      const struct checkpoint *reached);
void bucket_finish(struct store *store, struct store_op *op);
void bucket_prepare(struct store *store, struct store_op *const *ops, size_t count);
void bucket_commit(struct store *store, struct store_op *const *ops, size_t count);
void bucket_release(struct store *store, struct store_op *const *ops, size_t count);
void bucket_drop_partials(struct store *store, const char *key, const struct edition *edition,
                          bool also_equal);
void bucket_drop_bequests(struct store *store, const struct key_range *keys, uint64_t family,
                          uint64_t since);
int bucket_recover(struct store *store, struct store_op *const *ops, size_t count);
int bucket_expire(struct store *store);
