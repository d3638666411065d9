#include "dataplane/inbox.h"

#include "dataplane/memory.h"

#include <pthread.h>
#include <rte_ring.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    RING_SIZE = 1024,
    BATCH = 64,
};

/*
 * Producers take turns by a mutex, because on a many-producer ring they would spin behind one that
 * was preempted. What finds the ring full lines up behind it, and not by blocking: the core posts
 * too, from callbacks. A stream stands in line once at most, and its window holds back its sender.
 */
struct inbox {
    struct rte_ring *ring;
    pthread_mutex_t posting;
    struct command *line;
    struct command **line_end;
    atomic_bool has_line;
    _Atomic enum inbox_sleep sleep;
    int doorbell;
};

struct inbox *inbox_new(void)
{
    int doorbell = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (doorbell < 0)
        return NULL;
    struct inbox *inbox = memory_zeroed(sizeof(*inbox));
    inbox->doorbell = doorbell;
    inbox->line_end = &inbox->line;
    pthread_mutex_init(&inbox->posting, NULL);
    size_t size = (size_t)rte_ring_get_memsize(RING_SIZE);
    inbox->ring = memory_checked(aligned_alloc(RTE_CACHE_LINE_SIZE, size));
    rte_ring_init(inbox->ring, "inbox", RING_SIZE, RING_F_SP_ENQ | RING_F_SC_DEQ);
    return inbox;
}

void inbox_free(struct inbox *inbox)
{
    if (inbox == NULL)
        return;
    close(inbox->doorbell);
    pthread_mutex_destroy(&inbox->posting);
    free(inbox->ring);
    free(inbox);
}

void inbox_post(struct inbox *inbox, struct command *command)
{
    pthread_mutex_lock(&inbox->posting);
    if (inbox->line != NULL || rte_ring_sp_enqueue(inbox->ring, command) != 0) {
        command->next = NULL;
        *inbox->line_end = command;
        inbox->line_end = &command->next;
        atomic_store(&inbox->has_line, true);
    }
    pthread_mutex_unlock(&inbox->posting);
}

void inbox_ring(struct inbox *inbox, bool urgent)
{
    /* Pairs with the fence in inbox_may_sleep: it sees the command, or this sees it asleep. */
    atomic_thread_fence(memory_order_seq_cst);
    enum inbox_sleep depth = atomic_load(&inbox->sleep);
    if (depth == INBOX_AWAKE || (depth == INBOX_NAPPING && !urgent))
        return;
    if (atomic_exchange(&inbox->sleep, INBOX_AWAKE) != INBOX_AWAKE)
        eventfd_write(inbox->doorbell, 1);
}

static void admit_line(struct inbox *inbox)
{
    pthread_mutex_lock(&inbox->posting);
    while (inbox->line != NULL && rte_ring_sp_enqueue(inbox->ring, inbox->line) == 0)
        inbox->line = inbox->line->next;
    if (inbox->line == NULL) {
        inbox->line_end = &inbox->line;
        atomic_store(&inbox->has_line, false);
    }
    pthread_mutex_unlock(&inbox->posting);
}

void inbox_run(struct inbox *inbox)
{
    if (atomic_load(&inbox->has_line))
        admit_line(inbox);
    void *batch[BATCH];
    unsigned count = rte_ring_sc_dequeue_burst(inbox->ring, batch, BATCH, NULL);
    for (unsigned i = 0; i < count; i++) {
        struct command *command = batch[i];
        command->run(command);
    }
}

bool inbox_is_empty(const struct inbox *inbox)
{
    return rte_ring_empty(inbox->ring) && !atomic_load(&inbox->has_line);
}

void inbox_drain(struct inbox *inbox)
{
    while (!inbox_is_empty(inbox))
        inbox_run(inbox);
}

bool inbox_may_sleep(struct inbox *inbox, enum inbox_sleep depth)
{
    atomic_store(&inbox->sleep, depth);
    atomic_thread_fence(memory_order_seq_cst);
    return inbox_is_empty(inbox);
}

int inbox_doorbell(const struct inbox *inbox)
{
    return inbox->doorbell;
}

void inbox_woke(struct inbox *inbox, bool doorbell_readable)
{
    atomic_store(&inbox->sleep, INBOX_AWAKE);
    eventfd_t rings;
    if (doorbell_readable)
        eventfd_read(inbox->doorbell, &rings);
}
