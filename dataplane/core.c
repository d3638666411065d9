/*
 * One turn of the loop runs commands, receives, and sends in rounds of one burst for each link.
 * So links that have data advance in step, and one that is slow or dead merely passes.
 */
#include "dataplane/core.h"

#include "dataplane/clock.h"
#include "dataplane/hindrances.h"
#include "dataplane/peer_link.h"
#include "dataplane/same_site.h"

#include <errno.h>
#include <sys/param.h>

enum {
    RECEIVE_BURST = 64,
    RECEIVE_BURSTS = 8, /* in a turn, so that a flood cannot stop acknowledgements */
    SEND_ROUNDS = 4,    /* in a turn: looking for datagrams after each burst finds mostly none */
    /* While messages arrive the core sleeps no longer, so their credit need not wake it. */
    NAP = CLOCK_MILLISECOND,
    /* A core that may spin does so for this long after a message. Keep-alives do not count. */
    SPIN = 10 * CLOCK_MILLISECOND,
    TIDY_INTERVAL = 2 * CLOCK_SECOND,
};

void core_open_stream(struct core *core, struct stream *stream,
                      const struct stream_opening *opening)
{
    if (core->shared->stopping) {
        stream_end(stream, STREAM_LOST, CORE_STOPPED);
        return;
    }
    if (opening->peer == NULL) {
        same_site_open(core, stream, opening);
        return;
    }
    struct link *link = link_to_peer(core, opening->peer);
    if (link == NULL || link->id != opening->link_id)
        stream_end(stream, STREAM_LOST, "there is no link to the peer");
    else
        link_open_stream(link, stream, opening);
}

static bool was_offered(const struct core *core, uint32_t id)
{
    for (size_t i = 0; id != 0 && i < CORE_OFFERS; i++)
        if (core->offered_ids[i] == id)
            return true;
    return false;
}

void core_forget_offer(struct core *core, uint32_t id)
{
    for (size_t i = 0; i < CORE_OFFERS; i++)
        atomic_compare_exchange_strong(&core->offered_ids[i], &(uint32_t){id}, 0);
}

static void dispatch(struct core *core, const struct port_datagram *datagram)
{
    uint32_t id;
    int result = connection_id_of(datagram->data, datagram->length, &id);
    if (result < 0) {
        ledger_refuse(core->shared->ledger,
                      result == -EMSGSIZE ? PACKET_TRUNCATED : PACKET_MALFORMED);
        return;
    }
    struct link *link = link_with_id(core, id);
    if (link != NULL)
        link_receive(link, datagram);
    else if (!was_offered(core, id))
        ledger_refuse(core->shared->ledger, PACKET_UNKNOWN_CONNECTION);
}

/* True if more may be waiting. */
static bool receive(struct core *core)
{
    struct port_datagram datagrams[RECEIVE_BURST];
    for (unsigned burst = 0; burst < RECEIVE_BURSTS; burst++) {
        unsigned count = port_receive(core->port, datagrams, RECEIVE_BURST);
        if (count == 0)
            return false;
        core->now = clock_now();
        core->has_worked = true;
        for (unsigned i = 0; i < count; i++)
            dispatch(core, &datagrams[i]);
    }
    return true;
}

/* Returns when a link next needs a turn. Those that wait for the port keep their place in front. */
static uint64_t serve_links(struct core *core)
{
    struct link_list served = TAILQ_HEAD_INITIALIZER(served);
    uint64_t deadline = UINT64_MAX;
    struct link *next;
    for (struct link *link = TAILQ_FIRST(&core->links); link != NULL; link = next) {
        next = TAILQ_NEXT(link, in_core);
        bool is_due = link->deadline <= core->now;
        enum link_turn turn = is_due ? link_take_turn(link) : LINK_RESTS;
        if (turn == LINK_IS_GONE || turn == LINK_WAITS_FOR_PORT)
            continue;
        core->has_worked |= is_due;
        deadline = MIN(deadline, link->deadline);
        if (turn == LINK_HAS_MORE) {
            TAILQ_REMOVE(&core->links, link, in_core);
            TAILQ_INSERT_TAIL(&served, link, in_core);
        }
    }
    TAILQ_CONCAT(&core->links, &served, in_core);
    return deadline;
}

static void publish_port_drops(struct core *core)
{
    struct port_counters counters;
    port_read_counters(core->port, &counters);
    for (size_t reason = 0; reason < PORT_DROP_REASONS; reason++)
        core->port_drops[reason] = counters.drops[reason];
}

static void tidy(struct core *core)
{
    core->next_tidy = core->now + TIDY_INTERVAL;
    publish_port_drops(core);
    if (core->index > 0)
        return;
    same_site_tidy(core);
    chunk_pool_trim(core->shared->send_pool);
    chunk_pool_trim(core->shared->receive_pool);
}

static void sleep_until(struct core *core, uint64_t deadline)
{
    uint64_t now = clock_now();
    if (deadline <= now)
        return;
    bool napping = now - core->last_message < NAP;
    uint64_t timeout = napping ? MIN(deadline - now, (uint64_t)NAP) : deadline - now;
    bool rung = false;
    if (inbox_may_sleep(core->inbox, napping ? INBOX_NAPPING : INBOX_ASLEEP) &&
        !core->shared->stopping) {
        core->wakes_at = now + timeout;
        rung = port_wait(core->port, inbox_doorbell(core->inbox),
                         (int64_t)howmany(timeout, CLOCK_MICROSECOND), &core->seat) == 1;
        core->wakes_at = 0;
    }
    inbox_woke(core->inbox, rung);
}

static void take_turn(struct core *core)
{
    atomic_store_explicit(&core->has_turned, true, memory_order_relaxed);
    uint64_t began = core->now = clock_now();
    core->has_worked = false;
    hindrances_sample(core);
    if (core->now >= core->next_tidy)
        tidy(core);
    inbox_run(core->inbox);
    if (core->now >= core->same_site_deadline)
        same_site_resume(core);
    bool more = receive(core);
    uint64_t deadline = serve_links(core);
    for (unsigned round = 1; round < SEND_ROUNDS && deadline == 0; round++) {
        core->now = clock_now();
        deadline = serve_links(core);
    }
    port_flush(core->port);
    if (core->has_worked)
        atomic_store_explicit(&core->busy_time, core->busy_time + clock_now() - began,
                              memory_order_relaxed);
    if (!more && !(core->may_spin && core->now - core->last_traffic < SPIN))
        sleep_until(core, MIN(deadline, MIN(core->next_tidy, core->same_site_deadline)));
}

/* Returns whether the core may sleep on. The second round finds out if the first sent all. */
static bool take_short_turn(struct core *core)
{
    core->now = clock_now();
    inbox_run(core->inbox);
    uint64_t deadline = serve_links(core);
    if (deadline == 0)
        deadline = serve_links(core);
    port_flush(core->port);
    return MIN(deadline, core->same_site_deadline) >= core->wakes_at &&
           port_can_be_borrowed(core->port) && inbox_is_empty(core->inbox);
}

void core_stand_in(struct core *core)
{
    bool is_done = false;
    if (pthread_mutex_trylock(&core->seat) == 0) {
        is_done = core->wakes_at != 0 && port_can_be_borrowed(core->port) && take_short_turn(core);
        pthread_mutex_unlock(&core->seat);
    }
    if (!is_done)
        inbox_ring(core->inbox, true);
}

static void end_everything(struct core *core)
{
    inbox_drain(core->inbox);
    while (!TAILQ_EMPTY(&core->links))
        link_close(TAILQ_FIRST(&core->links), CORE_STOPPED);
    same_site_lose_all(core, CORE_STOPPED);
    port_flush(core->port);
}

int core_run(void *argument)
{
    struct core *core = argument;
    pthread_mutex_lock(&core->seat);
    while (!core->shared->stopping)
        take_turn(core);
    end_everything(core);
    pthread_mutex_unlock(&core->seat);
    return 0;
}
