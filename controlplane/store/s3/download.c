/* Callers, and the downloads that serve them. */
#include "controlplane/store/s3/fetch_plan.h"
#include "dataplane/checksum.h"
#include "dataplane/chunk.h"

#include <errno.h>

enum {
    RING_SIZE_MAX = 1024,
    /* Smaller pieces are not those of a pass over the object. */
    PASS_PIECE_LEAST = 64 << 10,
    /* How far callers may be out of order: the first of a pass, and any other. */
    FIRST_SKIPPED_BYTES_MAX = 4 << 20,
    SKIPPED_BYTES_MAX = 16 << 20,
    /* A server may keep writers from an object for as long as a GET of it is open. */
    PAUSING_US_MAX = G_USEC_PER_SEC,
    LATELY_US = G_USEC_PER_SEC,
    IDLE_US_MAX = 10 * G_USEC_PER_SEC,
};

struct claim {
    struct download *download;
    uint64_t index;
};

static bool is_of(const struct download *download, const struct store_reading *reading)
{
    return !download->error && fingerprint_matches(&reading->fingerprint, &download->fingerprint) &&
           strcmp(download->key, reading->key) == 0;
}

static bool can_serve(struct download *download, const struct store_reading *reading,
                      const struct store_piece *piece)
{
    if (!is_of(download, reading) || piece->offset < download->origin)
        return false;

    uint64_t index = slot_index(download, piece->offset);
    uint64_t skipped = 0;

    if (index < download->low || index >= download->low + download->ring_size ||
        slot_offset(download, index) != piece->offset ||
        slot_length(download, index) != piece->length)
        return false;
    for (uint64_t i = download->low; i < index; i++)
        skipped += !slot_at(download, i)->caller && !slot_at(download, i)->is_taken;
    return !slot_at(download, index)->caller && !slot_at(download, index)->is_taken &&
           skipped * download->slot_size <= SKIPPED_BYTES_MAX;
}

static struct download *download_new(struct downloads *all, const struct store_reading *reading,
                                     uint64_t origin, uint64_t end, size_t slot_size)
{
    size_t ring_size = MIN((end - origin) / slot_size + 1, RING_SIZE_MAX);
    struct download *download = g_malloc0(sizeof(*download) + ring_size * sizeof(struct slot));
    const char *etag = all->etags[reading->fingerprint.id % OBJECTS_NOTED];
    struct etag noted = etag_parse(etag);

    download->all = all;
    download->place.data = download;
    download->key = g_strdup(reading->key);
    download->etag = etag_id(&noted) == reading->fingerprint.id ? g_strdup(etag) : NULL;
    download->fingerprint = reading->fingerprint;
    download->origin = origin;
    download->end = end;
    download->slot_size = slot_size;
    download->ring_size = ring_size;
    g_queue_push_tail_link(&all->list, &download->place);
    return download;
}

static struct download *download_for(struct downloads *all, const struct store_reading *reading,
                                     const struct store_piece *piece, uint64_t call_end)
{
    uint64_t size = reading->fingerprint.size;

    for (GList *place = all->list.head; place; place = place->next) {
        if (can_serve(place->data, reading, piece))
            return place->data;
    }
    if (piece->length < PASS_PIECE_LEAST)
        return download_new(all, reading, piece->offset, call_end, piece->length);

    bool has_overtaken = piece->offset <= FIRST_SKIPPED_BYTES_MAX &&
                         piece->offset % piece->length == 0 && piece->end < size;

    return download_new(all, reading, has_overtaken ? 0 : piece->offset, size, piece->length);
}

static struct claim claim(struct downloads *all, const struct store_reading *reading,
                          const struct store_piece *piece, uint64_t call_end, struct caller *caller)
{
    struct download *download = download_for(all, reading, piece, call_end);
    uint64_t index = slot_index(download, piece->offset);
    struct slot *slot = slot_at(download, index);

    slot->caller = caller;
    if (!slot->data)
        slot->data = piece->data;
    caller->missing += slot->filled < piece->length;
    download->high = MAX(download->high, index + 1);
    download->claims++;
    return (struct claim){download, index};
}

static uint64_t object_sum(const struct store_reading *reading)
{
    return checksum(reading->fingerprint.id, reading->key, strlen(reading->key));
}

/* NULL if its reads have overtaken the call that tells of it. */
static struct download *upcoming_download(struct downloads *all,
                                          const struct store_reading *reading, int64_t now)
{
    uint64_t size = reading->fingerprint.size;
    uint64_t sum = object_sum(reading);
    const struct read_note *note = &all->read_lately[sum % OBJECTS_NOTED];

    if (size == 0 || (note->object == sum && now - note->at < LATELY_US))
        return NULL;
    for (GList *place = all->list.head; place; place = place->next) {
        if (is_of(place->data, reading))
            return place->data;
    }
    return download_new(all, reading, 0, size, MIN(size, CHUNK_PAYLOAD));
}

/* Spends on the objects that come next what this one, from `offset` on, leaves of the lead. */
static void plan_upcoming(struct downloads *all, const struct store_reading *reading,
                          uint64_t offset, GQueue *unsent)
{
    int64_t now = g_get_monotonic_time();
    uint64_t sum = object_sum(reading);
    uint64_t lead = lead_bytes(all);
    uint64_t ahead = reading->fingerprint.size - offset;

    all->read_lately[sum % OBJECTS_NOTED] = (struct read_note){sum, now};
    for (size_t i = 0; i < reading->upcoming_count && ahead < lead; i++) {
        struct download *download = upcoming_download(all, &reading->upcoming[i], now);

        if (download) {
            download->used_at = now;
            plan_ahead(download, lead - ahead, unsent);
        }
        ahead += reading->upcoming[i].fingerprint.size;
    }
}

static bool has_fetch_to_await(const struct claim *claims, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (slot_at(claims[i].download, claims[i].index)->fetch)
            return true;
    }
    return false;
}

/* Until each slot is full or has failed, and so until nothing writes to the caller's pieces. */
static void await(struct downloads *all, const struct store_reading *reading,
                  const struct claim *claims, size_t count, struct caller *caller)
{
    const struct claim *last = &claims[count - 1];

    for (;;) {
        GQueue unsent = G_QUEUE_INIT;

        for (size_t i = 0; i < count; i++) {
            if (i == 0 || claims[i].download != claims[i - 1].download)
                plan_fetches(claims[i].download, &unsent);
        }
        plan_upcoming(all, reading, slot_offset(last->download, last->index + 1), &unsent);
        if (unsent.length > 0) {
            g_mutex_unlock(&all->lock);
            for (struct fetch *fetch; (fetch = g_queue_pop_head(&unsent));)
                s3_submit(all->bucket->client, &fetch->request);
            g_mutex_lock(&all->lock);
        } else if (has_fetch_to_await(claims, count)) {
            g_cond_wait(&caller->changed, &all->lock);
        } else {
            return;
        }
    }
}

static int take(const struct claim *claim, const struct store_piece *piece)
{
    struct download *download = claim->download;
    struct slot *slot = slot_at(download, claim->index);
    int error = slot->filled == piece->length ? 0 : download->error;

    if (!error && slot->has_buffer) {
        g_mutex_unlock(&download->all->lock);
        memcpy(piece->data, slot->data, piece->length);
        g_mutex_lock(&download->all->lock);
    }
    slot_release(download, slot);
    for (; slot_at(download, download->low)->is_taken; download->low++)
        slot_at(download, download->low)->is_taken = false;
    download->taken++;
    download->claims--;
    download->used_at = g_get_monotonic_time();
    download_settle(download);
    return error;
}

int downloads_read(struct downloads *all, const struct store_reading *reading,
                   const struct store_piece *pieces, size_t count)
{
    struct claim *claims = g_new(struct claim, count);
    struct caller caller = {0};
    int error = 0;

    g_cond_init(&caller.changed);
    g_mutex_lock(&all->lock);
    for (size_t i = 0; i < count; i++)
        claims[i] = claim(all, reading, &pieces[i], pieces[count - 1].end, &caller);
    await(all, reading, claims, count, &caller);
    for (size_t i = 0; i < count; i++) {
        int failure = take(&claims[i], &pieces[i]);

        error = error ? error : failure;
    }
    g_mutex_unlock(&all->lock);
    g_cond_clear(&caller.changed);
    g_free(claims);
    return error;
}

static void expire(struct download *download, int64_t now)
{
    for (GList *place = download->fetches.head; place; place = place->next) {
        struct fetch *fetch = place->data;

        if (fetch->is_paused && now - fetch->begun_at > PAUSING_US_MAX) {
            download->is_slow = true;
            fetch_cut(fetch);
        }
    }
    if (download->claims == 0 && now - download->used_at > IDLE_US_MAX) {
        download_fail(download, -ECANCELED);
        download_settle(download);
    }
}

bool downloads_expire(struct downloads *all, int64_t now)
{
    g_mutex_lock(&all->lock);
    for (GList *place = all->list.head, *next; place; place = next) {
        next = place->next;
        expire(place->data, now);
    }

    bool is_any_left = all->list.length > 0;

    g_mutex_unlock(&all->lock);
    return is_any_left;
}

void downloads_note_etag(struct downloads *all, const char *etag)
{
    struct etag parsed = etag_parse(etag);
    char **noted = &all->etags[etag_id(&parsed) % OBJECTS_NOTED];

    g_mutex_lock(&all->lock);
    g_free(*noted);
    *noted = g_strdup(etag);
    g_mutex_unlock(&all->lock);
}

struct downloads *downloads_new(struct bucket *bucket, struct budget_account *account)
{
    struct downloads *all = g_new0(struct downloads, 1);

    all->bucket = bucket;
    all->account = account;
    g_mutex_init(&all->lock);
    g_cond_init(&all->emptied);
    return all;
}

void downloads_free(struct downloads *all)
{
    downloads_expire(all, INT64_MAX);
    g_mutex_lock(&all->lock);
    while (all->list.length > 0)
        g_cond_wait(&all->emptied, &all->lock);
    g_mutex_unlock(&all->lock);
    for (size_t i = 0; i < OBJECTS_NOTED; i++)
        g_free(all->etags[i]);
    g_cond_clear(&all->emptied);
    g_mutex_clear(&all->lock);
    g_free(all);
}
