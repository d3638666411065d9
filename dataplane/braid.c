#include "dataplane/braid.h"

#include "dataplane/core.h"
#include "dataplane/fifo.h"
#include "dataplane/memory.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

/* Whose turn it is in one direction. Both ends reckon it alike, so it is part of the protocol. */
struct dealer {
    unsigned strand;
    size_t turn_cost;
    uint64_t bytes[DATAPLANE_CORES_MAX];
};

/* Credit that messages in a row took from one strand. */
struct loan {
    size_t cost;
    unsigned strand;
};

struct braid {
    struct stream whole;
    unsigned count;
    struct stream *strands[DATAPLANE_CORES_MAX];
    struct dealer sending; /* the owner's */

    pthread_mutex_t lock; /* of the rest */
    struct dealer receiving;
    struct chunk_queue early[DATAPLANE_CORES_MAX]; /* messages that came before their turn */
    struct fifo loans;                             /* the oldest first */
};

/* Short messages stay together, to share packets. Then comes the strand that has had the least. */
static void deal(struct dealer *dealer, unsigned count, size_t length)
{
    unsigned last = dealer->strand;
    dealer->bytes[last] += length;
    dealer->turn_cost += chunk_cost(length);
    if (dealer->turn_cost < CHUNK_CAPACITY)
        return;
    dealer->turn_cost = 0;
    for (unsigned step = 1; step < count; step++) {
        unsigned strand = (last + step) % count;
        if (dealer->bytes[strand] < dealer->bytes[dealer->strand])
            dealer->strand = strand;
    }
}

static void lend(struct fifo *loans, unsigned strand, size_t cost)
{
    struct loan *loan = loans->count > 0 ? fifo_at(loans, loans->count - 1) : NULL;
    if (loan == NULL || loan->strand != strand)
        loan = fifo_push(loans);
    loan->strand = strand;
    loan->cost += cost;
}

static void take_message(struct braid *braid, unsigned strand, struct chunk *message)
{
    struct dealer *dealer = &braid->receiving;
    pthread_mutex_lock(&braid->lock);
    chunk_queue_push(&braid->early[strand], message);
    while ((message = chunk_queue_pop(&braid->early[dealer->strand])) != NULL) {
        lend(&braid->loans, dealer->strand, chunk_cost(message->length));
        deal(dealer, braid->count, message->length);
        outlet_message(&braid->whole.outlet, message);
    }
    pthread_mutex_unlock(&braid->lock);
}

/* A refusal cannot overtake what its sender saw arrive: a core acknowledges after it hands on. */
static void hear_strand(void *context, uint64_t index, const struct stream_event *event)
{
    struct braid *braid = context;
    if (event->kind == STREAM_MESSAGE)
        take_message(braid, (unsigned)index, event->message);
    else if (event->kind == STREAM_ROOM)
        stream_report_room(&braid->whole);
    else
        outlet_end(&braid->whole.outlet, event->kind, event->reason);
}

/* The id picks the first strand, so that streams which say little are spread too. */
static struct braid *braid_new(unsigned count, uint64_t id)
{
    struct braid *braid = memory_zeroed(sizeof(*braid));
    braid->whole.braid = braid;
    outlet_init(&braid->whole.outlet);
    braid->count = count;
    braid->sending.strand = braid->receiving.strand = id % count;
    pthread_mutex_init(&braid->lock, NULL);
    braid->loans.item_size = sizeof(struct loan);
    return braid;
}

static struct stream_listener listener_of(struct braid *braid, unsigned index)
{
    return (struct stream_listener){.deliver = hear_strand, .context = braid, .tag = index};
}

/* A message and not the strand's own greeting, so that "all is sent" waits for every strand. */
static struct chunk *make_head(struct chunk_pool *pool, uint64_t id,
                               const struct stream_opening *opening)
{
    struct chunk *head = chunk_take(pool, BRAID_ID_SIZE + opening->greeting_length);
    uint64_t word = htole64(id);
    memcpy(head->data, &word, BRAID_ID_SIZE);
    memcpy(head->data + BRAID_ID_SIZE, opening->greeting, opening->greeting_length);
    head->length = BRAID_ID_SIZE + opening->greeting_length;
    return head;
}

struct stream *braid_open(struct core *cores, unsigned count, const struct stream_opening *opening,
                          struct stream_listener listener)
{
    uint64_t id = cores->shared->braids_opened++;
    struct braid *braid = braid_new(count, id);
    outlet_listen(&braid->whole.outlet, listener);

    struct chunk *head = make_head(cores->shared->send_pool, id, opening);
    struct stream_opening bare = *opening;
    bare.greeting_length = 0;
    bare.is_strand = true;
    for (unsigned i = 0; i < count; i++) {
        braid->strands[i] = stream_start(&cores[i], &bare, listener_of(braid, i));
        stream_send(braid->strands[i], chunk_ref(head));
    }
    chunk_unref(head);
    return &braid->whole;
}

struct stream *braid_accept(struct stream *const *strands, unsigned count, uint64_t id)
{
    struct braid *braid = braid_new(count, id);
    for (unsigned i = 0; i < count; i++) {
        braid->strands[i] = strands[i];
        stream_accept(strands[i], listener_of(braid, i));
    }
    return &braid->whole;
}

void braid_join_task(struct braid *braid, uint64_t task)
{
    for (unsigned i = 0; i < braid->count; i++)
        stream_join_task(braid->strands[i], task);
}

void braid_send(struct braid *braid, struct chunk *message)
{
    struct stream *strand = braid->strands[braid->sending.strand];
    deal(&braid->sending, braid->count, message->length);
    stream_send(strand, message);
}

/* Whichever messages were consumed, the oldest loans are repaid: their strands are next. */
void braid_consumed(struct braid *braid, size_t cost)
{
    size_t repaid[DATAPLANE_CORES_MAX] = {0};
    pthread_mutex_lock(&braid->lock);
    while (cost > 0 && braid->loans.count > 0) {
        struct loan *loan = fifo_at(&braid->loans, 0);
        size_t part = MIN(cost, loan->cost);
        repaid[loan->strand] += part;
        cost -= part;
        loan->cost -= part;
        if (loan->cost == 0)
            fifo_pop(&braid->loans);
    }
    pthread_mutex_unlock(&braid->lock);
    for (unsigned i = 0; i < braid->count; i++)
        stream_consumed(braid->strands[i], repaid[i]);
}

/* Strands that are ahead of a slow one get no credit, so the receiver is blamed last. */
static enum hindrance likelier(enum hindrance one, enum hindrance other)
{
    static const unsigned rank[HINDRANCES] = {[HINDRANCE_RECEIVER] = 1,
                                              [HINDRANCE_LINK] = 2,
                                              [HINDRANCE_MEMORY] = 3,
                                              [HINDRANCE_LIMIT] = 4};
    return rank[one] > rank[other] ? one : other;
}

/* The part of a window that the budget does not pay for counts once, and not for each strand. */
struct stream_load braid_load(const struct braid *braid)
{
    struct stream_load load = {.window = WIRE_INITIAL_CREDIT};
    for (unsigned i = 0; i < braid->count; i++) {
        struct stream_load strand = stream_load(braid->strands[i]);
        load.queued += strand.queued;
        load.window += strand.window - MIN(strand.window, (size_t)WIRE_INITIAL_CREDIT);
        load.hindrance = likelier(load.hindrance, strand.hindrance);
        load.hindrance_now = likelier(load.hindrance_now, strand.hindrance_now);
        load.is_limited |= strand.is_limited;
    }
    return load;
}

void braid_close(struct braid *braid, const char *reason)
{
    /* All fall silent before any is freed, for each one's listener looks at the others. */
    for (unsigned i = 0; i < braid->count; i++)
        outlet_shut(&braid->strands[i]->outlet);
    for (unsigned i = 0; i < braid->count; i++) {
        stream_close(braid->strands[i], reason);
        chunk_queue_clear(&braid->early[i]);
    }
    fifo_clear(&braid->loans);
    pthread_mutex_destroy(&braid->lock);
    outlet_destroy(&braid->whole.outlet);
    free(braid);
}
