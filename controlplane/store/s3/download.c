#include "controlplane/store/s3/fetch.h"

#include <errno.h>

enum {
    /* A GET from a near server, which pauses; and one that runs ahead, which never does. */
    NEAR_FETCH_BYTES = 64 << 20,
    AHEAD_FETCH_BYTES = 4 << 20,
    AHEAD_BYTES_MAX = 128 << 20,
    AHEAD_SHARE_OF_BUDGET = 3,
    NEAR_US = 10 * 1000,
    /* Smaller pieces are not those of a pass over the object. */
    PASS_PIECE_LEAST = 64 << 10,
    /* How far callers may be out of order: the first of a pass, and any other. */
    FIRST_SKIPPED_BYTES_MAX = 4 << 20,
    SKIPPED_BYTES_MAX = 16 << 20,
    /* A server may keep writers from an object for as long as a GET of it is open. */
    PAUSING_US_MAX = G_USEC_PER_SEC,
    IDLE_US_MAX = 10 * G_USEC_PER_SEC,
};

struct claim {
    struct download *download;
    uint64_t index;
};

static bool can_serve(struct download *download, const struct store_reading *reading,
                      const struct store_piece *piece)
{
    if (download->error || piece->offset < download->origin ||
        memcmp(&download->fingerprint, &reading->fingerprint, sizeof(reading->fingerprint)) != 0 ||
        strcmp(download->key, reading->key) != 0)
        return false;

    uint64_t index = slot_index(download, piece->offset);
    uint64_t skipped = 0;

    if (index < download->low || index >= download->low + DOWNLOAD_SLOTS ||
        slot_offset(download, index) != piece->offset ||
        slot_length(download, index) != piece->length)
        return false;
    for (uint64_t i = download->low; i < index; i++)
        skipped += !slot_at(download, i)->caller && !slot_at(download, i)->is_taken;
    return !slot_at(download, index)->caller && !slot_at(download, index)->is_taken &&
           skipped * download->slot_size <= SKIPPED_BYTES_MAX;
}

static struct download *download_new(struct downloads *all, const struct store_reading *reading,
                                     const struct store_piece *piece, uint64_t call_end)
{
    struct download *download = g_new0(struct download, 1);
    const char *etag = all->etags[reading->fingerprint.id % ETAGS_NOTED];
    struct etag noted = etag_parse(etag);
    bool is_pass = piece->length >= PASS_PIECE_LEAST;
    bool has_overtaken = is_pass && piece->offset <= FIRST_SKIPPED_BYTES_MAX &&
                         piece->offset % piece->length == 0 &&
                         piece->end < reading->fingerprint.size;

    download->all = all;
    download->place.data = download;
    download->key = g_strdup(reading->key);
    download->etag = etag_id(&noted) == reading->fingerprint.id ? g_strdup(etag) : NULL;
    download->fingerprint = reading->fingerprint;
    download->origin = has_overtaken ? 0 : piece->offset;
    download->end = is_pass ? reading->fingerprint.size : call_end;
    download->slot_size = piece->length;
    g_queue_push_tail_link(&all->list, &download->place);
    return download;
}

static struct claim claim(struct downloads *all, const struct store_reading *reading,
                          const struct store_piece *piece, uint64_t call_end, struct caller *caller)
{
    GList *place = all->list.head;

    while (place && !can_serve(place->data, reading, piece))
        place = place->next;

    struct download *download = place ? place->data : download_new(all, reading, piece, call_end);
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

static bool lacks_fetch(struct download *download, uint64_t index)
{
    const struct slot *slot = slot_at(download, index);

    return index < download->low + DOWNLOAD_SLOTS && !slot->fetch && !slot->is_taken &&
           slot->filled < slot_length(download, index);
}

static bool is_distant(const struct downloads *all)
{
    return all->latency_us == 0 || all->latency_us > NEAR_US;
}

/* A pass that begins in the middle may be a stray call, so it must earn what is read for it. */
static uint64_t slots_earned(const struct download *download, uint64_t bytes)
{
    uint64_t slots = MAX(bytes / download->slot_size, 1);

    return download->origin == 0 ? slots : MIN(slots, download->taken);
}

/* The end of the row of slots from `first` on that one fetch can fill, up to `end`. */
static uint64_t end_of_row(struct download *download, uint64_t first, uint64_t end)
{
    uint64_t index = first + 1;

    while (index < end && lacks_fetch(download, index) && slot_at(download, index)->filled == 0)
        index++;
    return index;
}

/* All or none. */
static bool fund(struct download *download, uint64_t first, uint64_t end)
{
    size_t count = 0;

    for (uint64_t i = first; i < end; i++)
        count += !slot_at(download, i)->data && !slot_at(download, i)->is_funded;
    if (count > 0 && !budget_try(download->all->account, count * download->slot_size))
        return false;
    for (uint64_t i = first; i < end; i++)
        slot_at(download, i)->is_funded |= !slot_at(download, i)->data;
    return true;
}

/* Where a fetch ends that a caller is waiting for. */
static uint64_t plan_needed(struct download *download, uint64_t first)
{
    uint64_t short_end = first + MAX(AHEAD_FETCH_BYTES / download->slot_size, 1);
    uint64_t long_end = first + slots_earned(download, NEAR_FETCH_BYTES);

    if (!is_distant(download->all) && !download->is_slow)
        return end_of_row(download, first, MAX(long_end, download->high));

    uint64_t end = end_of_row(download, first, MIN(short_end, MAX(long_end, download->high)));

    return fund(download, first, end) ? end : MIN(end, download->high);
}

static void plan_ahead(struct download *download, GQueue *unsent)
{
    uint64_t bytes = MIN(budget_limit() / AHEAD_SHARE_OF_BUDGET, AHEAD_BYTES_MAX);
    uint64_t row = MAX(AHEAD_FETCH_BYTES / download->slot_size, 1);
    uint64_t limit =
        MIN(download->high + slots_earned(download, bytes), download->low + DOWNLOAD_SLOTS);

    for (uint64_t first = download->high; first + row <= limit; first++) {
        if (!lacks_fetch(download, first))
            continue;

        uint64_t end = end_of_row(download, first, first + row);

        if (!fund(download, first, end))
            return;
        g_queue_push_tail(unsent, fetch_new(download, first, end));
    }
}

static void plan(struct download *download, GQueue *unsent)
{
    if (download->error)
        return;
    for (uint64_t i = download->low; i < download->high; i++) {
        if (lacks_fetch(download, i))
            g_queue_push_tail(unsent, fetch_new(download, i, plan_needed(download, i)));
    }
    if (is_distant(download->all))
        plan_ahead(download, unsent);
    for (GList *place = download->fetches.head; place; place = place->next) {
        struct fetch *fetch = place->data;

        if (fetch->is_paused && slot_index(download, fetch->at) < download->high) {
            fetch->is_paused = false;
            s3_wake(download->all->bucket->client, &fetch->request);
        }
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
static void await(struct downloads *all, const struct claim *claims, size_t count,
                  struct caller *caller)
{
    for (;;) {
        GQueue unsent = G_QUEUE_INIT;

        for (size_t i = 0; i < count; i++) {
            if (i == 0 || claims[i].download != claims[i - 1].download)
                plan(claims[i].download, &unsent);
        }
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
    await(all, claims, count, &caller);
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
            fetch->is_cut = download->is_slow = true;
            s3_cancel(download->all->bucket->client, &fetch->request);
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
    char **noted = &all->etags[etag_id(&parsed) % ETAGS_NOTED];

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
    for (size_t i = 0; i < ETAGS_NOTED; i++)
        g_free(all->etags[i]);
    g_cond_clear(&all->emptied);
    g_mutex_clear(&all->lock);
    g_free(all);
}
