/* Follows a collection through any number of connections, and decides when a scan is due. */
#include "controlplane/base/codec.h"
#include "controlplane/base/error.h"
#include "controlplane/feed/mongodb_feed.h"
#include "controlplane/feed/mongodb_stream.h"
#include "controlplane/loop/loop.h"

#define PAUSE_SHORTEST MILLISECONDS(100)
#define PAUSE_IN_OUTAGE SECONDS(1)
#define PAUSE_LONGEST SECONDS(10)
/* Between the scans for events that name no key: as for a bucket without a feed. */
#define SCAN_PAUSE SECONDS(300)
/* A position that brings no keys is not worth a commit more often. */
#define POSITION_PAUSE SECONDS(1)
/* An idle primary writes a note every 10 s. */
#define STILLNESS_LONGEST SECONDS(30)

enum {
    POSITION_VERSION = 1,
    IDLE_WAIT_MS = 200, /* so long may a flush or a close go unnoticed */
    FLUSH_WAIT_MS = 10,
    SLOWNESS_MAX = 10,
};

struct mongodb_reader {
    struct mongodb_feed *feed;
    struct mongodb_address *address;
    struct mongodb_events *events;

    struct mongodb_place place;
    bool owes_scan; /* part of the position, so that a restart does not forget it */
    int64_t next_scan;
    int64_t moved_at;
    GBytes *given;
    int64_t given_at;

    int64_t pause;
    unsigned slowness;
};

/* A flush is answered when the stream has come to `time`. */
struct fence {
    uint64_t ticket;
    uint64_t time;
};

static GBytes *encode_position(const struct mongodb_reader *reader)
{
    const char *token = reader->place.token ? reader->place.token : "";
    size_t size = 2 + MONGODB_UUID_SIZE + strlen(token) + 1;
    struct encoder out = encoder_over(g_malloc(size), size);

    encode_byte(&out, POSITION_VERSION);
    encode_byte(&out, reader->owes_scan);
    encode_raw(&out, reader->place.collection, MONGODB_UUID_SIZE);
    encode_string(&out, token);
    return g_bytes_new_take(out.start, size);
}

static bool decode_position(struct mongodb_reader *reader, GBytes *position)
{
    struct decoder in = decoder_over(g_bytes_get_data(position, NULL), g_bytes_get_size(position));

    if (decode_byte(&in) != POSITION_VERSION)
        return false;
    reader->owes_scan = decode_byte(&in);
    decode_raw(&in, reader->place.collection, MONGODB_UUID_SIZE);

    const char *token = decode_string(&in, MONGODB_TOKEN_MAX);
    reader->place.token = !in.failed && *token ? g_strdup(token) : NULL;
    return !in.failed;
}

static void scan(struct mongodb_reader *reader)
{
    mongodb_feed_gap(reader->feed);
    reader->owes_scan = false;
}

static void note_riddle(struct mongodb_reader *reader, enum mongodb_riddle riddle)
{
    g_autofree char *notice = mongodb_events_explain(reader->events, riddle);

    mongodb_feed_notice(reader->feed, notice, !reader->owes_scan);
    reader->owes_scan = true;
}

static void give(struct mongodb_reader *reader, struct mongodb_harvest *harvest, bool is_urgent)
{
    g_autoptr(GBytes) position = encode_position(reader);
    int64_t now = g_get_monotonic_time();
    bool has_events = harvest->taken + harvest->ignored + harvest->malformed > 0;
    bool is_new = !reader->given || !g_bytes_equal(position, reader->given);

    if (!has_events && !(is_new && (is_urgent || now - reader->given_at >= POSITION_PAUSE)))
        return;
    mongodb_feed_give(reader->feed, harvest, g_bytes_ref(position));
    g_clear_pointer(&reader->given, g_bytes_unref);
    reader->given = g_steal_pointer(&position);
    reader->given_at = now;
}

/* A stream that begins from nowhere is scanned for only now, when it can miss nothing more. */
static void pass_on(struct mongodb_reader *reader, struct mongodb_harvest *harvest, bool is_first,
                    bool ends_flush)
{
    int64_t now = g_get_monotonic_time();

    if (harvest->riddle != RIDDLE_NONE)
        note_riddle(reader, harvest->riddle);
    if (harvest->is_invalidated)
        g_clear_pointer(&reader->place.token, g_free);

    bool pays = reader->owes_scan && (ends_flush || now >= reader->next_scan);
    bool scans = pays || is_first || harvest->is_invalidated;

    if (pays)
        reader->next_scan = now + SCAN_PAUSE;
    if (scans)
        scan(reader);
    give(reader, harvest, scans || ends_flush);
}

/* A stream that stands still may be that of a primary which is cut off. A fence shows that too. */
static bool set_fence(struct mongodb_reader *reader, struct mongodb_stream *stream,
                      struct fence *fence, GError **error)
{
    if (fence->time > 0)
        return true;
    fence->ticket = mongodb_feed_wanted_flush(reader->feed);
    if (fence->ticket == 0 && g_get_monotonic_time() - reader->moved_at < STILLNESS_LONGEST)
        return true;
    return mongodb_stream_fence(stream, &fence->time, error);
}

/* Returns whether the stream goes on. */
static bool read_batch(struct mongodb_reader *reader, struct mongodb_stream *stream,
                       struct fence *fence, GError **error)
{
    struct mongodb_harvest harvest = {.keys = g_ptr_array_new_with_free_func(g_free)};
    uint64_t time_before = mongodb_place_time(&reader->place);
    bool is_first = !reader->place.token;
    bool has_read = mongodb_stream_read(stream, fence->ticket > 0 ? FLUSH_WAIT_MS : IDLE_WAIT_MS,
                                        &harvest, &reader->place, error);

    if (has_read) {
        uint64_t time = mongodb_place_time(&reader->place);
        bool has_passed = fence->time > 0 && time >= fence->time && !harvest.is_invalidated;

        if (time != time_before)
            reader->moved_at = g_get_monotonic_time();
        reader->pause = 0;
        reader->slowness = 0;
        pass_on(reader, &harvest, is_first, has_passed && fence->ticket > 0);
        mongodb_feed_heard(reader->feed);
        if (has_passed) {
            mongodb_feed_flushed(reader->feed, fence->ticket);
            *fence = (struct fence){0};
        }
    }
    g_clear_pointer(&harvest.keys, g_ptr_array_unref);
    return has_read && !harvest.is_invalidated;
}

/* A stream that lapses before it has begun would do so each time. */
static void note_failure(struct mongodb_reader *reader, const GError *error)
{
    if (!mongodb_error_is_lapse(error) || !reader->place.token) {
        mongodb_feed_failed(reader->feed, error);
        return;
    }
    mongodb_feed_notice(reader->feed, error->message, true);
    g_clear_pointer(&reader->place.token, g_free);
}

/* Returns the longest pause that may follow. */
static int64_t follow_once(struct mongodb_reader *reader)
{
    struct mongodb_stream *stream =
        mongodb_stream_new(reader->address, reader->events, reader->slowness);
    g_autoptr(GError) error = NULL;
    struct fence fence = {0};
    bool goes_on = mongodb_stream_open(stream, &reader->place, &error);

    while (goes_on && mongodb_feed_await_room(reader->feed))
        goes_on =
            set_fence(reader, stream, &fence, &error) && read_batch(reader, stream, &fence, &error);
    if (error)
        note_failure(reader, error);
    /* A server is silent while it passes over foreign events, and would begin anew each time. */
    if (mongodb_stream_was_slow(stream))
        reader->slowness = MIN(reader->slowness + 1, SLOWNESS_MAX);
    mongodb_stream_free(stream);
    return error && error_is_outage(error) ? PAUSE_IN_OUTAGE : PAUSE_LONGEST;
}

struct mongodb_reader *mongodb_reader_new(struct mongodb_feed *feed,
                                          struct mongodb_address *address, const char *location,
                                          GBytes *position)
{
    struct mongodb_reader *reader = g_new(struct mongodb_reader, 1);

    *reader = (struct mongodb_reader){
        .feed = feed,
        .address = address,
        .events = mongodb_events_new(address, location),
        .moved_at = g_get_monotonic_time(),
    };
    if (position && !decode_position(reader, position))
        mongodb_feed_notice(feed,
                            "the feed's position is damaged, or of a newer Spate, which "
                            "costs a scan",
                            true);
    return reader;
}

bool mongodb_reader_has_place(const struct mongodb_reader *reader)
{
    return reader->place.token != NULL;
}

void mongodb_reader_run(struct mongodb_reader *reader)
{
    int64_t longest;

    do
        longest = follow_once(reader);
    while (mongodb_feed_rest(reader->feed, back_off(&reader->pause, PAUSE_SHORTEST, longest)));
    g_clear_pointer(&reader->given, g_bytes_unref);
    g_free(reader->place.token);
    mongodb_events_free(reader->events);
    mongodb_address_free(reader->address);
    g_free(reader);
}
