#include "controlplane/task/cascade.h"

#include "controlplane/steward/sideline.h"
#include "controlplane/task/barrier.h"

#define REPORT_PAUSE MILLISECONDS(100)
/* To forget a round too soon only costs another wait. */
#define MEMORY_SPAN SECONDS(10)

enum {
    RELAYS_MAX = 256 /* of one sender at one store, waiting or remembered */
};

/* A wait that an operator began here. */
struct cascade {
    struct steward *steward;
    uint64_t wait;
    char *task;
    uint64_t whole_rounds;
    const GArray *keys; /* the caller's, until the first round has begun */
};

/* A store's part in a round that reached it from a master. */
struct relay {
    struct sideline sideline;
    struct exchange exchange;
    char *sender;
    uint64_t round;          /* 0 until it is asked */
    uint64_t head;           /* of the oplog, when it began to wait */
    bool has_waited;         /* to the end, so it is worth remembering */
    struct barrier *barrier; /* while it waits */
    char *reported;
    struct timer timer; /* for the next report, and afterwards for forgetting */
};

struct admission {
    struct steward *steward;
    struct stream *stream;
    const char *sender;
};

static void begin_round(struct cascade *cascade, bool looks);

static bool needs_another_round(struct cascade *cascade, const struct findings *findings)
{
    if (!findings || !findings_are_blank(findings))
        return false;
    return findings->broken || (findings->moved && ++cascade->whole_rounds <= findings->relays);
}

static void round_ended(void *context, uint64_t wait, const struct findings *findings)
{
    struct cascade *cascade = context;
    const struct steward_host *host = &cascade->steward->host;

    if (!needs_another_round(cascade, findings)) {
        barrier_tell_host(cascade->steward, wait, findings);
    } else if (cascade->steward->stopping) {
        host->wait_ended(host->context, wait, "its store was closed during the wait");
    } else {
        begin_round(cascade, false);
        return;
    }
    g_free(cascade->task);
    g_free(cascade);
}

static void begin_round(struct cascade *cascade, bool looks)
{
    barrier_start(cascade->steward->outflow,
                  &(struct barrier_order){cascade->wait, cascade->task, looks, loop_random() | 1,
                                          round_ended, cascade, g_steal_pointer(&cascade->keys)});
}

static void begin_first_round(void *context)
{
    begin_round(context, true);
}

void cascade_begin_wait(struct steward *steward, uint64_t wait, const char *task)
{
    cascade_begin_wait_within(steward, wait, task, NULL);
}

void cascade_begin_wait_within(struct steward *steward, uint64_t wait, const char *task,
                               const GArray *keys)
{
    struct cascade *cascade = g_new(struct cascade, 1);

    *cascade = (struct cascade){steward, wait, g_strdup(task), 0, keys};
    loop_call(steward->loop, begin_first_round, cascade);
}

static struct relay *relay_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct relay, exchange);
}

static void relay_free(struct relay *relay)
{
    if (relay->barrier)
        barrier_abandon(relay->barrier);
    exchange_close(&relay->exchange, NULL);
    timer_stop(&relay->timer);
    sideline_leave(relay->exchange.steward, &relay->sideline);
    g_free(relay->reported);
    g_free(relay->sender);
    g_free(relay);
}

/* The master asks again when the store is back, or learns from its lanes that it is refused. */
static void stop_relay(struct sideline *sideline, const char *reason)
{
    (void)reason;
    relay_free(CONTAINER_OF(sideline, struct relay, sideline));
}

static struct relay *relay_at(const GList *link)
{
    struct sideline *sideline = link->data;

    return sideline->stop == stop_relay ? CONTAINER_OF(sideline, struct relay, sideline) : NULL;
}

static void report_lag(struct relay *relay)
{
    struct findings lag;

    findings_init(&lag);
    barrier_find_lag(relay->barrier, &lag);

    g_autofree char *line = findings_describe(&lag);

    if (g_strcmp0(line, relay->reported) != 0 && stream_room(relay->exchange.stream) > 0) {
        findings_report(&relay->exchange, &lag, false);
        g_free(relay->reported);
        relay->reported = g_steal_pointer(&line);
    }
    findings_clear(&lag);
    timer_start(&relay->timer, REPORT_PAUSE);
}

static void relay_timer_expired(void *context)
{
    struct relay *relay = context;

    if (relay->barrier)
        report_lag(relay);
    else
        relay_free(relay);
}

static void relay_waited(void *context, uint64_t wait, const struct findings *findings)
{
    struct relay *relay = context;

    (void)wait;
    relay->barrier = NULL;
    timer_stop(&relay->timer);
    if (!findings)
        return;

    struct findings answer = *findings;

    answer.relays = MIN(answer.relays + 1, UINT32_MAX);
    relay->has_waited = true;
    findings_report(&relay->exchange, &answer, true);
}

static const struct relay *find_waiter(const struct steward *steward, uint64_t round)
{
    for (const GList *link = steward->sidelines.head; link; link = link->next) {
        const struct relay *relay = relay_at(link);

        if (relay && relay->round == round && (relay->barrier || relay->has_waited))
            return relay;
    }
    return NULL;
}

static void answer_at_once(struct relay *relay, bool moved)
{
    struct findings findings;

    findings_init(&findings);
    findings.moved = moved;
    findings_report(&relay->exchange, &findings, true);
    findings_clear(&findings);
}

static void take_part(struct relay *relay)
{
    struct steward *steward = relay->exchange.steward;
    const struct relay *waiter = find_waiter(steward, relay->round);

    relay->head = steward->catalog->totals.head;
    if (waiter || steward->outflow->targets->len == 0 ||
        barriers_began_round(steward->outflow, relay->round)) {
        answer_at_once(relay, waiter && waiter->head != relay->head);
        return;
    }
    relay->barrier = barrier_start(
        steward->outflow,
        &(struct barrier_order){.round = relay->round, .ended = relay_waited, .context = relay});
    timer_start(&relay->timer, REPORT_PAUSE);
}

static bool receive_request(struct exchange *exchange, struct chunk *chunk, struct message *message)
{
    struct relay *relay = relay_of(exchange);
    bool sound = relay->round == 0 && findings_read_request(message, &relay->round);

    exchange_consumed(exchange, chunk);
    if (sound)
        take_part(relay);
    return sound;
}

/* It is the master that closes, since to close a stream drops what is queued on it. */
static void exchange_ended(struct exchange *exchange, bool refused, const char *reason)
{
    struct relay *relay = relay_of(exchange);

    (void)refused;
    (void)reason;
    if (relay->has_waited)
        timer_start(&relay->timer, MEMORY_SPAN);
    else
        relay_free(relay);
}

static const struct exchange_handlers handlers = {
    .note = findings_reject_note,
    .content = receive_request,
    .ended = exchange_ended,
};

/* Forgets the oldest finished round if need be. */
static bool make_room(struct steward *steward, const char *sender)
{
    struct relay *finished = NULL;
    size_t count = 0;

    for (const GList *link = steward->sidelines.head; link; link = link->next) {
        struct relay *relay = relay_at(link);

        if (!relay || strcmp(relay->sender, sender) != 0)
            continue;
        count++;
        if (!finished && !relay->exchange.stream)
            finished = relay;
    }
    if (count < RELAYS_MAX)
        return true;
    if (finished)
        relay_free(finished);
    return finished != NULL;
}

static void admit(void *context)
{
    const struct admission *admission = context;
    struct steward *steward = admission->steward;

    if (!make_room(steward, admission->sender)) {
        exchange_turn_away(admission->stream, "too many waits pass through the store at once");
        return;
    }

    struct relay *relay = g_new0(struct relay, 1);

    relay->sender = g_strdup(admission->sender);
    relay->sideline = (struct sideline){.sender = relay->sender, .stop = stop_relay};
    sideline_join(steward, &relay->sideline);
    timer_init(&relay->timer, steward->loop, relay_timer_expired, relay);
    exchange_init(&relay->exchange, steward, &handlers);
    exchange_accept(&relay->exchange, admission->stream);
}

void cascade_admit(struct steward *steward, struct stream *stream, const char *sender)
{
    loop_call(steward->loop, admit, &(struct admission){steward, stream, sender});
}

char *cascade_lagging(const struct target *target)
{
    struct findings lag;

    findings_init(&lag);
    barriers_find_lag_beyond(target, &lag);

    char *line = findings_describe(&lag);

    findings_clear(&lag);
    return line;
}
