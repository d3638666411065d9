#include "controlplane/store/s3/fetch.h"

#include <errno.h>
#include <inttypes.h>

void slot_release(struct download *download, struct slot *slot)
{
    if (slot->has_buffer)
        g_free(slot->data);
    if (slot->is_funded)
        budget_give(download->all->account, download->slot_size);
    *slot = (struct slot){.is_taken = true};
}

static void wake_callers(struct download *download)
{
    for (uint64_t i = download->low; i < download->high; i++) {
        if (slot_at(download, i)->caller)
            g_cond_signal(&slot_at(download, i)->caller->changed);
    }
}

/* There is room on the path again, and it is callers who plan. */
static void wake_a_caller(struct downloads *all)
{
    for (GList *place = all->list.head; place; place = place->next) {
        struct download *download = place->data;

        for (uint64_t i = download->low; i < download->high; i++) {
            const struct slot *slot = slot_at(download, i);

            if (slot->caller && slot->fetch) {
                g_cond_signal(&slot->caller->changed);
                return;
            }
        }
    }
}

void fetch_cut(struct fetch *fetch)
{
    fetch->is_cut = true;
    s3_cancel(fetch->download->all->bucket->client, &fetch->request);
}

void download_fail(struct download *download, int error)
{
    if (download->error)
        return;
    download->error = error;
    for (GList *place = download->fetches.head; place; place = place->next)
        s3_cancel(download->all->bucket->client, &((struct fetch *)place->data)->request);
    wake_callers(download);
}

void download_settle(struct download *download)
{
    struct downloads *all = download->all;

    if (download->claims > 0 || download->fetches.length > 0 ||
        (!download->error && slot_length(download, download->low) > 0))
        return;
    for (size_t i = 0; i < download->ring_size; i++)
        slot_release(download, &download->slots[i]);
    g_queue_unlink(&all->list, &download->place);
    if (all->list.length == 0)
        g_cond_signal(&all->emptied);
    g_free(download->etag);
    g_free(download->key);
    g_free(download);
}

/* Not every server honours If-Match, or Range. */
static int check_reply(struct fetch *fetch)
{
    struct download *download = fetch->download;
    struct downloads *all = download->all;
    int64_t latency = g_get_monotonic_time() - fetch->begun_at + 1;
    struct object_range range;
    struct item found;

    if (object_item_of_reply(&fetch->request, &found))
        return -STORE_ESERVER;
    if (!fingerprint_matches(&download->fingerprint, &found.fingerprint))
        return -ESTALE;
    object_range_of_reply(&fetch->request, &range);
    if (range.from != fetch->from || range.to != fetch->to)
        return -STORE_ESERVER;
    if (!download->etag)
        download->etag = g_strdup(s3_reply_header(&fetch->request, "etag"));
    all->latency_us = all->latency_us ? MIN(all->latency_us, latency) : latency;
    /* From here on, another attempt would bring the same bytes again. A new fetch goes on. */
    fetch->request.is_tried_once = true;
    return 0;
}

/* False if the slot is to wait for a caller. One that callers have passed over cannot. */
static bool find_place(struct download *download, uint64_t index)
{
    struct slot *slot = slot_at(download, index);

    if (slot->data)
        return true;
    if (!slot->is_funded && index >= download->high)
        return false;
    if (!slot->is_funded)
        budget_force(download->all->account, download->slot_size);
    slot->data = g_malloc(download->slot_size);
    slot->is_funded = slot->has_buffer = true;
    return true;
}

/* Lets go of the lock while it copies: a slot stays as it is for as long as it has a fetch. */
static int fill_slot(struct fetch *fetch, struct bytes data)
{
    struct download *download = fetch->download;
    uint64_t index = slot_index(download, fetch->at);
    struct slot *slot = slot_at(download, index);

    if (download->error)
        return -ECANCELED;
    if (data.length > fetch->to - fetch->at)
        return -STORE_ESERVER;
    fetch->is_paused = !find_place(download, index);
    if (fetch->is_paused)
        return 0;

    size_t length = MIN(data.length, slot_length(download, index) - slot->filled);
    uint8_t *to = slot->data + slot->filled;

    g_mutex_unlock(&download->all->lock);
    memcpy(to, data.data, length);
    g_mutex_lock(&download->all->lock);
    slot->filled += length;
    fetch->at += length;
    download->all->bytes_due -= length;
    download->all->bytes_got += length;
    if (slot->filled == slot_length(download, index)) {
        slot->fetch = NULL;
        if (slot->caller && --slot->caller->missing == 0)
            g_cond_signal(&slot->caller->changed);
    }
    return 1;
}

/* After a pause the same bytes come again, of which some may have been used. */
static int take(struct s3_request *request, uint64_t offset, struct bytes data)
{
    struct fetch *fetch = request->context;
    struct downloads *all = fetch->download->all;
    uint64_t end = fetch->from + offset + data.length;
    int result = 1;

    g_mutex_lock(&all->lock);
    if (!request->is_tried_once) {
        int error = check_reply(fetch);

        result = error ? error : 1;
    }
    while (result == 1 && fetch->at < end)
        result = fill_slot(
            fetch, (struct bytes){data.data + data.length - (end - fetch->at), end - fetch->at});
    g_mutex_unlock(&all->lock);
    return result;
}

/* A fetch that has brought anything has not failed: the next one will tell. */
static int failure_of(const struct fetch *fetch)
{
    int error = fetch->request.error;

    if (fetch->is_cut || (fetch->at > fetch->from && error != -ECANCELED))
        return 0;
    if (error == -ENOENT || error == -ERANGE)
        return -ESTALE;
    if (error)
        return error;

    struct item found;

    return object_item_of_reply(&fetch->request, &found) ? -STORE_ESERVER : -ESTALE;
}

static void ended(struct s3_request *request)
{
    struct fetch *fetch = request->context;
    struct download *download = fetch->download;
    struct downloads *all = download->all;

    g_mutex_lock(&all->lock);
    g_queue_unlink(&download->fetches, &fetch->place);
    all->bytes_due -= fetch->to - fetch->at;
    if (fetch->at < fetch->to) {
        for (uint64_t i = slot_index(download, fetch->at); slot_offset(download, i) < fetch->to;
             i++)
            slot_at(download, i)->fetch = NULL;

        int error = failure_of(fetch);

        if (error)
            download_fail(download, error);
        wake_callers(download);
    }
    download_settle(download);
    wake_a_caller(all);
    g_mutex_unlock(&all->lock);
    s3_request_clear(request);
    g_free(fetch);
}

struct fetch *fetch_new(struct download *download, uint64_t first, uint64_t end)
{
    struct fetch *fetch = g_new0(struct fetch, 1);
    g_autofree char *name = bucket_object_name(download->all->bucket, download->key);

    fetch->download = download;
    fetch->place.data = fetch;
    fetch->at = fetch->from = slot_offset(download, first) + slot_at(download, first)->filled;
    fetch->to = slot_offset(download, end);
    download->all->bytes_due += fetch->to - fetch->from;
    fetch->got_before = download->all->bytes_got;
    fetch->begun_at = g_get_monotonic_time();
    for (uint64_t i = first; i < end; i++)
        slot_at(download, i)->fetch = fetch;
    g_queue_push_tail_link(&download->fetches, &fetch->place);

    g_autofree char *range =
        g_strdup_printf("bytes=%" PRIu64 "-%" PRIu64, fetch->from, fetch->to - 1);

    s3_request_init(&fetch->request, "GET", name);
    s3_header(&fetch->request, "range", range);
    /* A weak ETag matches nothing. */
    if (download->etag && !g_str_has_prefix(download->etag, "W/"))
        s3_header(&fetch->request, "if-match", download->etag);
    fetch->request.take = take;
    fetch->request.done = ended;
    fetch->request.context = fetch;
    return fetch;
}
