#include "dataplane/dataplane.h"

#include "dataplane/bond.h"
#include "dataplane/braid.h"
#include "dataplane/clock.h"
#include "dataplane/memory.h"
#include "dataplane/rates.h"
#include "nic/address.h"
#include "nic/runtime.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

static_assert((int)DATAPLANE_CORES_MAX <= (int)PORT_GROUP_MAX, "each core needs a port");

static const double saturated_share = 0.9;

struct dataplane {
    uint64_t started_at;
    struct core_shared shared;
    unsigned core_count;
    struct core cores[DATAPLANE_CORES_MAX];
    bool has_lcores;
    unsigned thread_count;
    pthread_t threads[DATAPLANE_CORES_MAX];
    struct link_offer offer; /* but for its id */
    unsigned offers_made;
};

static void *run_on_thread(void *core)
{
    core_run(core);
    return NULL;
}

/* DPDK's lcores are the process's. A further data plane, as tests make, gets plain threads. */
static int start_core(struct dataplane *dataplane, struct core *core)
{
    int result = runtime_launch(core_run, core);
    if (result == 0)
        dataplane->has_lcores = true;
    if (result != -EBUSY)
        return result;
    result =
        -pthread_create(&dataplane->threads[dataplane->thread_count], NULL, run_on_thread, core);
    if (result == 0)
        dataplane->thread_count++;
    return result;
}

static int start_cores(struct dataplane *dataplane)
{
    for (unsigned i = 0; i < dataplane->core_count; i++) {
        dataplane->cores[i].inbox = inbox_new();
        if (dataplane->cores[i].inbox == NULL)
            return -errno;
    }
    int result = 0;
    for (unsigned i = 0; i < dataplane->core_count && result == 0; i++)
        result = start_core(dataplane, &dataplane->cores[i]);
    return result;
}

static struct link_offer offer_of(const struct port *first, unsigned cores)
{
    const struct sockaddr_storage *address = port_address(first);
    return (struct link_offer){
        .udp_port = ntohs(address_port(address)),
        .largest_datagram = PORT_DATAGRAM_MAX,
        .receive_buffer = (uint32_t)MIN(port_receive_capacity(first), (size_t)UINT32_MAX),
        .cores = cores,
        .host = port_has_own_host(first) ? address_host(address) : in6addr_any,
    };
}

static struct chunk_pool *make_pool(const struct dataplane_options *options)
{
    return options->is_pinned ? chunk_pool_new_resident(runtime_node(0)) : chunk_pool_new();
}

static struct dataplane *allocate(const struct dataplane_options *options,
                                  struct port *const *ports, unsigned count)
{
    struct dataplane *dataplane = memory_zeroed(sizeof(*dataplane));
    struct core_shared *shared = &dataplane->shared;
    shared->cores = dataplane->cores;
    shared->budgets.send.limit = options->send_budget;
    shared->budgets.receive.limit = options->receive_budget;
    shared->send_pool = make_pool(options);
    shared->receive_pool = make_pool(options);
    shared->ledger = ledger_new();
    shared->on_stream = options->on_stream;
    shared->context = options->context;
    pthread_mutex_init(&shared->bond_lock, NULL);

    dataplane->started_at = clock_now();
    dataplane->core_count = count;
    dataplane->offer = offer_of(ports[0], count);
    for (unsigned i = 0; i < count; i++) {
        struct core *core = &dataplane->cores[i];
        core->shared = shared;
        core->index = i;
        core->may_spin = options->is_pinned;
        core->port = ports[i];
        pthread_mutex_init(&core->seat, NULL);
        TAILQ_INIT(&core->links);
    }
    return dataplane;
}

struct dataplane *dataplane_new(const struct dataplane_options *options, char *error,
                                size_t error_size)
{
    assert(options->cores <= DATAPLANE_CORES_MAX);
    if (seal_unsupported() != NULL) {
        (void)snprintf(error, error_size, "%s", seal_unsupported());
        return NULL;
    }
    unsigned count = MAX(options->cores, 1);
    struct port *ports[DATAPLANE_CORES_MAX];
    if (runtime_start(options->nic, error, error_size) < 0 ||
        port_open(options->nic, &options->listen, count, ports, error, error_size) < 0)
        return NULL;

    struct dataplane *dataplane = allocate(options, ports, count);
    int result = start_cores(dataplane);
    if (result < 0) {
        (void)snprintf(error, error_size, "cannot start the data plane: %s", strerror(-result));
        dataplane_free(dataplane);
        return NULL;
    }
    return dataplane;
}

bool dataplane_call_roll(struct dataplane *dataplane)
{
    bool have_all_turned = true;
    for (unsigned i = 0; i < dataplane->core_count; i++)
        have_all_turned &= dataplane->cores[i].has_turned;
    for (unsigned i = 0; i < dataplane->core_count; i++) {
        if (have_all_turned)
            dataplane->cores[i].has_turned = false;
        inbox_ring(dataplane->cores[i].inbox, true);
    }
    return have_all_turned;
}

void dataplane_stop(struct dataplane *dataplane)
{
    dataplane->shared.stopping = true;
    for (unsigned i = 0; i < dataplane->core_count && dataplane->cores[i].inbox != NULL; i++)
        inbox_ring(dataplane->cores[i].inbox, true);
    if (dataplane->has_lcores)
        runtime_join();
    dataplane->has_lcores = false;
    while (dataplane->thread_count > 0)
        pthread_join(dataplane->threads[--dataplane->thread_count], NULL);
}

void dataplane_free(struct dataplane *dataplane)
{
    if (dataplane == NULL)
        return;
    dataplane_stop(dataplane);
    bond_drop(&dataplane->shared, NULL, CORE_STOPPED);
    for (unsigned i = 0; i < dataplane->core_count; i++) {
        struct core *core = &dataplane->cores[i];
        /* The bonds, and streams that were closed since the stop, are freed here. */
        if (core->inbox != NULL)
            inbox_drain(core->inbox);
        inbox_free(core->inbox);
        rates_free(core->rates);
        port_close(core->port);
        pthread_mutex_destroy(&core->seat);
    }
    chunk_pool_free(dataplane->shared.send_pool);
    chunk_pool_free(dataplane->shared.receive_pool);
    ledger_free(dataplane->shared.ledger);
    pthread_mutex_destroy(&dataplane->shared.bond_lock);
    free(dataplane);
}

struct link_offer dataplane_offer(struct dataplane *dataplane)
{
    uint32_t id = 1 + arc4random_uniform(UINT32_MAX);
    unsigned slot = dataplane->offers_made++ % CORE_OFFERS;
    for (unsigned i = 0; i < dataplane->core_count; i++)
        dataplane->cores[i].offered_ids[slot] = id;
    struct link_offer offer = dataplane->offer;
    offer.connection_id = id;
    return offer;
}

void dataplane_connect(struct dataplane *dataplane, const char *peer,
                       const struct link_setup *setups)
{
    bond_start(&dataplane->shared, peer, setups);
}

void dataplane_disconnect(struct dataplane *dataplane, const char *peer, const char *reason)
{
    bond_drop(&dataplane->shared, peer, reason);
}

void dataplane_set_link_listener(struct dataplane *dataplane, struct link_listener listener)
{
    pthread_mutex_lock(&dataplane->shared.bond_lock);
    dataplane->shared.listener = listener;
    pthread_mutex_unlock(&dataplane->shared.bond_lock);
}

void dataplane_set_limits(struct dataplane *dataplane, const struct rate_limit *limits,
                          size_t count)
{
    for (unsigned i = 0; i < dataplane->core_count; i++)
        rates_post(&dataplane->cores[i], limits, count);
}

struct link_statistics dataplane_link_statistics(struct dataplane *dataplane, const char *peer)
{
    return ledger_statistics(dataplane->shared.ledger, peer);
}

struct socket_buffers dataplane_socket_buffers(const struct dataplane *dataplane)
{
    return port_socket_buffers(dataplane->cores[0].port);
}

void dataplane_refusals(struct dataplane *dataplane, uint64_t counts[PACKET_REFUSALS])
{
    ledger_refusals(dataplane->shared.ledger, counts);
}

struct dataplane_load dataplane_load(const struct dataplane *dataplane)
{
    struct dataplane_load load = {clock_now() - dataplane->started_at,
                                  .core_count = dataplane->core_count};
    for (unsigned i = 0; i < dataplane->core_count; i++) {
        const struct core *core = &dataplane->cores[i];
        load.cores[i] = (struct core_load){core->busy_time, core->busy_share >= saturated_share};
    }
    return load;
}

uint64_t dataplane_port_drops(struct dataplane *dataplane, enum port_drop reason)
{
    uint64_t count = 0;
    for (unsigned i = 0; i < dataplane->core_count; i++)
        count += dataplane->cores[i].port_drops[reason];
    return count;
}

struct chunk_pool *dataplane_send_pool(struct dataplane *dataplane)
{
    return dataplane->shared.send_pool;
}

struct stream *stream_open(struct dataplane *dataplane, const char *peer,
                           enum stream_priority priority, const void *greeting,
                           size_t greeting_length, struct stream_listener listener)
{
    assert(greeting_length <= STREAM_GREETING_MAX && priority < STREAM_PRIORITIES);
    struct stream_opening opening = {
        .peer = peer, .priority = priority, .greeting_length = greeting_length};
    if (greeting_length > 0)
        memcpy(opening.greeting, greeting, greeting_length);
    /* Within a site no byte is touched, so the first core is enough for all such streams. */
    unsigned connections = peer == NULL ? 1 : bond_find(&dataplane->shared, peer, &opening.link_id);
    if (connections > 1)
        return braid_open(dataplane->cores, connections, &opening, listener);
    return stream_start(&dataplane->cores[0], &opening, listener);
}
