#include "controlplane/cluster/relay/leader.h"

#include "controlplane/base/log.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/entry.h"
#include "controlplane/nats/mailbox.h"

#include <stdatomic.h>

#define RETRY_PAUSE (250 * G_TIME_SPAN_MILLISECOND)
#define IDLE_PAUSE G_TIME_SPAN_SECOND

enum {
    /* A feed that is no oplog cannot be held back, so beyond this its keys give way to a gap. */
    HINTED_KEYS_MAX = 256 * 1024,
    FLUSHES_MAX = 4096,
};

/* What the feed has said since the last bulletin. */
struct news {
    GPtrArray *keys;
    GBytes *position;
    unsigned flags;
    uint64_t ticket;
    uint64_t flushed;
};

struct asked_flush {
    uint64_t ticket; /* the feed's */
    uint64_t flush;  /* the member's */
};

struct relay_leader {
    struct relay_streams *streams;
    struct store_config *store;
    struct mailbox *mailbox;
    GThread *thread;
    atomic_bool has_stopped;
    struct feed_counts counts;

    GMutex lock;
    struct news news;

    /* The thread's. */
    uint64_t id;
    struct feed *feed;
    natsConnection *listening_on;
    struct relay_last published;
    uint64_t outages;    /* of the link, when that was last known to be in the stream */
    GHashTable *flushes; /* struct asked_flush by the subject for the answer */
    uint64_t last_ticket;
    bool has_warned;
};

static void tell(struct relay_leader *leader, struct news more)
{
    struct news *news = &leader->news;

    g_mutex_lock(&leader->lock);
    if (more.keys && !more.ticket && news->keys->len > HINTED_KEYS_MAX) {
        g_ptr_array_set_size(news->keys, 0);
        news->flags |= BULLETIN_GAP | BULLETIN_OVERFLOW;
    }
    if (more.keys)
        g_ptr_array_extend_and_steal(news->keys, more.keys);
    if (more.position) {
        g_bytes_unref(news->position);
        news->position = more.position;
    }
    news->flags |= more.flags;
    news->ticket = MAX(news->ticket, more.ticket);
    news->flushed = MAX(news->flushed, more.flushed);
    g_mutex_unlock(&leader->lock);
    mailbox_nudge(leader->mailbox);
}

static void on_hint(void *leader, GPtrArray *keys)
{
    tell(leader, (struct news){.keys = keys});
}

static void on_batch(void *leader, struct feed_batch batch)
{
    tell(leader, (struct news){batch.keys, batch.position, .ticket = batch.ticket});
}

static void on_gap(void *leader, bool overflow)
{
    tell(leader, (struct news){.flags = BULLETIN_GAP | (overflow ? BULLETIN_OVERFLOW : 0)});
}

static void on_flushed(void *leader, uint64_t ticket)
{
    tell(leader, (struct news){.flushed = ticket});
}

static struct news take_news(struct relay_leader *leader)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&leader->lock);
    struct news news = leader->news;

    leader->news = (struct news){.keys = g_ptr_array_new_with_free_func(g_free)};
    return news;
}

/* Returns whether to try again. The feed's nudges do not shorten the pause. */
static bool outwait(struct relay_leader *leader, GError **error)
{
    int64_t until = g_get_monotonic_time() + RETRY_PAUSE;

    if (!leader->has_warned && !mailbox_is_shut(leader->mailbox))
        log_warning("store %s: its events wait: %s", leader->store->name, (*error)->message);
    leader->has_warned = true;
    g_clear_error(error);
    while (mailbox_rest(leader->mailbox, until))
        if (g_get_monotonic_time() >= until)
            return true;
    return false;
}

/* A server that loses its power can lose the last messages that it has acknowledged. */
static bool check_after_outage(struct relay_leader *leader, struct bulletin *next, GError **error)
{
    uint64_t outages = nats_link_outages(relay_streams_link(leader->streams));
    struct relay_last last;

    if (outages == leader->outages)
        return true;
    if (!relay_stream_find_last(leader->streams, leader->store, &last, error))
        return false;
    g_bytes_unref(last.position);
    leader->outages = outages;
    if (last.sequence < leader->published.sequence) {
        log_warning("store %s: NATS has lost events that it had stored; all members scan",
                    leader->store->name);
        next->flags |= BULLETIN_GAP;
    }
    return true;
}

static bool try_to_publish(struct relay_leader *leader, struct bulletin *bulletin,
                           const struct news *news, GError **error)
{
    struct relay_last *published = &leader->published;

    if (!check_after_outage(leader, bulletin, error))
        return false;
    if (!bulletin->flags && news->keys->len == 0 && !news->position && !bulletin->taken &&
        !bulletin->ignored && !bulletin->malformed)
        return true;

    uint64_t sequence = relay_stream_publish(leader->streams, leader->store->id, bulletin,
                                             published->position, news->keys, error);
    if (!sequence)
        return false;
    published->sequence = sequence;
    if (news->position) {
        g_bytes_unref(published->position);
        published->position = g_bytes_ref(news->position);
    }
    return true;
}

static bool publish(struct relay_leader *leader, const struct news *news)
{
    struct bulletin bulletin = {news->flags, .feed = relay_feed_digest(leader->store),
                                .position = news->position ?: leader->published.position};
    g_autoptr(GError) error = NULL;

    bulletin_take_counts(&bulletin, &leader->counts);
    while (!try_to_publish(leader, &bulletin, news, &error))
        if (!outwait(leader, &error))
            return false;
    leader->has_warned = false;
    return true;
}

static void answer(struct relay_leader *leader, const char *subject, uint64_t flush)
{
    struct relay_word word = {flush, leader->id, feed_state(leader->feed)};
    g_autoptr(GBytes) message = relay_word_encode(&word);

    natsConnection_Publish(leader->listening_on, subject, g_bytes_get_data(message, NULL),
                           (int)g_bytes_get_size(message));
    g_free(word.state.reason);
}

static void answer_flushes(struct relay_leader *leader, uint64_t ticket)
{
    GHashTableIter flushes;
    void *subject;
    struct asked_flush *asked;

    g_hash_table_iter_init(&flushes, leader->flushes);
    while (g_hash_table_iter_next(&flushes, &subject, (void **)&asked)) {
        if (asked->ticket <= ticket) {
            answer(leader, subject, asked->flush);
            g_hash_table_iter_remove(&flushes);
        }
    }
}

static void pass_news_on(struct relay_leader *leader)
{
    struct news news = take_news(leader);

    if (publish(leader, &news)) {
        if (news.ticket)
            feed_kept(leader->feed, news.ticket);
        answer_flushes(leader, news.flushed);
    }
    g_ptr_array_unref(news.keys);
    g_bytes_unref(news.position);
}

/* A member repeats its question until the flush is done, and is told the state each time. */
static void take_question(struct relay_leader *leader, natsMsg *message)
{
    const char *subject = natsMsg_GetReply(message);
    struct relay_word question;

    if (!subject || relay_word_decode(nats_bytes(message), &question) != RELAY_READ)
        return;
    g_free(question.state.reason);
    answer(leader, subject, 0);

    const struct asked_flush *known = g_hash_table_lookup(leader->flushes, subject);
    if (question.flush <= (known ? known->flush : 0) ||
        g_hash_table_size(leader->flushes) >= FLUSHES_MAX)
        return;

    struct asked_flush asked = {++leader->last_ticket, question.flush};

    g_hash_table_replace(leader->flushes, g_strdup(subject), g_memdup2(&asked, sizeof(asked)));
    feed_flush(leader->feed, asked.ticket);
}

static void take_questions(struct relay_leader *leader)
{
    natsConnection *connection = nats_link_connection(relay_streams_link(leader->streams));

    if (connection != leader->listening_on) {
        g_autofree char *subject = relay_leader_subject(leader->streams, leader->store);

        mailbox_subscribe(leader->mailbox, connection, subject);
        leader->listening_on = connection;
    }

    natsMsg *message = mailbox_take(leader->mailbox, g_get_monotonic_time() + IDLE_PAUSE);
    for (unsigned taken = 1; message; taken++) {
        take_question(leader, message);
        natsMsg_Destroy(message);
        message = taken < FLUSHES_MAX ? mailbox_take(leader->mailbox, 0) : NULL;
    }
}

static bool open_feed(struct relay_leader *leader)
{
    g_autoptr(GError) error = NULL;

    while (!relay_stream_find_last(leader->streams, leader->store, &leader->published, &error))
        if (!outwait(leader, &error))
            return false;
    leader->feed = feed_open(
        leader->store, (struct feed_listener){on_hint, on_gap, on_flushed, leader, &leader->counts,
                                              on_batch, leader->published.position});
    return true;
}

static void *lead(void *context)
{
    struct relay_leader *leader = context;

    if (open_feed(leader)) {
        log_info("store %s: this member follows its feed", leader->store->name);
        while (!mailbox_is_shut(leader->mailbox)) {
            pass_news_on(leader);
            take_questions(leader);
        }
        mailbox_subscribe(leader->mailbox, NULL, NULL);
        feed_close(leader->feed);
        log_info("store %s: this member no longer follows its feed", leader->store->name);
    }
    leader->has_stopped = true;
    return NULL;
}

struct relay_leader *relay_leader_start(struct relay_streams *streams,
                                        const struct store_config *store)
{
    struct relay_leader *leader = g_new(struct relay_leader, 1);

    *leader = (struct relay_leader){
        streams,
        entry_copy(&store_entries, store),
        mailbox_new(),
        .news.keys = g_ptr_array_new_with_free_func(g_free),
        .id = relay_random(),
        .flushes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
    };
    g_mutex_init(&leader->lock);
    leader->thread = g_thread_new("relay leader", lead, leader);
    return leader;
}

bool relay_leader_follows(const struct relay_leader *leader, const struct store_config *store)
{
    return relay_feed_digest(leader->store) == relay_feed_digest(store) &&
           config_same_access(leader->store, store);
}

void relay_leader_dismiss(struct relay_leader *leader)
{
    mailbox_shut(leader->mailbox);
}

bool relay_leader_has_stopped(const struct relay_leader *leader)
{
    return leader->has_stopped;
}

void relay_leader_free(struct relay_leader *leader)
{
    relay_leader_dismiss(leader);
    g_thread_join(leader->thread);
    mailbox_free(leader->mailbox);
    store_entries.free(leader->store);
    g_ptr_array_unref(leader->news.keys);
    g_bytes_unref(leader->news.position);
    g_bytes_unref(leader->published.position);
    g_hash_table_unref(leader->flushes);
    g_mutex_clear(&leader->lock);
    g_free(leader);
}
