#include "controlplane/task/cascade_probe.h"

#include "controlplane/task/barrier.h"

static struct probe *probe_of(struct exchange *exchange)
{
    return CONTAINER_OF(exchange, struct probe, exchange);
}

static void conclude(struct probe *probe, enum probe_state state)
{
    probe->state = state;
    exchange_close(&probe->exchange, NULL);
    barriers_wake(probe->exchange.steward->outflow);
}

static bool receive_report(struct exchange *exchange, struct chunk *chunk, struct message *message)
{
    struct probe *probe = probe_of(exchange);
    bool final;
    bool sound = findings_read_report(message, &probe->findings, &final);

    exchange_consumed(exchange, chunk);
    if (sound && final)
        conclude(probe, PROBE_ANSWERED);
    return sound;
}

static void exchange_ended(struct exchange *exchange, bool refused, const char *reason)
{
    struct probe *probe = probe_of(exchange);

    findings_clear(&probe->findings);
    findings_init(&probe->findings);
    if (refused)
        findings_note(&probe->findings, "%s", reason);
    conclude(probe, refused ? PROBE_ANSWERED : PROBE_LOST);
}

static const struct exchange_handlers handlers = {
    .note = findings_reject_note,
    .content = receive_report,
    .ended = exchange_ended,
};

struct probe *probe_open(const struct target *target, uint64_t round)
{
    struct probe *probe = g_new0(struct probe, 1);

    findings_init(&probe->findings);
    exchange_init(&probe->exchange, target->steward, &handlers);
    exchange_open(&probe->exchange, target->peer,
                  &(struct greeting){.route = target->route,
                                     .live = true,
                                     .store = target->store,
                                     .purpose = PURPOSE_CASCADE});
    findings_request(&probe->exchange, round);
    return probe;
}

void probe_free(struct probe *probe)
{
    exchange_close(&probe->exchange, NULL);
    findings_clear(&probe->findings);
    g_free(probe);
}
