#include "controlplane/cluster/relay/replay.h"

#include "controlplane/base/error.h"
#include "controlplane/nats/pull.h"

#define PAGE_TIME G_TIME_SPAN_SECOND

enum {
    PAGE_KEYS = 65536
};

static const struct pull_limits PULL_LIMITS = {1024, 4 << 20};

/* Finds the first message that was stored at `since_ns` or later. */
static bool find_start(struct relay_streams *streams, struct replay *replay, GError **error)
{
    struct relay_extent extent;

    if (!relay_stream_measure(streams, replay->store, &extent, error))
        return false;

    uint64_t low = extent.first;

    for (uint64_t high = extent.next; low < high;) {
        uint64_t middle = low + (high - low) / 2;
        int64_t time;

        if (!relay_stream_time_of(streams, replay->store, middle, &time, error))
            return false;
        if ((uint64_t)time < replay->since_ns)
            low = middle + 1;
        else
            high = middle;
    }
    replay->next = low;
    replay->end = extent.next;
    return true;
}

/* A doubted key is of a write at some target, and need not have changed. */
static void take_keys(struct pull *pull, natsMsg *message, GPtrArray *keys)
{
    struct bulletin bulletin = {0};
    guint before = keys->len;

    if (bulletin_decode(nats_bytes(message), &bulletin, keys) == RELAY_NEWER)
        pull->failure = g_strdup(RELAY_ABOUT_NEWER);
    if (bulletin.flags & BULLETIN_DOUBTED)
        g_ptr_array_set_size(keys, (gint)before);
    g_bytes_unref(bulletin.position);
}

static void read_page(struct pull *pull, struct replay *replay, GPtrArray *keys)
{
    int64_t until = g_get_monotonic_time() + PAGE_TIME;
    uint64_t first = replay->next;

    while (!pull->failure && replay->next < replay->end && keys->len < PAGE_KEYS &&
           g_get_monotonic_time() < until) {
        struct pulled pulled = pull_next(pull, until);

        if (pulled.follows_on) {
            take_keys(pull, pulled.message, keys);
            replay->next = pulled.sequence + 1;
        } else if (pulled.sequence) {
            until = 0; /* some were lost on the way; the next page asks again */
        }
        natsMsg_Destroy(pulled.message);
    }
    /* As when the stream has been made anew, and is shorter. */
    if (replay->next == first && !pull->failure)
        pull->failure = g_strdup("none came");
}

bool relay_replay_page(struct relay_streams *streams, struct replay *replay, GPtrArray *keys,
                       GError **error)
{
    if (replay->end == 0 && !find_start(streams, replay, error))
        return false;
    if (replay->next >= replay->end)
        return true;

    g_autoptr(jsConsumerInfo) consumer =
        relay_stream_read_from(streams, replay->store, replay->next, error);
    if (!consumer)
        return false;

    struct mailbox *mailbox = mailbox_new();
    struct pull pull;

    pull_begin(&pull, mailbox, nats_link_connection(relay_streams_link(streams)), consumer,
               PULL_LIMITS);
    read_page(&pull, replay, keys);

    bool is_read =
        !pull.failure || error_set(error, "cannot read the cluster's events: %s", pull.failure);

    pull_end(&pull);
    mailbox_free(mailbox);
    return is_read;
}
