#include "controlplane/cluster/shared/config.h"

#include "controlplane/base/error.h"
#include "controlplane/cluster/shared/bucket.h"
#include "controlplane/cluster/shared/twins.h"
#include "controlplane/nats/subscription.h"

#define SILENCE "NATS does not answer; see to its servers"
#define UNKNOWN "; the change may yet take effect, so look before you repeat it"

enum {
    LOOK_MS = 1000,     /* news can be lost, and none tells that NATS has lost its data */
    CONNECT_MS = 1500,  /* at the start, a link that is not up yet is no trouble */
    PATIENCE_MS = 3000, /* of the control thread, and of a command */
    HURRY_MS = 500,
};

/* Whoever is the last to be done with it frees it. */
struct proposal {
    struct shared_record *last;
    struct shared_record *next;
    bool is_ended;
    bool is_abandoned;
    GError *error;
};

struct waiter {
    struct shared_config *shared;
    uint64_t ticket;
    bool is_hurried;
    struct event *end;
    void (*done)(void *context);
    void *context;
};

struct shared_config {
    struct shared_config_options options;
    struct event *news;
    GQueue waiters;
    GThread *thread;

    /* The thread's. */
    struct shared_record *own;
    struct twins *twins;
    struct nats_subscription *subscription;

    GMutex lock;
    GCond changed;
    uint64_t asked;    /* each request for a look takes the next number */
    uint64_t answered; /* what was asked before the last look began */
    struct proposal *proposal;
    struct shared_record *standing;
    GError *trouble;
    bool is_stopping;
};

static gint64 in_ms(gint64 ms)
{
    return g_get_monotonic_time() + ms * G_TIME_SPAN_MILLISECOND;
}

static void proposal_free(struct proposal *proposal)
{
    shared_record_unref(proposal->last);
    shared_record_unref(proposal->next);
    g_clear_error(&proposal->error);
    g_free(proposal);
}

static uint64_t ask(struct shared_config *shared)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);

    g_cond_broadcast(&shared->changed);
    return ++shared->asked;
}

void shared_config_wake(void *shared)
{
    ask(shared);
}

static void on_message(void *shared, natsMsg *message)
{
    (void)message;
    ask(shared);
}

static bool check_link(struct shared_config *shared, GError **error)
{
    g_autofree char *trouble = nats_link_trouble(shared->options.hub->link);

    if (!trouble)
        return nats_subscription_renew(shared->subscription, error);
    error_set(error, "%s", trouble);
    return error_mark_outage(error);
}

static void keep(struct shared_record **place, struct shared_record *record)
{
    shared_record_ref(record);
    shared_record_unref(*place);
    *place = record;
}

static bool look(struct shared_config *shared, uint64_t *sequence, GError **error)
{
    if (!check_link(shared, error) || !twins_check(shared->twins, error))
        return false;

    g_autoptr(owned_record) standing =
        shared_bucket_reconcile(shared->options.hub, shared->own, sequence, error);
    if (standing)
        keep(&shared->own, standing);
    return standing != NULL;
}

static void carry_out(struct shared_config *shared, struct proposal *proposal, uint64_t sequence)
{
    g_autoptr(GError) cause = NULL;
    enum swap_outcome outcome =
        shared->own == proposal->last
            ? shared_bucket_swap(shared->options.hub, sequence, proposal->next, &cause)
            : SWAP_OVERTAKEN;

    if (outcome == SWAP_DONE)
        keep(&shared->own, proposal->next);
    else if (outcome == SWAP_OVERTAKEN)
        error_set(&proposal->error, "nothing was changed, since a command on another member came "
                                    "first; try again");
    else if (outcome == SWAP_REFUSED)
        error_set(&proposal->error, "nothing was changed: %s", cause->message);
    else
        error_set(&proposal->error, "%s" UNKNOWN, cause->message);
}

/* Holds the lock at its start and its end. False if the daemon cannot be a member. */
static bool take_turn(struct shared_config *shared)
{
    struct proposal *proposal = g_steal_pointer(&shared->proposal);
    uint64_t ticket = shared->asked;
    GError *trouble = NULL;
    uint64_t sequence = 0;

    g_mutex_unlock(&shared->lock);
    bool is_seen = look(shared, &sequence, &trouble);
    if (proposal && is_seen)
        carry_out(shared, proposal, sequence);
    else if (proposal)
        error_set(&proposal->error, "nothing was changed: %s", trouble->message);
    g_mutex_lock(&shared->lock);

    if (proposal && proposal->is_abandoned)
        proposal_free(proposal);
    else if (proposal)
        proposal->is_ended = true;
    if (is_seen)
        keep(&shared->standing, shared->own);
    g_clear_error(&shared->trouble);
    shared->trouble = trouble;
    shared->answered = ticket;
    g_cond_broadcast(&shared->changed);
    event_active(shared->news, 0, 0);
    return is_seen || error_is_outage(trouble);
}

/* Holds the lock. False once it is to stop. */
static bool await_request(struct shared_config *shared, uint64_t after, gint64 until)
{
    while (!shared->is_stopping && shared->asked == after &&
           g_cond_wait_until(&shared->changed, &shared->lock, until))
        continue;
    return !shared->is_stopping;
}

static void await_link(struct shared_config *shared)
{
    gint64 until = in_ms(CONNECT_MS);

    while (g_get_monotonic_time() < until && !nats_link_connection(shared->options.hub->link))
        g_usleep(5 * G_TIME_SPAN_MILLISECOND);
}

static void *run(void *context)
{
    struct shared_config *shared = context;
    const struct hub *hub = shared->options.hub;
    g_autofree char *subject = shared_bucket_news_subject(hub);

    shared->subscription = nats_subscription_new(hub->link, subject, on_message, shared);
    shared->twins = twins_new(hub);
    await_link(shared);
    g_mutex_lock(&shared->lock);
    while (await_request(shared, shared->answered, in_ms(LOOK_MS)) && take_turn(shared))
        continue;
    g_mutex_unlock(&shared->lock);
    twins_free(shared->twins);
    nats_subscription_free(shared->subscription);
    return NULL;
}

/* Holds the lock. Changes are refused at once from now on, until the thread knows better. */
static void note_silence(struct shared_config *shared)
{
    if (shared->trouble)
        return;
    error_set(&shared->trouble, SILENCE);
    error_mark_outage(&shared->trouble);
}

static void end_waiter(struct waiter *waiter)
{
    g_queue_remove(&waiter->shared->waiters, waiter);
    event_free(waiter->end);
    waiter->done(waiter->context);
    g_free(waiter);
}

static void on_waiter_ended(evutil_socket_t unused, short events, void *context)
{
    struct waiter *waiter = context;
    struct shared_config *shared = waiter->shared;

    (void)unused;
    (void)events;
    g_mutex_lock(&shared->lock);
    if (shared->answered < waiter->ticket && !waiter->is_hurried)
        note_silence(shared);
    g_mutex_unlock(&shared->lock);
    shared->options.news(shared->options.context);
    end_waiter(waiter);
}

static void on_news(evutil_socket_t unused, short events, void *context)
{
    struct shared_config *shared = context;

    (void)unused;
    (void)events;
    g_mutex_lock(&shared->lock);
    for (GList *link = shared->waiters.head; link; link = link->next) {
        const struct waiter *waiter = link->data;

        if (waiter->ticket <= shared->answered)
            event_active(waiter->end, 0, 0);
    }
    g_mutex_unlock(&shared->lock);
    shared->options.news(shared->options.context);
}

void shared_config_catch_up(struct shared_config *shared, bool is_hurried,
                            void (*done)(void *context), void *context)
{
    struct waiter *waiter = g_new(struct waiter, 1);
    long ms = is_hurried ? HURRY_MS : PATIENCE_MS;

    *waiter = (struct waiter){
        .shared = shared,
        .ticket = ask(shared),
        .is_hurried = is_hurried,
        .end = evtimer_new(shared->options.base, on_waiter_ended, waiter),
        .done = done,
        .context = context,
    };
    g_queue_push_tail(&shared->waiters, waiter);
    /* The loop's clock has stood still while it saved a change, which is not NATS's silence. */
    event_base_update_cache_time(shared->options.base);
    event_add(waiter->end, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

struct shared_config *shared_config_new(const struct shared_config_options *options,
                                        struct shared_record *own)
{
    struct shared_config *shared = g_new0(struct shared_config, 1);

    shared->options = *options;
    shared->news = event_new(options->base, -1, 0, on_news, shared);
    shared->own = shared_record_ref(own);
    shared->asked = 1;
    g_mutex_init(&shared->lock);
    g_cond_init(&shared->changed);
    return shared;
}

void shared_config_start(struct shared_config *shared)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);
    gint64 until = in_ms(PATIENCE_MS);

    shared->thread = g_thread_new("config", run, shared);
    while (!shared->answered && g_cond_wait_until(&shared->changed, &shared->lock, until))
        continue;
    if (!shared->answered)
        note_silence(shared);
}

void shared_config_stop(struct shared_config *shared)
{
    g_mutex_lock(&shared->lock);
    shared->is_stopping = true;
    g_cond_broadcast(&shared->changed);
    g_mutex_unlock(&shared->lock);
    if (shared->thread)
        g_thread_join(g_steal_pointer(&shared->thread));
    for (struct waiter *waiter; (waiter = g_queue_pop_head(&shared->waiters));)
        end_waiter(waiter);
}

void shared_config_free(struct shared_config *shared)
{
    event_free(shared->news);
    shared_record_unref(shared->own);
    shared_record_unref(shared->standing);
    g_clear_error(&shared->trouble);
    g_mutex_clear(&shared->lock);
    g_cond_clear(&shared->changed);
    g_free(shared);
}

struct shared_record *shared_config_look(struct shared_config *shared, GError **trouble)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);

    if (shared->trouble)
        g_propagate_error(trouble, g_error_copy(shared->trouble));
    return shared->standing ? shared_record_ref(shared->standing) : NULL;
}

/* Holds the lock. */
static bool give_up(struct shared_config *shared, struct proposal *proposal, GError **error)
{
    note_silence(shared);
    if (shared->proposal == proposal) {
        proposal_free(g_steal_pointer(&shared->proposal));
        return error_set(error, "nothing was changed: " SILENCE);
    }
    proposal->is_abandoned = true;
    return error_set(error, "NATS does not answer" UNKNOWN);
}

bool shared_config_propose(struct shared_config *shared, struct shared_record *last,
                           struct shared_record *next, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&shared->lock);
    struct proposal *proposal = g_new0(struct proposal, 1);
    gint64 until = in_ms(PATIENCE_MS);

    proposal->last = shared_record_ref(last);
    proposal->next = shared_record_ref(next);
    shared->proposal = proposal;
    shared->asked++;
    g_cond_broadcast(&shared->changed);
    while (!proposal->is_ended && g_cond_wait_until(&shared->changed, &shared->lock, until))
        continue;
    if (!proposal->is_ended)
        return give_up(shared, proposal, error);

    bool is_done = !proposal->error;
    if (!is_done)
        g_propagate_error(error, g_steal_pointer(&proposal->error));
    proposal_free(proposal);
    return is_done;
}
