/*
 * Keys and gaps come from the stream, and the feed's state from asking the leader. A flush has the
 * leader flush the outside feed, then publishes a mark, and reads until it meets that. If a step
 * fails the flush is answered all the same, with a doubt, so that whoever waits scans.
 */
#include "controlplane/cluster/relay/reader.h"

#include "controlplane/base/codec.h"
#include "controlplane/base/error.h"
#include "controlplane/feed/nats_spout.h"
#include "controlplane/nats/pull.h"

#define RETRY_PAUSE (250 * G_TIME_SPAN_MILLISECOND)
#define QUESTION_PAUSE (500 * G_TIME_SPAN_MILLISECOND)
#define LEADER_SILENCE_MAX (3 * G_TIME_SPAN_SECOND)

#define NO_LEADER "no member follows the feed now; the next to hold the store's first keys will"
#define FELL_BEHIND "this member fell behind the cluster's stream of events"

static const struct pull_limits PULL_LIMITS = {1024, 8 << 20};

struct place {
    uint64_t identity; /* of the stream; 0 if there is no place yet */
    uint64_t next;
    int64_t time; /* when the message before that was stored; 0 if it was not read */
    bool has_heard_post;
};

struct reader {
    struct spout spout;
    struct relay_streams *streams;
    uint64_t store;
    char *leader_subject; /* NULL if the feed needs no leader */
    char *unled_reason;   /* why such a feed is not live */
    _Atomic uint64_t flush_asked;

    /* The thread's. */
    struct pull pull;
    struct place place;
    bool has_moved; /* since the last batch */
    uint64_t doubts;
    struct relay_word last_word; /* without its reason */
    int64_t next_question;
    int64_t unanswered_since; /* 0 if the last question was answered */
    uint64_t flush_answered;
    uint64_t flushing; /* the ticket, or 0 */
    uint64_t mark;     /* once the leader has done its part */
};

static struct place decode_place(GBytes *position)
{
    struct place place = {0};

    if (!position || g_bytes_get_size(position) == 0)
        return place;

    struct decoder in = decoder_over(g_bytes_get_data(position, NULL), g_bytes_get_size(position));
    bool is_known = decode_number(&in) == CLUSTER_FORMAT;

    place.identity = decode_word(&in);
    place.next = decode_word(&in);
    place.time = (int64_t)decode_word(&in);
    place.has_heard_post = decode_byte(&in);
    return is_known && !in.failed ? place : (struct place){0};
}

static void give(struct reader *reader, bool is_doubted)
{
    uint8_t buffer[4 * CODEC_NUMBER_MAX];
    struct encoder out = encoder_over(buffer, sizeof(buffer));

    if (!reader->has_moved)
        return;
    encode_number(&out, CLUSTER_FORMAT);
    encode_word(&out, reader->place.identity);
    encode_word(&out, reader->place.next);
    encode_word(&out, (uint64_t)reader->place.time);
    encode_byte(&out, reader->place.has_heard_post);
    spout_give(&reader->spout, g_bytes_new(buffer, encoded_length(&out)), is_doubted);
    reader->has_moved = false;
}

static void report_gap(struct reader *reader, bool overflow)
{
    reader->spout.feed.listener.gap(reader->spout.feed.listener.context, overflow);
}

static void set_state(struct reader *reader, struct feed_state state)
{
    state.doubts = reader->doubts;
    spout_set_state(&reader->spout, state);
}

static void set_unled_state(struct reader *reader)
{
    bool is_live = reader->place.has_heard_post;

    set_state(reader,
              (struct feed_state){.is_live = is_live,
                                  .reason = is_live ? NULL : g_strdup(reader->unled_reason)});
}

static void end_flush(struct reader *reader, uint64_t ticket)
{
    const struct feed_listener *listener = &reader->spout.feed.listener;

    give(reader, false);
    if (mailbox_is_shut(reader->spout.mailbox))
        return;
    reader->flush_answered = ticket;
    reader->flushing = reader->mark = 0;
    listener->flushed(listener->context, ticket);
}

static void fall_silent(struct reader *reader, const char *reason)
{
    uint64_t asked = reader->flush_asked;

    reader->doubts += asked > reader->flush_answered;
    set_state(reader, (struct feed_state){.reason = g_strdup(reason)});
    if (asked > reader->flush_answered)
        end_flush(reader, asked);
}

static void publish_mark(struct reader *reader)
{
    struct bulletin bulletin = {.mark = reader->mark = relay_random()};
    g_autoptr(GError) error = NULL;

    if (!relay_stream_publish(reader->streams, reader->store, &bulletin, NULL, NULL, &error))
        reader->pull.failure = g_strdup(error->message);
}

/* Doubted keys need no leader, so a flush still reads them. */
static void miss_leader(struct reader *reader, const char *reason)
{
    bool gives_up = reader->flushing && !reader->mark;

    reader->unanswered_since = 0;
    reader->doubts += gives_up;
    set_state(reader, (struct feed_state){.reason = g_strdup(reason)});
    if (gives_up)
        publish_mark(reader);
}

static void take_answer(struct reader *reader, natsMsg *message)
{
    struct relay_word word;
    enum relay_reading reading = relay_word_decode(nats_bytes(message), &word);

    if (reading != RELAY_READ) {
        miss_leader(reader, reading == RELAY_NEWER ? RELAY_ABOUT_NEWER : NO_LEADER);
        return;
    }

    bool is_same_leader = word.leader == reader->last_word.leader;

    reader->unanswered_since = 0;
    reader->doubts += word.state.doubts != (is_same_leader ? reader->last_word.state.doubts : 0);
    reader->last_word = (struct relay_word){0, word.leader, {.doubts = word.state.doubts}};
    set_state(reader, word.state);
    if (word.flush && word.flush == reader->flushing && !reader->mark)
        publish_mark(reader);
}

static void ask_leader(struct reader *reader)
{
    struct relay_word word = {.flush = reader->mark ? 0 : reader->flushing};
    g_autoptr(GBytes) question = relay_word_encode(&word);
    g_autofree char *inbox = g_strconcat(reader->pull.inbox, ".leader", NULL);

    natsConnection_PublishRequest(reader->pull.connection, reader->leader_subject, inbox,
                                  g_bytes_get_data(question, NULL),
                                  (int)g_bytes_get_size(question));
    reader->unanswered_since = reader->unanswered_since ?: g_get_monotonic_time();
}

static void make_inquiries(struct reader *reader)
{
    int64_t now = g_get_monotonic_time();

    if (!reader->flushing && reader->flush_asked > reader->flush_answered) {
        reader->flushing = reader->flush_asked;
        reader->next_question = now;
        if (!reader->leader_subject)
            publish_mark(reader);
    }
    if (now < reader->next_question)
        return;
    reader->next_question = now + QUESTION_PAUSE;
    if (reader->leader_subject)
        ask_leader(reader);
}

static void heed(struct reader *reader, const struct bulletin *bulletin)
{
    struct feed_counts *counts = reader->spout.feed.listener.counts;

    counts->taken += bulletin->taken;
    counts->ignored += bulletin->ignored;
    counts->malformed += bulletin->malformed;
    if (bulletin->flags & BULLETIN_OVERFLOW)
        spout_lose(&reader->spout, "the member that follows its feed has missed events");
    else if (bulletin->flags & BULLETIN_GAP)
        report_gap(reader, false);
    /* Nothing tells since when the server has been posting. */
    if (bulletin->flags & BULLETIN_POSTED && !reader->place.has_heard_post &&
        !reader->leader_subject) {
        reader->place.has_heard_post = true;
        set_unled_state(reader);
        report_gap(reader, false);
    }
}

static void take_bulletin(struct reader *reader, struct pulled pulled)
{
    g_autoptr(GPtrArray) keys = g_ptr_array_new_with_free_func(g_free);
    struct bulletin bulletin = {0};
    enum relay_reading reading = bulletin_decode(nats_bytes(pulled.message), &bulletin, keys);

    g_bytes_unref(bulletin.position);
    if (reading == RELAY_NEWER) {
        reader->pull.failure = g_strdup(RELAY_ABOUT_NEWER);
        return;
    }
    if (reading == RELAY_MALFORMED)
        bulletin = (struct bulletin){.malformed = 1};
    if (bulletin.flags & BULLETIN_DOUBTED)
        give(reader, false);
    heed(reader, &bulletin);
    g_ptr_array_extend_and_steal(reader->spout.keys, g_steal_pointer(&keys));
    reader->place.next++;
    reader->place.time = pulled.time;
    reader->has_moved = true;
    if (bulletin.flags & BULLETIN_DOUBTED || reader->spout.keys->len >= FEED_BATCH_KEYS_MAX)
        give(reader, bulletin.flags & BULLETIN_DOUBTED);
    if (reader->mark && bulletin.mark == reader->mark)
        end_flush(reader, reader->flushing);
}

static void take_delivery(struct reader *reader, struct pulled pulled)
{
    if (pulled.sequence != reader->place.next && !pulled.follows_on) {
        reader->pull.failure = g_strdup("messages from NATS were lost on the way; reading again");
        return;
    }
    if (pulled.sequence != reader->place.next) {
        spout_lose(&reader->spout, FELL_BEHIND);
        reader->place.next = pulled.sequence;
        reader->place.time = 0;
        if (reader->mark)
            publish_mark(reader);
    }
    if (!reader->pull.failure)
        take_bulletin(reader, pulled);
}

static void read_once(struct reader *reader)
{
    bool may_give = reader->has_moved && spout_is_idle(&reader->spout);

    make_inquiries(reader);

    struct pulled pulled = pull_next(&reader->pull, may_give ? 0 : reader->next_question);

    if (pulled.sequence)
        take_delivery(reader, pulled);
    else if (pulled.message && reader->leader_subject)
        take_answer(reader, pulled.message);
    else if (may_give)
        give(reader, false);
    else if (reader->unanswered_since && !reader->pull.failure &&
             g_get_monotonic_time() > reader->unanswered_since + LEADER_SILENCE_MAX)
        miss_leader(reader, NO_LEADER);
    natsMsg_Destroy(pulled.message);
}

/* A stream that has lost its end may since have put another message in the place of the last. */
static void find_place(struct reader *reader, const struct relay_extent *extent, int64_t time)
{
    struct place *place = &reader->place;
    bool is_first = place->identity == 0 && place->next == 0;

    if (is_first)
        report_gap(reader, false);
    else if (place->identity != extent->identity || place->next > extent->next ||
             (time && time != place->time))
        spout_lose(&reader->spout, "NATS has lost the cluster's stream of events");
    else if (place->next < extent->first)
        spout_lose(&reader->spout, FELL_BEHIND);
    else
        return;
    /* A scan does not stand in for doubts, so what is left of them is read. */
    place->next = is_first ? extent->next : extent->first;
    place->identity = extent->identity;
    place->time = 0;
    reader->has_moved = true;
}

/* Until something fails, or the feed closes. */
static void follow(struct reader *reader, GError **error)
{
    struct relay_extent extent;
    int64_t time = 0;

    if (!relay_stream_measure(reader->streams, reader->store, &extent, error) ||
        (reader->place.time && !relay_stream_time_of(reader->streams, reader->store,
                                                     reader->place.next - 1, &time, error)))
        return;
    find_place(reader, &extent, time);

    g_autoptr(jsConsumerInfo) consumer =
        relay_stream_read_from(reader->streams, reader->store, reader->place.next, error);
    if (!consumer)
        return;
    pull_begin(&reader->pull, reader->spout.mailbox,
               nats_link_connection(relay_streams_link(reader->streams)), consumer, PULL_LIMITS);
    reader->unanswered_since = reader->next_question = 0;
    if (!reader->leader_subject)
        set_unled_state(reader);
    while (!reader->pull.failure && !mailbox_is_shut(reader->spout.mailbox))
        read_once(reader);
    if (reader->pull.failure)
        error_set(error, "cannot read the cluster's events: %s", reader->pull.failure);
    pull_end(&reader->pull);
}

static void *run(void *context)
{
    struct reader *reader = context;

    do {
        g_autoptr(GError) error = NULL;

        follow(reader, &error);
        if (error) {
            give(reader, false);
            fall_silent(reader, error->message);
        }
    } while (mailbox_rest(reader->spout.mailbox, g_get_monotonic_time() + RETRY_PAUSE));
    return NULL;
}

static void flush(struct feed *feed, uint64_t ticket)
{
    struct reader *reader = (struct reader *)feed;

    reader->flush_asked = ticket;
    mailbox_nudge(reader->spout.mailbox);
}

static void close_reader(struct feed *feed)
{
    struct reader *reader = (struct reader *)feed;

    spout_stop(&reader->spout);
    spout_clear(&reader->spout);
    g_free(reader->leader_subject);
    g_free(reader->unled_reason);
    g_free(reader);
}

/* The name and reason that a single daemon would show. */
static struct feed_state first_state(const struct store_config *store,
                                     struct feed_listener listener)
{
    if (store->feed == FEED_MINIO)
        return (struct feed_state){.name = "minio"};
    if (relay_needs_leader(store))
        return (struct feed_state){.name = store->feed == FEED_NATS ? "nats" : "mongodb"};

    struct feed *unheard = feed_open(store, listener);
    struct feed_state state = feed_state(unheard);

    feed_close(unheard);
    return state;
}

struct feed *relay_reader_open(struct relay_streams *streams, const struct store_config *store,
                               struct feed_listener listener)
{
    static const struct feed_calls calls = {close_reader, spout_state, flush, .kept = spout_kept};
    struct reader *reader = g_new(struct reader, 1);
    struct feed_state state = first_state(store, listener);

    *reader = (struct reader){
        .streams = streams,
        .store = store->id,
        .leader_subject = relay_needs_leader(store) ? relay_leader_subject(streams, store) : NULL,
        .unled_reason = state.reason,
        .place = decode_place(listener.position),
    };
    reader->place.has_heard_post &= store->feed == FEED_WEBHOOK;
    spout_init(&reader->spout, (struct feed){&calls, listener}, store->name, state.name);
    if (reader->place.next == 0)
        report_gap(reader, false);
    spout_start(&reader->spout, run);
    return &reader->spout.feed;
}
