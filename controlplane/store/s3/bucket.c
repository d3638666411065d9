#include "controlplane/store/s3/bucket.h"

#include "controlplane/base/error.h"
#include "controlplane/base/text.h"
#include "controlplane/store/key.h"
#include "controlplane/store/s3/identity.h"
#include "controlplane/store/s3/location.h"
#include "controlplane/store/s3/term.h"

/* Without what reads and writes keys. */
static struct bucket *bucket_new(const struct store_options *options)
{
    struct bucket *bucket = g_new0(struct bucket, 1);
    bucket->name = location_bucket(options->location);
    bucket->prefix = location_prefix(options->location);
    bucket->shown = text_escape(options->location);
    bucket->identity = g_strdup(options->identity);
    bucket->accepting = options->accepting;
    bucket->writable = options->writable;
    bucket->client = s3_client_new(bucket->name, &options->access);
    g_mutex_init(&bucket->probe_lock);
    return bucket;
}

static void bucket_free(struct bucket *bucket)
{
    s3_client_free(bucket->client);
    g_mutex_clear(&bucket->probe_lock);
    g_free(bucket->name);
    g_free(bucket->prefix);
    g_free(bucket->shown);
    g_free(bucket->identity);
    g_free(bucket);
}

bool bucket_identify(const struct store_options *options, char **canonical, char **identity,
                     GError **error)
{
    struct bucket *bucket = bucket_new(options);
    s3_client_heed(bucket->client, options->cancelled);
    char *found = NULL;
    if (bucket_check_location(bucket, error))
        found = (options->only_look ? identity_foresee : identity_establish)(bucket, error);
    if (found) {
        *identity = found;
        *canonical = location_canonical(options->location);
    }
    bucket_free(bucket);
    return found != NULL;
}

static void close_store(struct store *store)
{
    struct bucket *bucket = bucket_of(store);
    bucket_writes_free(bucket->writes);
    bucket_reads_free(bucket->reads);
    bucket_free(bucket);
}

static void interrupt(struct store *store)
{
    s3_client_interrupt(bucket_of(store)->client);
}

static bool check(struct store *store, uint64_t *free_bytes, GError **error)
{
    struct bucket *bucket = bucket_of(store);
    *free_bytes = 0;
    return bucket_check_location(bucket, error) && identity_verify(bucket, error) &&
           (!bucket->accepting || bucket_probe(bucket, error));
}

/* What a server has acknowledged is durable. */
static void flush(struct store *store, struct store_op *const *ops, size_t count)
{
    (void)store, (void)ops, (void)count;
}

static int restore_directory(struct store *store, const char *key, uint32_t mode,
                             struct timespec modified)
{
    (void)store, (void)key, (void)mode, (void)modified;
    return 0;
}

static bool restore(struct store *store, const char *prefix, int64_t at, const char *to,
                    const atomic_bool *cancelled, struct store_restored *restored, GError **error)
{
    (void)prefix, (void)at, (void)to, (void)cancelled, (void)restored;
    return error_set(error, "Spate keeps no history of %s: use the bucket's own versioning",
                     bucket_of(store)->shown);
}

static const struct store_calls calls = {
    .close = close_store,
    .interrupt = interrupt,
    .check = check,
    .list = bucket_list,
    .abandon_list = bucket_abandon_list,
    .stat = bucket_stat,
    .describe = bucket_describe,
    .read = bucket_read,
    .stage = bucket_stage,
    .resume = bucket_resume,
    .write = bucket_write,
    .checkpoint = bucket_checkpoint,
    .finish = bucket_finish,
    .prepare = bucket_prepare,
    .commit = bucket_commit,
    .flush = flush,
    .release = bucket_release,
    .drop_partials = bucket_drop_partials,
    .drop_bequests = bucket_drop_bequests,
    .recover = bucket_recover,
    .restore_directory = restore_directory,
    .expire = bucket_expire,
    .restore = restore,
};

struct store *bucket_open(const struct store_options *options)
{
    struct bucket *bucket = bucket_new(options);
    bucket->store.calls = &calls;
    bucket->store.is_flat = true;
    bucket->store.is_remote = true;
    bucket->member = options->member;
    if (options->term) {
        g_autofree char *own_folder = bucket_object_name(bucket, KEY_RESERVED "/");

        write_term_init(s3_client_term(bucket->client), options->term, own_folder);
    }
    bucket->reads = bucket_reads_new(bucket);
    bucket->writes = bucket_writes_new(bucket);
    return &bucket->store;
}
