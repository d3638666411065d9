#include "controlplane/store/s3/client.h"

#include "controlplane/base/error.h"
#include "controlplane/store/s3/lane.h"
#include "controlplane/store/s3/outcome.h"

#include <errno.h>
#include <sys/resource.h>

enum {
    HEED_US = 100 * 1000,
    /* For all requests after an interruption. Those cut off are recovered as after a crash. */
    GRACE_US = 1200 * 1000,
    LANES_MAX = 4,
    CORES_PER_LANE = 4,
    CONNECTIONS_MIN = 16,
    CONNECTIONS_MAX = 768,
    FILES_PER_CONNECTION = 8, /* leaves room for other buckets, and for everything else */
};

struct s3_client {
    char *bucket;
    struct bucket_access access;
    const atomic_bool *cancelled;
    struct lane_commons commons;
    struct lane *lanes[LANES_MAX]; /* under the lock, as is the rest */
    unsigned turn;
    bool has_written;
};

static unsigned connections_max(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    return CLAMP(files.rlim_cur / FILES_PER_CONNECTION, CONNECTIONS_MIN, CONNECTIONS_MAX);
}

struct s3_client *s3_client_new(const char *bucket, const struct bucket_access *access)
{
    struct s3_client *client = g_new0(struct s3_client, 1);
    client->bucket = g_strdup(bucket);
    client->access = (struct bucket_access){g_strdup(access->endpoint), g_strdup(access->region),
                                            g_strdup(access->profile), g_strdup(access->ca_file)};
    struct lane_commons *commons = &client->commons;
    g_mutex_init(&commons->lock);
    commons->keyring = keyring_new(access->profile);
    commons->lane_count = CLAMP(g_get_num_processors() / CORES_PER_LANE, 1, LANES_MAX);
    commons->connections_max = connections_max() / commons->lane_count;
    return client;
}

void s3_client_free(struct s3_client *client)
{
    for (size_t i = 0; i < LANES_MAX; i++) {
        if (client->lanes[i])
            lane_stop(client->lanes[i]);
    }
    endpoint_free(client->commons.endpoint);
    write_term_clear(&client->commons.term);
    keyring_free(client->commons.keyring);
    g_mutex_clear(&client->commons.lock);
    g_free(client->access.endpoint);
    g_free(client->access.region);
    g_free(client->access.profile);
    g_free(client->access.ca_file);
    g_free(client->bucket);
    g_free(client);
}

static void interrupt(struct s3_client *client, int64_t grace_us)
{
    if (!client->commons.gives_up_at)
        client->commons.gives_up_at = g_get_monotonic_time() + grace_us;
    for (size_t i = 0; i < LANES_MAX; i++) {
        if (client->lanes[i])
            lane_ring(client->lanes[i]);
    }
}

void s3_client_interrupt(struct s3_client *client)
{
    g_mutex_lock(&client->commons.lock);
    interrupt(client, GRACE_US);
    g_mutex_unlock(&client->commons.lock);
}

void s3_client_heed(struct s3_client *client, const atomic_bool *cancelled)
{
    client->cancelled = cancelled;
}

struct write_term *s3_client_term(struct s3_client *client)
{
    return &client->commons.term;
}

static bool find_endpoint(struct s3_client *client, GError **error)
{
    static gsize is_curl_ready;
    if (g_once_init_enter(&is_curl_ready)) {
        curl_global_init(CURL_GLOBAL_DEFAULT);
        g_once_init_leave(&is_curl_ready, 1);
    }
    if (!client->commons.endpoint)
        client->commons.endpoint = endpoint_find(client->bucket, &client->access, error);
    return client->commons.endpoint != NULL;
}

const struct endpoint *s3_client_endpoint(struct s3_client *client, GError **error)
{
    g_mutex_lock(&client->commons.lock);
    bool is_found = find_endpoint(client, error);
    g_mutex_unlock(&client->commons.lock);
    return is_found ? client->commons.endpoint : NULL;
}

/* Under the lock. If it fails, the request has ended. */
static bool enqueue(struct s3_client *client, struct s3_request *request, struct s3_batch *batch)
{
    g_autoptr(GError) error = NULL;
    request->attempts = 0;
    request->status = 0;
    request->is_outage = false;
    client->has_written |=
        !g_str_equal(request->method, "GET") && !g_str_equal(request->method, "HEAD");
    struct lane **lane = &client->lanes[client->turn++ % client->commons.lane_count];
    if (!*lane && find_endpoint(client, &error))
        *lane = lane_start(&client->commons);
    for (size_t i = 0; !*lane && i < LANES_MAX; i++)
        lane = &client->lanes[i];
    if (*lane)
        lane_submit(*lane, request, batch);
    else
        outcome_set(request, -STORE_EUNREACHABLE, "%s",
                    error ? error->message : store_strerror(errno));
    return *lane != NULL;
}

void s3_submit(struct s3_client *client, struct s3_request *request)
{
    g_mutex_lock(&client->commons.lock);
    bool is_queued = enqueue(client, request, NULL);
    g_mutex_unlock(&client->commons.lock);
    if (!is_queued && request->done)
        request->done(request);
}

void s3_perform(struct s3_client *client, struct s3_request *const *requests, size_t count)
{
    struct s3_batch batch = {0};
    g_cond_init(&batch.ended);
    g_mutex_lock(&client->commons.lock);
    for (size_t i = 0; i < count; i++)
        batch.left += enqueue(client, requests[i], &batch);
    while (batch.left > 0) {
        if (!client->cancelled)
            g_cond_wait(&batch.ended, &client->commons.lock);
        else if (!g_cond_wait_until(&batch.ended, &client->commons.lock,
                                    g_get_monotonic_time() + HEED_US) &&
                 *client->cancelled)
            interrupt(client, client->has_written ? GRACE_US : 0);
    }
    g_mutex_unlock(&client->commons.lock);
    g_cond_clear(&batch.ended);
}

static void nudge(struct s3_client *client, struct s3_request *request, bool cancels)
{
    g_mutex_lock(&client->commons.lock);
    if (request->attempt)
        lane_nudge(request->attempt, cancels);
    g_mutex_unlock(&client->commons.lock);
}

void s3_wake(struct s3_client *client, struct s3_request *request)
{
    nudge(client, request, false);
}

void s3_cancel(struct s3_client *client, struct s3_request *request)
{
    nudge(client, request, true);
}
