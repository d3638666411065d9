#include "controlplane/store/s3/lane.h"

#include "controlplane/store/s3/pace.h"
#include "controlplane/store/s3/sockets.h"
#include "controlplane/store/s3/transfer.h"

#include <errno.h>
#include <signal.h>

enum {
    TICK_US = 100 * 1000,
    GRACE_US = 2 * G_USEC_PER_SEC, /* for each request after an interruption */
    IDLE_US = 120 * G_USEC_PER_SEC,
    SLOW_WORK_PATIENCES = 4, /* a copy or a completion takes a server time */
};

/* Each has a queue of its own, so that none waits behind another. */
enum traffic {
    TRAFFIC_ENDLESS,
    TRAFFIC_SMALL,
    TRAFFIC_UPLOAD,
    TRAFFIC_COUNT
};

/* The lane's, but for `mail` and `is_cancelled`, which the lock guards. */
struct s3_attempt {
    struct s3_request *request;
    struct lane *lane;
    struct s3_batch *batch;    /* or NULL */
    struct transfer *transfer; /* while it runs */
    GQueue *queue;             /* that `place` is in; NULL until the lane has seen it */
    GList place;
    GList mail; /* its `data` is set while it is in the lane's mail */
    struct tries tries;
    int64_t submitted_at;
    int64_t due_at;
    enum traffic traffic;
    bool is_counted; /* toward the limit for its kind */
    bool is_cancelled;
};

struct lane {
    struct lane_commons *commons;
    GThread *thread;
    GQueue mail; /* under the lock, as are the next two */
    bool is_rung;
    bool is_stopping;

    bool has_given_up; /* since the interruption, on a silent server */
    struct sockets sockets;
    struct signer *signer;
    struct pace pace;
    GQueue waiting[TRAFFIC_COUNT];
    GQueue running;
    GQueue resting; /* in the order in which they are due */
    GQueue spares;  /* of struct transfer */
    unsigned counted[TRAFFIC_COUNT];
    int64_t now;
    int64_t ticked_at;
    int64_t used_at;
};

static void set_counted(struct s3_attempt *attempt, bool is_counted)
{
    attempt->lane->counted[attempt->traffic] += is_counted - attempt->is_counted;
    attempt->is_counted = is_counted;
}

/* Puts it after `before`, or first; or with no queue, nowhere. */
static void move(struct s3_attempt *attempt, GQueue *queue, GList *before)
{
    if (attempt->queue)
        g_queue_unlink(attempt->queue, &attempt->place);
    attempt->queue = queue;
    if (queue)
        g_queue_insert_after_link(queue, before, &attempt->place);
}

static void stop_transfer(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    if (!attempt->transfer)
        return;
    curl_multi_remove_handle(lane->sockets.multi, attempt->transfer->easy);
    curl_easy_setopt(attempt->transfer->easy, CURLOPT_PRIVATE, NULL);
    /* A handle stays paused. */
    if (attempt->transfer->is_paused)
        transfer_free(attempt->transfer);
    else
        g_queue_push_head(&lane->spares, attempt->transfer);
    attempt->transfer = NULL;
    lane->used_at = lane->now;
}

static void end(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    void (*done)(struct s3_request *) = request->done;
    stop_transfer(attempt);
    set_counted(attempt, false);
    move(attempt, NULL, NULL);
    g_mutex_lock(&lane->commons->lock);
    if (attempt->mail.data)
        g_queue_unlink(&lane->mail, &attempt->mail);
    request->attempt = NULL;
    if (attempt->batch && --attempt->batch->left == 0)
        g_cond_signal(&attempt->batch->ended);
    g_mutex_unlock(&lane->commons->lock);
    g_free(attempt);
    if (done)
        done(request);
}

static void cancel(struct s3_attempt *attempt)
{
    outcome_set(attempt->request, -ECANCELED, "%s", store_strerror(ECANCELED));
    end(attempt);
}

/* What waits for a server that is gone need not find that out for itself. */
static void fail_backlog(struct lane *lane, const struct s3_request *witness)
{
    for (size_t i = 0; i < TRAFFIC_COUNT; i++) {
        while (lane->waiting[i].head) {
            struct s3_attempt *attempt = lane->waiting[i].head->data;
            outcome_set(attempt->request, witness->error, "%s", witness->problem);
            attempt->request->is_outage = witness->is_outage;
            end(attempt);
        }
    }
}

/* One that the server could not take keeps its place, or the next would be sent at once. */
static void rest(struct s3_attempt *attempt, int64_t wait, bool keeps_place)
{
    struct lane *lane = attempt->lane;
    stop_transfer(attempt);
    set_counted(attempt, keeps_place);
    attempt->due_at = lane->now + wait;
    GList *before = lane->resting.tail;
    while (before && ((struct s3_attempt *)before->data)->due_at > attempt->due_at)
        before = before->prev;
    move(attempt, &lane->resting, before);
}

static bool has_other_credentials(struct lane *lane, const struct credentials *refused)
{
    struct credentials *current = keyring_get(lane->commons->keyring, refused, NULL);
    bool are_other = current && current != refused;
    credentials_unref(current);
    return are_other;
}

static void conclude(struct s3_attempt *attempt, enum outcome outcome)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    const struct transfer *transfer = attempt->transfer;
    if (request->error == 0 && attempt->traffic == TRAFFIC_SMALL && attempt->is_counted &&
        !request->may_fail_inside)
        pace_measure(&lane->pace, request->method[0] == 'P', lane->now - transfer->asked_at);
    int64_t wait = pace_note(&lane->pace, &attempt->tries, outcome,
                             lane->counted[TRAFFIC_SMALL] + lane->counted[TRAFFIC_UPLOAD],
                             lane->commons->endpoint->patience_us, lane->now);
    if (outcome == OUTCOME_REFUSED && has_other_credentials(lane, transfer->credentials))
        wait = pace_note(&lane->pace, &attempt->tries, OUTCOME_FAILED, 0, 0, lane->now);
    if (wait >= 0 && !request->is_tried_once && !lane->commons->interrupted_at) {
        rest(attempt, wait, outcome == OUTCOME_THROTTLED || outcome == OUTCOME_TIMED_OUT);
        return;
    }
    request->is_outage = outcome >= OUTCOME_THROTTLED;
    if (wait < 0 && request->error == -STORE_EUNREACHABLE &&
        pace_is_silent(&lane->pace, &attempt->tries))
        fail_backlog(lane, request);
    end(attempt);
}

static void begin(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    const struct endpoint *endpoint = lane->commons->endpoint;
    g_autoptr(GError) error = NULL;
    struct credentials *credentials = keyring_get(lane->commons->keyring, NULL, &error);
    if (!credentials) {
        outcome_set(attempt->request, -STORE_EUNREACHABLE, "%s", error->message);
        end(attempt);
        return;
    }
    attempt->request->attempts++;
    attempt->tries.last_at = g_get_monotonic_time();
    if (!attempt->tries.first_at)
        attempt->tries.first_at = attempt->tries.last_at;
    attempt->transfer =
        lane->spares.head ? g_queue_pop_head(&lane->spares) : transfer_new(endpoint);
    if (!transfer_begin(attempt->transfer, attempt->request, lane->signer, endpoint, credentials)) {
        end(attempt);
        return;
    }
    set_counted(attempt, true);
    move(attempt, &lane->running, NULL);
    curl_easy_setopt(attempt->transfer->easy, CURLOPT_PRIVATE, attempt);
    curl_multi_add_handle(lane->sockets.multi, attempt->transfer->easy);
}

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
        set_counted(attempt, false);
        move(attempt, &lane->waiting[attempt->traffic], NULL);
    }
    for (enum traffic traffic = 0; traffic < TRAFFIC_COUNT; traffic++) {
        while (lane->waiting[traffic].head && has_room(lane, traffic))
            begin(lane->waiting[traffic].head->data);
    }
}

static void resume(struct s3_attempt *attempt)
{
    CURLcode code = transfer_resume(attempt->transfer);
    if (code != CURLE_OK)
        conclude(attempt,
                 transfer_judge(attempt->transfer, attempt->lane->commons->endpoint, code));
    else if (attempt->traffic == TRAFFIC_UPLOAD)
        set_counted(attempt, true);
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
            cancel(attempt);
        else if (!attempt->queue)
            move(attempt, waiting, waiting->tail);
        else if (attempt->transfer && attempt->transfer->is_paused)
            resume(attempt);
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
        set_counted(attempt, false);
}

static void collect(struct lane *lane)
{
    int left;
    for (CURLMsg *news; (news = curl_multi_info_read(lane->sockets.multi, &left));) {
        struct s3_attempt *attempt = attempt_of(news->easy_handle);
        conclude(attempt,
                 transfer_judge(attempt->transfer, lane->commons->endpoint, news->data.result));
    }
}

static void watch(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    struct s3_request *request = attempt->request;
    if (attempt->transfer->is_paused || attempt->transfer->received >= TRANSFER_LARGE_BYTES)
        set_counted(attempt, false);
    int64_t patience = lane->commons->endpoint->patience_us;
    if (request->may_fail_inside)
        patience *= SLOW_WORK_PATIENCES;
    if (request->may_fail_inside || !pace_is_silent(&lane->pace, &attempt->tries))
        patience <<= attempt->tries.timeouts;
    if (request->is_endless || transfer_silence(attempt->transfer, lane->now) < patience)
        return;
    request->status = 0;
    outcome_set(request, -STORE_EUNREACHABLE, "%s has not answered for %g seconds",
                lane->commons->endpoint->shown, (double)patience / G_USEC_PER_SEC);
    conclude(attempt, OUTCOME_TIMED_OUT);
}

static void hurry(struct s3_attempt *attempt)
{
    struct lane *lane = attempt->lane;
    int64_t since = MAX(attempt->submitted_at, lane->commons->interrupted_at);
    bool is_overdue = lane->now - since > GRACE_US;
    lane->has_given_up |= is_overdue && lane->pace.answered_at < since && attempt->transfer &&
                          !attempt->transfer->is_paused;
    if (is_overdue || attempt->request->is_endless || attempt->queue == &lane->resting)
        cancel(attempt);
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
    visit(&lane->running, watch);
    if (lane->commons->interrupted_at) {
        visit(&lane->running, hurry);
        visit(&lane->resting, hurry);
        for (size_t i = 0; i < TRAFFIC_COUNT; i++)
            visit(&lane->waiting[i], hurry);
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
        (lane->running.head && lane->commons->interrupted_at))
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
    attempt->submitted_at = g_get_monotonic_time();
    attempt->traffic =
        request->body.length >= TRANSFER_LARGE_BYTES ? TRAFFIC_UPLOAD : TRAFFIC_SMALL;
    if (request->is_endless)
        attempt->traffic = TRAFFIC_ENDLESS;
    lane_nudge(attempt, false);
}
