#include "controlplane/store/s3/reads.h"

#include "controlplane/store/s3/download.h"
#include "controlplane/store/s3/shelf.h"

enum {
    ROUND_US = 250 * 1000
};

static void *tend(void *context)
{
    struct bucket_reads *reads = context;

    g_mutex_lock(&reads->lock);
    while (!reads->is_closing) {
        if (!reads->needs_tending) {
            g_cond_wait(&reads->changed, &reads->lock);
            continue;
        }
        g_cond_wait_until(&reads->changed, &reads->lock, g_get_monotonic_time() + ROUND_US);

        int64_t now = g_get_monotonic_time();

        reads->needs_tending = shelf_expire(reads->shelf, now);
        reads->needs_tending |= downloads_expire(reads->downloads, now);
    }
    g_mutex_unlock(&reads->lock);
    return NULL;
}

void reads_tend(struct bucket_reads *reads)
{
    g_mutex_lock(&reads->lock);
    if (!reads->janitor)
        reads->janitor = g_thread_try_new("s3-janitor", tend, reads, NULL);
    if (!reads->needs_tending)
        g_cond_signal(&reads->changed);
    reads->needs_tending = true;
    g_mutex_unlock(&reads->lock);
}

struct bucket_reads *bucket_reads_new(struct bucket *bucket)
{
    struct bucket_reads *reads = g_new0(struct bucket_reads, 1);

    g_mutex_init(&reads->lock);
    g_cond_init(&reads->changed);
    reads->shelf = shelf_new(&reads->account);
    reads->downloads = downloads_new(bucket, &reads->account);
    return reads;
}

void bucket_reads_free(struct bucket_reads *reads)
{
    g_mutex_lock(&reads->lock);
    reads->is_closing = true;
    g_cond_signal(&reads->changed);
    g_mutex_unlock(&reads->lock);
    if (reads->janitor)
        g_thread_join(reads->janitor);
    downloads_free(reads->downloads);
    shelf_free(reads->shelf);
    g_cond_clear(&reads->changed);
    g_mutex_clear(&reads->lock);
    g_free(reads);
}

int bucket_read(struct store *store, struct store_reading *reading, struct store_piece *pieces,
                size_t count)
{
    struct bucket *bucket = bucket_of(store);
    uint64_t size = reading->fingerprint.size;
    size_t used = 0;
    int error = bucket_check_key(bucket, reading->key);

    if (error || count == 0)
        return error == -ENOENT ? -ESTALE : error;
    for (uint64_t at = pieces[0].offset; used < count && at < size && pieces[used].length > 0;) {
        struct store_piece *piece = &pieces[used++];

        piece->offset = at;
        piece->length = MIN(piece->length, size - at);
        piece->end = at += piece->length;
        piece->run_count = 1;
        piece->runs[0] = (struct store_run){piece->offset, piece->length};
    }
    if (used == 0)
        return 0;

    struct store_reading checked = *reading;

    for (size_t i = 0; i < checked.upcoming_count; i++) {
        if (bucket_check_key(bucket, reading->upcoming[i].key) != 0)
            checked.upcoming_count = i;
    }
    error = downloads_read(bucket->reads->downloads, &checked, pieces, used);
    reads_tend(bucket->reads);
    return error ? error : (int)used;
}
