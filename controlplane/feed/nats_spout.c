#include "controlplane/feed/nats_spout.h"

#include "controlplane/base/log.h"

#define OPENING_PATIENCE (3 * G_TIME_SPAN_SECOND)
#define WARNING_PAUSE (10 * G_TIME_SPAN_SECOND)

void spout_init(struct spout *spout, struct feed feed, const char *store, const char *name)
{
    *spout = (struct spout){
        feed,
        g_strdup(store),
        mailbox_new(),
        .keys = g_ptr_array_new_with_free_func(g_free),
        .state = {name, .reason = g_strdup("connecting to NATS")},
    };
    g_mutex_init(&spout->lock);
    g_cond_init(&spout->settled);
}

void spout_start(struct spout *spout, GThreadFunc run)
{
    int64_t until = g_get_monotonic_time() + OPENING_PATIENCE;

    spout->thread = g_thread_new("feed", run, spout);
    g_mutex_lock(&spout->lock);
    while (!spout->has_settled && g_cond_wait_until(&spout->settled, &spout->lock, until))
        continue;
    g_mutex_unlock(&spout->lock);
}

void spout_stop(struct spout *spout)
{
    mailbox_shut(spout->mailbox);
    if (spout->thread)
        g_thread_join(spout->thread);
}

void spout_clear(struct spout *spout)
{
    mailbox_free(spout->mailbox);
    g_ptr_array_unref(spout->keys);
    g_free(spout->store);
    g_free(spout->state.reason);
    g_mutex_clear(&spout->lock);
    g_cond_clear(&spout->settled);
}

struct feed_state spout_state(struct feed *feed)
{
    struct spout *spout = (struct spout *)feed;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&spout->lock);
    struct feed_state state = spout->state;

    state.reason = g_strdup(state.reason);
    return state;
}

void spout_kept(struct feed *feed, uint64_t ticket)
{
    struct spout *spout = (struct spout *)feed;

    spout->kept = ticket;
    mailbox_nudge(spout->mailbox);
}

void spout_set_state(struct spout *spout, struct feed_state state)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&spout->lock);

    state.name = spout->state.name;
    g_free(spout->state.reason);
    spout->state = state;
    spout->has_settled = true;
    g_cond_signal(&spout->settled);
}

void spout_lose(struct spout *spout, const char *cause)
{
    if (g_get_monotonic_time() >= spout->quiet_until) {
        log_warning("store %s: %s; scanning for what was missed", spout->store, cause);
        spout->quiet_until = g_get_monotonic_time() + WARNING_PAUSE;
    }
    spout->feed.listener.gap(spout->feed.listener.context, true);
}

static GPtrArray *take_keys(struct spout *spout)
{
    GPtrArray *all = spout->keys;
    GPtrArray *other = g_ptr_array_new_with_free_func(g_free);

    if (all->len <= FEED_BATCH_KEYS_MAX) {
        spout->keys = other;
        return all;
    }
    while (other->len < FEED_BATCH_KEYS_MAX)
        g_ptr_array_add(other, g_ptr_array_steal_index(all, all->len - 1));
    return other;
}

static bool await_room(struct spout *spout)
{
    while (spout->given - spout->kept >= FEED_UNKEPT_MAX)
        if (!mailbox_rest(spout->mailbox, INT64_MAX))
            return false;
    return true;
}

bool spout_give(struct spout *spout, GBytes *position, bool is_doubted)
{
    const struct feed_listener *listener = &spout->feed.listener;

    while (await_room(spout)) {
        GPtrArray *keys = take_keys(spout);
        bool is_last = spout->keys->len == 0;

        listener->keep(listener->context,
                       (struct feed_batch){keys, is_last ? position : NULL, ++spout->given,
                                           is_doubted, spout->is_behind});
        if (is_last)
            return true;
    }
    g_bytes_unref(position);
    return false;
}
