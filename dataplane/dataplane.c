#include "dataplane/dataplane.h"

#include "dataplane/memory.h"
#include "dataplane/peer_link.h"
#include "dataplane/rates.h"
#include "nic/runtime.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/param.h>

struct dataplane {
    struct core_shared shared;
    struct core core;
    enum {
        CORE_AT_REST,
        CORE_ON_LCORE,
        CORE_ON_THREAD
    } running;
    pthread_t thread;
    struct link_offer offer; /* but for its id */
    unsigned offers_made;
};

/* Connects if there is no `reason`. */
struct link_command {
    struct command command;
    struct core *core;
    char *peer;
    char *reason;
    struct link_setup setup;
};

static void *run_on_thread(void *core)
{
    core_run(core);
    return NULL;
}

/* DPDK has one lcore for the process. A further data plane, as tests make, gets a plain thread. */
static int start_core(struct dataplane *dataplane)
{
    int result = runtime_launch(core_run, &dataplane->core);
    if (result == 0)
        dataplane->running = CORE_ON_LCORE;
    if (result != -EBUSY)
        return result;
    result = -pthread_create(&dataplane->thread, NULL, run_on_thread, &dataplane->core);
    if (result == 0)
        dataplane->running = CORE_ON_THREAD;
    return result;
}

static struct link_offer offer_of(const struct port *port)
{
    const struct sockaddr_storage *address = port_address(port);
    in_port_t udp_port = address->ss_family == AF_INET6
                             ? ((const struct sockaddr_in6 *)address)->sin6_port
                             : ((const struct sockaddr_in *)address)->sin_port;
    return (struct link_offer){
        .udp_port = ntohs(udp_port),
        .largest_datagram = PORT_DATAGRAM_MAX,
        .receive_buffer = (uint32_t)MIN(port_receive_capacity(port), (size_t)UINT32_MAX),
    };
}

static struct dataplane *allocate(const struct dataplane_options *options)
{
    struct dataplane *dataplane = memory_zeroed(sizeof(*dataplane));
    struct core_shared *shared = &dataplane->shared;
    shared->send_pool = chunk_pool_new();
    shared->receive_pool = chunk_pool_new();
    shared->ledger = ledger_new();
    shared->on_stream = options->on_stream;
    shared->context = options->context;
    pthread_mutex_init(&shared->listener_lock, NULL);

    struct core *core = &dataplane->core;
    core->shared = shared;
    core->budgets.send.limit = options->send_budget;
    core->budgets.receive.limit = options->receive_budget;
    TAILQ_INIT(&core->links);
    return dataplane;
}

struct dataplane *dataplane_new(const struct dataplane_options *options, char *error,
                                size_t error_size)
{
    if (seal_unsupported() != NULL) {
        (void)snprintf(error, error_size, "%s", seal_unsupported());
        return NULL;
    }
    struct port *port;
    if (runtime_start(options->nic, error, error_size) < 0 ||
        port_open(options->nic, &options->listen, &port, error, error_size) < 0)
        return NULL;

    struct dataplane *dataplane = allocate(options);
    dataplane->offer = offer_of(port);
    dataplane->core.port = port;
    dataplane->core.inbox = inbox_new();
    int result = dataplane->core.inbox == NULL ? -errno : start_core(dataplane);
    if (result < 0) {
        (void)snprintf(error, error_size, "cannot start the data plane: %s", strerror(-result));
        dataplane_free(dataplane);
        return NULL;
    }
    return dataplane;
}

void dataplane_stop(struct dataplane *dataplane)
{
    if (dataplane->running == CORE_AT_REST)
        return;
    dataplane->core.stopping = true;
    inbox_ring(dataplane->core.inbox, true);
    if (dataplane->running == CORE_ON_LCORE)
        runtime_join();
    else
        pthread_join(dataplane->thread, NULL);
    dataplane->running = CORE_AT_REST;
}

void dataplane_free(struct dataplane *dataplane)
{
    if (dataplane == NULL)
        return;
    dataplane_stop(dataplane);
    /* Streams that were closed since the stop are freed here. */
    if (dataplane->core.inbox != NULL)
        inbox_drain(dataplane->core.inbox);
    inbox_free(dataplane->core.inbox);
    rates_free(dataplane->core.rates);
    port_close(dataplane->core.port);
    chunk_pool_free(dataplane->shared.send_pool);
    chunk_pool_free(dataplane->shared.receive_pool);
    ledger_free(dataplane->shared.ledger);
    pthread_mutex_destroy(&dataplane->shared.listener_lock);
    free(dataplane);
}

struct link_offer dataplane_offer(struct dataplane *dataplane)
{
    uint32_t id = 1 + arc4random_uniform(UINT32_MAX);
    dataplane->core.offered_ids[dataplane->offers_made++ % CORE_OFFERS] = id;
    struct link_offer offer = dataplane->offer;
    offer.connection_id = id;
    return offer;
}

static void run_link_command(struct command *command)
{
    struct link_command *request = (struct link_command *)command;
    struct core *core = request->core;
    if (request->reason != NULL) {
        struct link *link = link_to_peer(core, request->peer);
        if (link != NULL)
            link_close(link, request->reason);
    } else if (!core->stopping) {
        link_start(core, request->peer, &request->setup);
        rates_apply_to_link(link_to_peer(core, request->peer));
        for (size_t i = 0; i < CORE_OFFERS; i++) {
            uint32_t id = (uint32_t)request->setup.ours.connection_id;
            atomic_compare_exchange_strong(&core->offered_ids[i], &id, 0);
        }
    }
    free(request->peer);
    free(request->reason);
    explicit_bzero(request, sizeof(*request));
    free(request);
}

static void post_link_command(struct core *core, struct link_command *request, const char *peer)
{
    request->command.run = run_link_command;
    request->core = core;
    request->peer = memory_checked(strdup(peer));
    inbox_post(core->inbox, &request->command);
    inbox_ring(core->inbox, true);
}

void dataplane_connect(struct dataplane *dataplane, const char *peer,
                       const struct link_setup *setup)
{
    struct link_command *request = memory_zeroed(sizeof(*request));
    request->setup = *setup;
    post_link_command(&dataplane->core, request, peer);
}

void dataplane_disconnect(struct dataplane *dataplane, const char *peer, const char *reason)
{
    struct link_command *request = memory_zeroed(sizeof(*request));
    request->reason = memory_checked(strndup(reason, STREAM_REASON_MAX - 1));
    post_link_command(&dataplane->core, request, peer);
}

void dataplane_set_link_listener(struct dataplane *dataplane, struct link_listener listener)
{
    pthread_mutex_lock(&dataplane->shared.listener_lock);
    dataplane->shared.listener = listener;
    pthread_mutex_unlock(&dataplane->shared.listener_lock);
}

void dataplane_set_limits(struct dataplane *dataplane, const struct rate_limit *limits,
                          size_t count)
{
    rates_post(&dataplane->core, limits, count);
}

struct link_statistics dataplane_link_statistics(struct dataplane *dataplane, const char *peer)
{
    return ledger_statistics(dataplane->shared.ledger, peer);
}

void dataplane_refusals(struct dataplane *dataplane, uint64_t counts[PACKET_REFUSALS])
{
    ledger_refusals(dataplane->shared.ledger, counts);
}

struct chunk_pool *dataplane_send_pool(struct dataplane *dataplane)
{
    return dataplane->shared.send_pool;
}

struct stream *stream_open(struct dataplane *dataplane, const char *peer,
                           enum stream_priority priority, const void *greeting,
                           size_t greeting_length, struct stream_listener listener)
{
    return stream_start(&dataplane->core, peer, priority, greeting, greeting_length, listener);
}
