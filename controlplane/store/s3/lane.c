#include "controlplane/store/s3/lane.h"

#include "controlplane/store/s3/attempt.h"

#include <errno.h>
#include <signal.h>

enum {
    TICK_US = 100 * 1000,
    IDLE_US = 120 * G_USEC_PER_SEC,
};

static bool has_room(const struct lane *lane, enum traffic traffic)
{
    unsigned most = lane->commons->connections_max;
    return traffic == TRAFFIC_ENDLESS ||
           (lane->counted[traffic] < pace_limit(&lane->pace) &&
            lane->running.length < (traffic == TRAFFIC_SMALL ? most : most * 3 / 4));
}

static void admit(struct lane *lane)
{
    while (lane->resting.head) {
        struct s3_attempt *attempt = lane->resting.head->data;
        if (attempt->due_at > lane->now)
            break;
        attempt_count(attempt, false);
        attempt_move(attempt, &lane->waiting[attempt->traffic], NULL);
    }
    for (enum traffic traffic = 0; traffic < TRAFFIC_COUNT; traffic++) {
        while (lane->waiting[traffic].head && has_room(lane, traffic))
            attempt_begin(lane->waiting[traffic].head->data);
    }
}

/* Returns false once the lane is to stop. */
static bool read_mail(struct lane *lane)
{
    g_mutex_lock(&lane->commons->lock);
    lane->is_rung = false;
    for (size_t left = lane->mail.length; left > 0 && lane->mail.head; left--) {
        struct s3_attempt *attempt = g_steal_pointer(&g_queue_pop_head_link(&lane->mail)->data);
        bool is_cancelled = attempt->is_cancelled;
        g_mutex_unlock(&lane->commons->lock);
        GQueue *waiting = &lane->waiting[attempt->traffic];
        if (is_cancelled || lane->has_given_up)
            attempt_cancel(attempt);
        else if (!attempt->queue)
            attempt_move(attempt, waiting, waiting->tail);
        else if (attempt->transfer && attempt->transfer->is_paused)
            attempt_resume(attempt);
        g_mutex_lock(&lane->commons->lock);
    }
    bool goes_on = !lane->is_stopping;
    g_mutex_unlock(&lane->commons->lock);
    return goes_on;
}

static struct s3_attempt *attempt_of(CURL *easy)
{
    char *attempt = NULL;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &attempt);
    return (struct s3_attempt *)attempt;
}

static void on_socket(CURL *easy, int socket)
{
    struct s3_attempt *attempt = attempt_of(easy);
    if (!attempt)
        return;
    attempt->transfer->socket = socket;
    /* What it waits for may need a request that is still in the queue. */
    if (attempt->transfer->is_paused)
        attempt_count(attempt, false);
}

static void collect(struct lane *lane)
{
    int left;
    for (CURLMsg *news; (news = curl_multi_info_read(lane->sockets.multi, &left));) {
        struct s3_attempt *attempt = attempt_of(news->easy_handle);
        attempt_conclude(
            attempt, transfer_judge(attempt->transfer, lane->commons->endpoint, news->data.result));
    }
}

static void visit(GQueue *queue, void (*look)(struct s3_attempt *attempt))
{
    for (GList *place = queue->head, *next; place; place = next) {
        next = place->next;
        look(place->data);
    }
}

static void free_spares(struct lane *lane)
{
    while (lane->spares.head)
        transfer_free(g_queue_pop_head(&lane->spares));
}

static void tick(struct lane *lane)
{
    lane->ticked_at = lane->now;
    visit(&lane->running, attempt_watch);
    if (lane->commons->gives_up_at) {
        visit(&lane->running, attempt_hurry);
        visit(&lane->resting, attempt_hurry);
        for (size_t i = 0; i < TRAFFIC_COUNT; i++)
            visit(&lane->waiting[i], attempt_hurry);
    }
    if (!lane->running.head && lane->spares.head && lane->now - lane->used_at >= IDLE_US) {
        free_spares(lane);
        sockets_hang_up(&lane->sockets);
    }
}

static int64_t next_duty(const struct lane *lane)
{
    int64_t next_tick = lane->ticked_at + TICK_US;
    if (lane->resting.head)
        return MIN(next_tick, ((struct s3_attempt *)lane->resting.head->data)->due_at);
    if (lane->running.length > lane->counted[TRAFFIC_ENDLESS] ||
        (lane->running.head && lane->commons->gives_up_at))
        return next_tick;
    if (!lane->running.head && lane->spares.head)
        return MAX(next_tick, lane->used_at + IDLE_US);
    return INT64_MAX;
}

static void *run(void *context)
{
    struct lane *lane = context;
    sigset_t broken_pipe;
    sigemptyset(&broken_pipe);
    sigaddset(&broken_pipe, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken_pipe, NULL);
    lane->signer = s3_signer_new();
    while (read_mail(lane)) {
        admit(lane);
        sockets_work(&lane->sockets, next_duty(lane));
        lane->now = g_get_monotonic_time();
        collect(lane);
        if (lane->now - lane->ticked_at >= TICK_US)
            tick(lane);
    }
    free_spares(lane);
    sockets_close(&lane->sockets);
    s3_signer_free(lane->signer);
    return NULL;
}

struct lane *lane_start(struct lane_commons *commons)
{
    struct lane *lane = g_new0(struct lane, 1);
    lane->commons = commons;
    pace_init(&lane->pace, commons->lane_count, commons->connections_max);
    int result = sockets_open(&lane->sockets, commons->connections_max, on_socket);
    if (result == 0)
        lane->thread = g_thread_try_new("s3", run, lane, NULL);
    if (lane->thread)
        return lane;
    sockets_close(&lane->sockets);
    g_free(lane);
    errno = result < 0 ? -result : ENOMEM;
    return NULL;
}

void lane_ring(struct lane *lane)
{
    if (!lane->is_rung)
        sockets_ring(&lane->sockets);
    lane->is_rung = true;
}

void lane_stop(struct lane *lane)
{
    g_mutex_lock(&lane->commons->lock);
    lane->is_stopping = true;
    lane_ring(lane);
    g_mutex_unlock(&lane->commons->lock);
    g_thread_join(lane->thread);
    g_free(lane);
}

void lane_nudge(struct s3_attempt *attempt, bool cancels)
{
    attempt->is_cancelled |= cancels;
    if (attempt->mail.data)
        return;
    attempt->mail.data = attempt;
    g_queue_push_tail_link(&attempt->lane->mail, &attempt->mail);
    lane_ring(attempt->lane);
}

void lane_submit(struct lane *lane, struct s3_request *request, struct s3_batch *batch)
{
    struct s3_attempt *attempt = request->attempt = g_new0(struct s3_attempt, 1);
    attempt->request = request;
    attempt->lane = lane;
    attempt->batch = batch;
    attempt->place.data = attempt;
    attempt->traffic =
        request->body.length >= TRANSFER_LARGE_BYTES ? TRAFFIC_UPLOAD : TRAFFIC_SMALL;
    if (request->is_endless)
        attempt->traffic = TRAFFIC_ENDLESS;
    lane_nudge(attempt, false);
}
