#include "controlplane/peer/dialler.h"

#include "controlplane/peer/endpoint.h"
#include "controlplane/peer/reason.h"
#include "controlplane/peer/resolver.h"
#include "nic/address.h"

struct dialler {
    struct local_site *site;
    char *address;
    struct public_key key;
    struct dialler_events events;
    unsigned pause_ms;

    /* At most one of these three is under way. */
    struct event *pause;
    struct lookup *lookup;
    struct handshake *handshake;

    struct lookup_result found;
    struct sockaddr_storage passed_over;
    unsigned first; /* in `found` */
    unsigned tried;
    enum handshake_end furthest;
    struct link_verdict furthest_verdict;
    char *furthest_reason;
};

static void try_next_address(struct dialler *dialler);

static void fail(struct dialler *dialler, struct link_verdict verdict, const char *reason)
{
    dialler_resume(dialler, false);
    dialler->events.failed(dialler->events.context, verdict, reason);
}

static bool is_pinned(void *context, const struct public_key *key)
{
    const struct dialler *dialler = context;

    return memcmp(key, &dialler->key, sizeof(*key)) == 0;
}

static void on_greeted(void *context, struct handshake *handshake)
{
    struct dialler *dialler = context;

    dialler->handshake = NULL;
    dialler->events.greeted(dialler->events.context, handshake);
}

static void on_ended(void *context, struct handshake *handshake, enum handshake_end end)
{
    struct dialler *dialler = context;

    if (dialler->tried == 1 || end > dialler->furthest) {
        dialler->furthest = end;
        dialler->furthest_verdict = verdict_for_handshake(handshake_facts(handshake), end);
        g_free(dialler->furthest_reason);
        dialler->furthest_reason = reason_for_handshake(handshake_facts(handshake), end);
    }
    g_clear_pointer(&dialler->handshake, handshake_free);
    if (dialler->tried < dialler->found.count)
        try_next_address(dialler);
    else
        fail(dialler, dialler->furthest_verdict, dialler->furthest_reason);
}

static void try_next_address(struct dialler *dialler)
{
    const struct handshake_events events = {{is_pinned, dialler}, on_greeted, on_ended, dialler};
    unsigned index = (dialler->first + dialler->tried++) % dialler->found.count;

    dialler->handshake = handshake_dial(dialler->site, &dialler->found.addresses[index], &events);
}

static void on_looked_up(void *context, const struct lookup_result *result)
{
    struct dialler *dialler = context;

    dialler->lookup = NULL;
    if (result->error != 0) {
        g_autofree char *reason = reason_for_lookup(dialler->address, result->error);

        fail(dialler, (struct link_verdict){.fault = LINK_NAME_UNKNOWN}, reason);
        return;
    }
    dialler->found = *result;
    dialler->first = dialler->tried = 0;
    for (unsigned i = 0; i < result->count; i++)
        if (address_equal(&result->addresses[i], &dialler->passed_over))
            dialler->first = i + 1;
    try_next_address(dialler);
}

static void look_up(struct dialler *dialler)
{
    const struct peers_options *options = &dialler->site->options;

    dialler->lookup = lookup_start(options->base, dialler->address,
                                   endpoint_reach(&options->listen), on_looked_up, dialler);
}

static void on_pause_over(evutil_socket_t unused, short what, void *argument)
{
    (void)unused, (void)what;
    look_up(argument);
}

struct dialler *dialler_new(struct local_site *site, const char *address,
                            const struct public_key *key, const struct dialler_events *events)
{
    struct dialler *dialler = g_new0(struct dialler, 1);

    dialler->site = site;
    dialler->address = g_strdup(address);
    dialler->key = *key;
    dialler->events = *events;
    dialler->pause_ms = DIALLER_PAUSE_MIN_MS;
    dialler->pause = evtimer_new(site->options.base, on_pause_over, dialler);
    look_up(dialler);
    return dialler;
}

void dialler_free(struct dialler *dialler)
{
    dialler_stop(dialler);
    event_free(dialler->pause);
    g_free(dialler->furthest_reason);
    g_free(dialler->address);
    g_free(dialler);
}

void dialler_stop(struct dialler *dialler)
{
    evtimer_del(dialler->pause);
    g_clear_pointer(&dialler->lookup, lookup_cancel);
    g_clear_pointer(&dialler->handshake, handshake_free);
}

void dialler_resume(struct dialler *dialler, bool afresh)
{
    int pause_ms = afresh ? DIALLER_PAUSE_MIN_MS : (int)dialler->pause_ms;

    dialler_stop(dialler);
    /* Spread out, so that sites which lost a peer together do not return in step. */
    start_timer(dialler->pause, g_random_int_range(pause_ms * 3 / 4, pause_ms + 1));
    dialler->pause_ms = MIN(pause_ms * 3 / 2, DIALLER_PAUSE_MAX_MS);
}

void dialler_pass_over(struct dialler *dialler, const struct sockaddr_storage *address)
{
    dialler->passed_over = *address;
}

bool dialler_awaits_answer(const struct dialler *dialler)
{
    return dialler->handshake && handshake_facts(dialler->handshake)->ours.version != 0;
}
