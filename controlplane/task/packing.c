#include "controlplane/task/packing.h"

#include "controlplane/task/share.h"
#include "controlplane/task/target.h"
#include "dataplane/dataplane.h"

#define WATCH_PERIOD MILLISECONDS(20)
#define CURB_PAUSE MILLISECONDS(1)
#define SAVING_SHOWN SECONDS(3)

enum {
    /* Less than this is a trickle, whatever the link was doing when it was last looked at. */
    BACKLOG_LEAST = 64 * 1024
};

/* The worker's until it is done. */
struct packing {
    struct job job;
    struct parcel *parcel;
    struct precedents expected; /* before its first message */
    enum compression_effort effort;
    bool is_done;
    struct packed messages[PARCEL_PIECES_MAX];
};

static bool is_on(const struct lane *lane)
{
    return lane->target->packer.governor.is_on;
}

/*
 * A window that is all that memory allows counts as the link: compressed, it holds more. So does a
 * curbed backlog that stays unacknowledged, though the stream would take more.
 */
static enum bottleneck bottleneck_of(const struct lane *lane)
{
    const struct packer *packer = &lane->target->packer;
    const struct parcel *next = lane->parcels.head ? lane->parcels.head->data : NULL;
    enum hindrance hindrance = stream_hindrance_now(lane->exchange.stream);
    size_t backlog = stream_backlog(lane->exchange.stream);

    if (hindrance == HINDRANCE_RECEIVER)
        return BOTTLENECK_OTHER;
    if ((hindrance != HINDRANCE_NONE && backlog >= BACKLOG_LEAST) ||
        (packer->was_curbed && backlog >= governor_backlog_max(&packer->governor) / 2))
        return BOTTLENECK_LINK;
    return next && packing_holds_back(lane, next) ? BOTTLENECK_COMPRESSION : BOTTLENECK_OTHER;
}

/* A backlog is known by its cost, of which a short message has more than its share. */
static uint64_t take_delivered(struct packer *packer, size_t backlog)
{
    double left = backlog < packer->queued.cost ? (double)backlog / (double)packer->queued.cost : 1;
    double delivered = packer->queued.bytes * (1 - left);

    packer->queued.bytes -= delivered;
    packer->queued.cost = MIN(packer->queued.cost, backlog);
    return (uint64_t)delivered;
}

static void drop_idle_precedents(struct lane *lane)
{
    if (!is_on(lane) || (!lane->target->packer.watch.place && lane->parcels.length == 0))
        exchange_drop_precedents(&lane->exchange);
}

static void look(void *context)
{
    struct target *target = context;
    struct packer *packer = &target->packer;
    struct period period = {loop_now() - packer->watched_since, .bottleneck = BOTTLENECK_OTHER,
                            .was_curbed = packer->was_curbed};
    size_t backlog = 0;
    bool was_on = packer->governor.is_on;
    bool is_reading = false;

    for (size_t kind = 0; kind < LANES; kind++) {
        const struct lane *lane = &target->lanes[kind];

        if (lane->state != LANE_OPEN)
            continue;
        backlog += stream_backlog(lane->exchange.stream);
        is_reading |= lane->parcels.length > 0;
        period.bottleneck = MIN(period.bottleneck, bottleneck_of(lane));
        period.is_limited |= stream_hindrance_now(lane->exchange.stream) == HINDRANCE_LIMIT;
    }

    struct link_statistics link =
        dataplane_link_statistics(target->steward->host.dataplane, target->peer);

    period.round_trip = (int64_t)link.rtt_microseconds;
    period.least_round_trip = (int64_t)link.least_rtt_microseconds;
    period.delivered = take_delivered(packer, backlog);
    governor_observe(&packer->governor, &period);
    packer->watched_since += period.length;
    packer->was_curbed = false;
    if (backlog > 0 || is_reading)
        timer_start(&packer->watch, WATCH_PERIOD);
    for (size_t kind = 0; kind < LANES; kind++) {
        struct lane *lane = &target->lanes[kind];

        drop_idle_precedents(lane);
        if (packer->governor.is_on != was_on)
            lane_wake(lane);
    }
}

void packer_configure(struct target *target)
{
    struct governor *governor = &target->packer.governor;
    enum compress_choice choice = target->peer ? target->task->compress : COMPRESS_OFF;
    unsigned workers = target->task->worker_count ? target->task->worker_count : workers_default();
    unsigned cores = CLAMP(g_get_num_processors() / 2, 1, workers);

    if (choice == governor->choice && cores == governor->cores)
        return;
    governor_init(governor, choice, cores);
    /* Nothing watched what was delivered while the choice was off. */
    target->packer.queued.cost = 0;
    target->packer.queued.bytes = 0;
    target->packer.was_curbed = false;
}

void packer_init(struct target *target)
{
    timer_init(&target->packer.watch, target->steward->loop, look, target);
    packer_configure(target);
}

void packer_clear(struct packer *packer)
{
    timer_stop(&packer->watch);
}

bool packer_is_saving(const struct packer *packer)
{
    return packer->governor.choice != COMPRESS_OFF && packer->saved_bytes > 0 &&
           loop_now() - packer->last_saving < SAVING_SHOWN;
}

/* A fast link shows its pace sooner than the governor is told of it. */
static bool is_curbed(const struct lane *lane)
{
    const struct packer *packer = &lane->target->packer;
    size_t backlog = stream_backlog(lane->exchange.stream);
    size_t delivered = packer->queued.cost - MIN(packer->queued.cost, backlog);
    size_t most = governor_backlog_max(&packer->governor);

    return backlog + lane->parcel_cost >= MAX(most, delivered / 2);
}

/* A window grows only by use, which short messages would not make if each waited for a full room.
 */
size_t packing_room(struct lane *lane)
{
    size_t room = stream_room(lane->exchange.stream);

    if (is_curbed(lane)) {
        lane->target->packer.was_curbed = true;
        return 0;
    }

    bool sends_short = is_on(lane) || stream_backlog(lane->exchange.stream) < CHUNK_CAPACITY;

    return sends_short && room >= CHUNK_CAPACITY / 2 ? MAX(room, CHUNK_CAPACITY) : room;
}

/* The stream has room for a lane that is curbed, and would say so at once. */
void packing_want_room(struct lane *lane, size_t cost)
{
    if (lane->target->packer.was_curbed)
        timer_start(&lane->pump, CURB_PAUSE);
    else
        stream_want_room(lane->exchange.stream, cost);
}

static void pack(struct job *job)
{
    struct packing *packing = CONTAINER_OF(job, struct packing, job);
    const struct parcel *parcel = packing->parcel;
    struct chunk_pool *pool = dataplane_send_pool(parcel->steward->host.dataplane);
    struct precedents expected = precedents_copy(&packing->expected);

    for (size_t i = 0; i < parcel->chunk_count; i++) {
        packed_make(&packing->messages[i], pool, parcel->chunks[i], packing->effort, &expected);
        precedents_add(&expected, parcel->chunks[i]);
    }
    precedents_clear(&expected);
}

static void was_packed(struct job *job)
{
    struct packing *packing = CONTAINER_OF(job, struct packing, job);
    struct parcel *parcel = packing->parcel;
    size_t cost = 0;

    for (size_t i = 0; i < parcel->chunk_count; i++)
        cost += packing->messages[i].cost;
    packing->is_done = true;
    share_grew(parcel->steward->outflow->share, parcel, cost);
    outflow_wake(parcel->steward->outflow);
    parcel_unref(parcel);
}

static size_t length_of(const struct parcel *parcel)
{
    size_t length = 0;

    for (size_t i = 0; i < parcel->chunk_count; i++)
        length += parcel->chunks[i]->length;
    return length;
}

/* Other targets send other things before a parcel that they share, so it refers to none. */
static void begin(struct lane *lane, struct parcel *parcel, size_t waiting,
                  const struct precedents *expected)
{
    const struct packer *packer = &lane->target->packer;
    size_t backlog = MIN(stream_backlog(lane->exchange.stream), (size_t)packer->queued.bytes);
    struct packing *packing = parcel->packing = g_new0(struct packing, 1);

    packing->effort = governor_effort(&packer->governor, backlog, waiting);
    if (parcel->references == 1)
        packing->expected = precedents_copy(expected);
    packing->parcel = parcel_ref(parcel);
    workers_submit(lane->target->task->packers[lane->kind], &packing->job, pack, was_packed);
}

void packing_begin(struct lane *lane)
{
    drop_idle_precedents(lane);
    if (!is_on(lane))
        return;

    struct precedents expected = precedents_copy(&lane->exchange.precedents);
    size_t waiting = 0;

    for (GList *link = lane->parcels.head; link; link = link->next) {
        struct parcel *parcel = link->data;

        if (!parcel->ready)
            break;
        if (!parcel->packing || !parcel->packing->is_done)
            waiting += length_of(parcel);
        if (!parcel->packing && parcel->chunk_count > 0 &&
            governor_allows_try(&lane->target->packer.governor))
            begin(lane, parcel, waiting, &expected);
        for (size_t i = 0; i < parcel->chunk_count; i++)
            precedents_add(&expected, parcel->chunks[i]);
    }
    precedents_clear(&expected);
}

bool packing_holds_back(const struct lane *lane, const struct parcel *parcel)
{
    return is_on(lane) && parcel->packing && !parcel->packing->is_done;
}

/* These two return the bytes that they sent. */
static size_t send_plain(struct lane *lane, struct chunk *plain)
{
    lane->target->packer.queued.cost += chunk_cost(plain->length);
    exchange_send(&lane->exchange, plain);
    return plain->length;
}

/* A message goes plain if one that it refers to was not sent after all. */
static size_t send_packing(struct lane *lane, const struct packing *packing)
{
    struct exchange *exchange = &lane->exchange;
    struct precedents expected = precedents_copy(&packing->expected);
    size_t sent = 0;

    for (size_t i = 0; i < packing->parcel->chunk_count; i++) {
        const struct packed *packed = &packing->messages[i];
        struct chunk *plain = packing->parcel->chunks[i];

        if (packed->count > 0 &&
            precedents_agree(&expected, &exchange->precedents, packed->reference)) {
            exchange_send_packed(exchange, packed, plain);
            lane->target->packer.queued.cost += packed->cost;
            sent += packed->length;
        } else {
            sent += send_plain(lane, plain);
        }
        precedents_add(&expected, plain);
    }
    precedents_clear(&expected);
    return sent;
}

static void count_sent(struct packer *packer, size_t plain, size_t sent)
{
    packer->queued.bytes += (double)sent;
    packer->saved_bytes += plain - sent;
    if (sent < plain)
        packer->last_saving = loop_now();
    if (packer->watch.place || packer->governor.choice == COMPRESS_OFF)
        return;
    packer->watched_since = loop_now();
    timer_start(&packer->watch, WATCH_PERIOD);
}

void packing_send(struct lane *lane, const struct parcel *parcel)
{
    size_t sent = 0;

    if (is_on(lane) && parcel->packing && parcel->packing->is_done) {
        sent = send_packing(lane, parcel->packing);
        governor_learn(&lane->target->packer.governor, length_of(parcel), sent);
    } else {
        for (size_t i = 0; i < parcel->chunk_count; i++)
            sent += send_plain(lane, parcel->chunks[i]);
    }
    count_sent(&lane->target->packer, length_of(parcel), sent);
}

void packing_free(struct packing *packing)
{
    if (!packing)
        return;
    for (size_t i = 0; i < PARCEL_PIECES_MAX; i++)
        packed_clear(&packing->messages[i]);
    precedents_clear(&packing->expected);
    g_free(packing);
}
