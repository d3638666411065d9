#include "nic/handover.h"

#include <rte_config.h>

#include <errno.h>
#include <rte_mbuf.h>
#include <rte_ring.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

int handover_open(struct handover *handover)
{
    handover->doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (handover->doorbell < 0)
        return -errno;
    handover->ring = aligned_alloc(RTE_CACHE_LINE_SIZE, rte_ring_get_memsize(HANDOVER_FRAMES));
    if (!handover->ring) {
        close(handover->doorbell);
        return -ENOMEM;
    }
    return rte_ring_init(handover->ring, "handover", HANDOVER_FRAMES, RING_F_SC_DEQ);
}

void handover_close(struct handover *handover)
{
    if (handover->ring)
        close(handover->doorbell);
    free(handover->ring);
}

/* The two fences pair up: either the sleeper sees the frames, or the giver sees it asleep. */
void handover_give(struct handover *handover, struct rte_mbuf **frames, unsigned count)
{
    unsigned given = rte_ring_mp_enqueue_burst(handover->ring, (void **)frames, count, NULL);
    if (given < count) {
        rte_pktmbuf_free_bulk(frames + given, count - given);
        handover->overflows += count - given;
    }
    atomic_thread_fence(memory_order_seq_cst);
    if (atomic_load_explicit(&handover->asleep, memory_order_relaxed) &&
        atomic_exchange(&handover->asleep, false))
        eventfd_write(handover->doorbell, 1);
}

unsigned handover_take(struct handover *handover, struct rte_mbuf **frames, unsigned capacity)
{
    return rte_ring_sc_dequeue_burst(handover->ring, (void **)frames, capacity, NULL);
}

void handover_before_sleep(struct handover *handover, struct port_sleep *sleep)
{
    atomic_store_explicit(&handover->asleep, true, memory_order_relaxed);
    atomic_thread_fence(memory_order_seq_cst);
    if (!rte_ring_empty(handover->ring))
        port_sleep_at_most(sleep, 0);
    handover->watched_at = sleep->count;
    port_sleep_watch(sleep, handover->doorbell, POLLIN);
}

void handover_after_sleep(struct handover *handover, const struct port_sleep *sleep)
{
    atomic_store_explicit(&handover->asleep, false, memory_order_relaxed);
    eventfd_t rings;
    if (sleep->descriptors[handover->watched_at].revents)
        eventfd_read(handover->doorbell, &rings);
}
