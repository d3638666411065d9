#include "controlplane/cluster/leases/dealer.h"

#include "controlplane/cluster/leases/custody.h"
#include "controlplane/nats/unsubscribe.h"

enum {
    ROUND_MS = 200,
    GLANCE_MS = 25, /* between looks at the jobs, and at whether a round is asked for */
    SURVEY_LEASES = 6,
    MEND_MS = 1000,
    RETURN_MS = 4000, /* enough to give up a request, connect again and renew */
};

struct dealer {
    struct site_view *view;
    struct seat *seat;
    void (*turn)(void *context, bool is_whole);
    void *context;
    struct event *call;
    GThread *thread;

    /* The thread's own. */
    struct jobs *jobs;
    natsSubscription *news;
    natsConnection *subscribed_on;
    uint64_t seat_number; /* under which the view was gathered */
    uint64_t spell;
    int64_t survey_at_ms;
    int64_t open_at_ms;
    int64_t mend_at_ms;

    atomic_bool is_hurried;
    atomic_bool is_stopping;
    GMutex lock;
    GCond returned;
    bool is_lent;
    bool is_whole;
    char *trouble;
};

static void take_turn(evutil_socket_t unused, short events, void *context)
{
    struct dealer *dealer = context;

    (void)unused;
    (void)events;
    dealer->turn(dealer->context, dealer->is_whole);
    g_mutex_lock(&dealer->lock);
    dealer->is_lent = false;
    g_cond_signal(&dealer->returned);
    g_mutex_unlock(&dealer->lock);
}

/* False if it is stopping. */
static bool lend(struct dealer *dealer, bool is_whole)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&dealer->lock);

    if (dealer->is_stopping)
        return false;
    dealer->is_lent = true;
    dealer->is_whole = is_whole;
    event_active(dealer->call, 0, 0);
    while (dealer->is_lent && !dealer->is_stopping)
        g_cond_wait(&dealer->returned, &dealer->lock);
    return !dealer->is_stopping;
}

/* Whenever news may have been missed. */
static bool start_afresh(struct dealer *dealer, GError **error)
{
    struct site_view *view = dealer->view;
    natsConnection *connection = nats_link_connection(view->hub->link);

    if (dealer->seat_number != view->standing.seat) {
        site_view_forget(view);
        jobs_forget(dealer->jobs);
        dealer->seat_number = view->standing.seat;
    }
    g_clear_pointer(&dealer->news, nats_unsubscribe);
    dealer->news = ledger_subscribe(view->hub, error);
    if (!dealer->news)
        return false;

    g_autoptr(GList) sources = site_view_sources(view);

    for (GList *each = sources; each; each = each->next)
        ((struct source *)each->data)->read_ms = 0;
    dealer->subscribed_on = connection;
    dealer->spell = view->standing.spell;
    dealer->survey_at_ms = dealer->open_at_ms = dealer->mend_at_ms = 0;
    return true;
}

/* While this member has had trouble with NATS, so may others. Fencing does not rest on this. */
static bool have_others_had_time(const struct site_view *view)
{
    return view->standing.steady_ms >= MIN(view->lease_ms, MAX(view->lease_ms * 2 / 5, RETURN_MS));
}

static bool bring_up_to_date(struct dealer *dealer, GError **error)
{
    struct site_view *view = dealer->view;
    int64_t now = seat_clock_ms();

    if ((!dealer->news || dealer->spell != view->standing.spell ||
         dealer->subscribed_on != nats_link_connection(view->hub->link)) &&
        !start_afresh(dealer, error))
        return false;
    if (now >= dealer->survey_at_ms) {
        if (!site_view_survey(view, error))
            return false;
        dealer->survey_at_ms = now + SURVEY_LEASES * view->lease_ms;
    }
    if (have_others_had_time(view) && !roster_evict_silent(&view->roster, error))
        return false;

    g_autoptr(GList) sources = site_view_sources(view);

    for (GList *each = sources; each && !dealer->is_stopping; each = each->next) {
        struct source *source = each->data;

        if ((!source->read_ms || now - source->read_ms >= view->lease_ms) &&
            !site_view_read(view, source, error))
            return false;
        if (!custody_claim(view, dealer->jobs, source, error))
            return false;
    }
    return true;
}

/* A job may never have been added, or not have reached a member that has left since. */
static bool mend_queue(struct dealer *dealer, GError **error)
{
    g_autoptr(GList) sources = site_view_sources(dealer->view);
    int64_t now = seat_clock_ms();
    bool is_thorough = now >= dealer->open_at_ms;
    /* At first, this member's own jobs are on their way. */
    bool own = is_thorough && dealer->open_at_ms;

    if (now < dealer->mend_at_ms)
        return true;
    if (is_thorough && !jobs_open(dealer->jobs, error))
        return false;
    if (is_thorough)
        dealer->open_at_ms = now + dealer->view->lease_ms;
    dealer->mend_at_ms = now + MEND_MS;
    for (GList *each = sources; each; each = each->next) {
        if (!custody_mend_jobs(dealer->view, dealer->jobs, each->data, own, error)) {
            dealer->open_at_ms = 0;
            return false;
        }
    }
    return true;
}

static bool write_outcome(struct dealer *dealer, GError **error)
{
    g_autoptr(GList) sources = site_view_sources(dealer->view);

    for (GList *each = sources; each; each = each->next) {
        struct source *source = each->data;
        uint64_t revision = source->revision;

        if (!custody_yield(dealer->view, dealer->jobs, source, error))
            return false;
        if (source->revision != revision)
            dealer->is_hurried = true;
    }
    return custody_sort_jobs(dealer->view, dealer->jobs, error) && mend_queue(dealer, error);
}

static void play_round(struct dealer *dealer)
{
    g_autoptr(GError) error = NULL;

    dealer->view->standing = seat_standing(dealer->seat);

    bool is_whole = dealer->view->standing.seat && bring_up_to_date(dealer, &error);

    if (lend(dealer, is_whole) && is_whole)
        write_outcome(dealer, &error);
    g_mutex_lock(&dealer->lock);
    g_free(dealer->trouble);
    dealer->trouble = error ? g_strdup(error->message) : NULL;
    g_mutex_unlock(&dealer->lock);
}

/* Takes in news and jobs, until the next round is due or something calls for one. */
static void listen_between_rounds(struct dealer *dealer)
{
    int64_t until = seat_clock_ms() + ROUND_MS;

    while (!dealer->is_stopping && seat_clock_ms() < until) {
        struct ledger_entry stored;
        int64_t wait_ms = dealer->is_hurried ? 0 : GLANCE_MS;

        if (!dealer->news)
            g_usleep((gulong)wait_ms * 1000);
        for (; dealer->news && ledger_next_news(dealer->news, wait_ms, &stored); wait_ms = 0) {
            site_view_hear(dealer->view, &stored);
            if (stored.key.kind == LEDGER_RANGES || !stored.value)
                dealer->is_hurried = true;
            ledger_entry_clear(&stored);
        }

        struct standing standing = seat_standing(dealer->seat);
        bool has_job = standing.seat && jobs_tend(dealer->jobs);

        if (atomic_exchange(&dealer->is_hurried, false) || has_job ||
            standing.seat != dealer->view->standing.seat)
            return;
    }
}

static void *deal(void *context)
{
    struct dealer *dealer = context;

    while (!dealer->is_stopping) {
        play_round(dealer);
        listen_between_rounds(dealer);
    }
    return NULL;
}

struct dealer *dealer_start(struct event_base *base, struct site_view *view, struct seat *seat,
                            void (*turn)(void *context, bool is_whole), void *context)
{
    struct dealer *dealer = g_new(struct dealer, 1);

    *dealer = (struct dealer){.view = view,
                              .seat = seat,
                              .turn = turn,
                              .context = context,
                              .call = event_new(base, -1, 0, take_turn, dealer),
                              .jobs = jobs_new(view->hub, view->lease_ms)};
    g_mutex_init(&dealer->lock);
    g_cond_init(&dealer->returned);
    dealer->thread = g_thread_new("dealer", deal, dealer);
    return dealer;
}

void dealer_hurry(struct dealer *dealer)
{
    dealer->is_hurried = true;
}

char *dealer_trouble(struct dealer *dealer)
{
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&dealer->lock);

    return g_strdup(dealer->trouble);
}

void dealer_stop(struct dealer *dealer)
{
    g_mutex_lock(&dealer->lock);
    dealer->is_stopping = true;
    g_cond_signal(&dealer->returned);
    g_mutex_unlock(&dealer->lock);
    g_clear_pointer(&dealer->call, event_free);
}

void dealer_free(struct dealer *dealer)
{
    g_thread_join(dealer->thread);
    /* In this order, so that whoever gets a job does not pass it back. */
    seat_leave(dealer->seat);
    jobs_free(dealer->jobs);
    nats_unsubscribe(dealer->news);
    if (dealer->subscribed_on)
        natsConnection_FlushTimeout(dealer->subscribed_on, ROUND_MS);
    g_free(dealer->trouble);
    g_cond_clear(&dealer->returned);
    g_mutex_clear(&dealer->lock);
    g_free(dealer);
}
