/* The process behind an endpoint: a poll loop on DPDK's lcore, as the data plane's is. */
#include "nic/runtime.h"
#include "tests/unit/nic/endpoint.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

struct child {
    int channel;
    struct port *port;
    struct endpoint_order sending;
    struct endpoint_status status;
    unsigned bursts;
    bool owes_report;
    uint64_t report_at;
};

static uint8_t pattern(size_t index, size_t length, uint8_t seed)
{
    return index == 0 ? seed : (uint8_t)(seed + length + index * 7 + (index >> 8));
}

void endpoint_fill(uint8_t *datagram, size_t length, uint8_t seed)
{
    for (size_t i = 0; i < length; i++)
        datagram[i] = pattern(i, length, seed);
}

static bool is_intact(const struct port_datagram *datagram)
{
    for (size_t i = 0; i < datagram->length; i++)
        if (datagram->data[i] != pattern(i, datagram->length, datagram->data[0]))
            return false;
    return true;
}

/* Bursts vary in length, and leave one reserved buffer unused. */
static bool send_burst(struct child *child)
{
    struct endpoint_order *order = &child->sending;
    if (order->count == 0)
        return false;
    uint8_t *buffers[PORT_BURST_MAX];
    unsigned wanted = MIN(order->count, 1 + child->bursts * 11 % 60);
    unsigned count =
        port_reserve(child->port, &order->destination, order->size, wanted + 1, buffers);
    if (count == 0)
        return false;
    count = MIN(count, wanted);
    size_t last = ++child->bursts % 3 ? order->size : order->size - order->size / 16;
    for (unsigned i = 0; i < count; i++)
        endpoint_fill(buffers[i], i + 1 < count ? order->size : last, (uint8_t)(order->count - i));
    port_commit(child->port, count, last);
    order->count -= count;
    return true;
}

static bool receive_burst(struct child *child)
{
    struct port_datagram datagrams[24];
    unsigned count = port_receive(child->port, datagrams, 24);
    for (unsigned i = 0; i < count; i++) {
        if (is_intact(&datagrams[i])) {
            port_vouch(child->port, &datagrams[i]);
            child->status.intact++;
        } else {
            child->status.damaged++;
        }
        child->status.last_source = *datagrams[i].source;
    }
    return count > 0;
}

static bool obey(struct child *child)
{
    struct endpoint_order order;
    if (read(child->channel, &order, sizeof order) != sizeof order || order.kind == ENDPOINT_STOP)
        return false;
    if (order.kind == ENDPOINT_SEND) {
        child->sending = order;
    } else {
        child->owes_report = true;
        child->report_at = order.count;
    }
    return true;
}

static bool report_if_due(struct child *child)
{
    struct endpoint_status *status = &child->status;
    if (!child->owes_report || status->intact + status->damaged < child->report_at)
        return true;
    child->owes_report = false;
    port_read_counters(child->port, &status->counters);
    status->unsent = child->sending.count;
    status->receive_capacity = port_receive_capacity(child->port);
    if (status->intact > 0)
        status->datagram_limit = port_datagram_limit(child->port, &status->last_source);
    return write(child->channel, status, sizeof *status) == sizeof *status;
}

static int run(void *argument)
{
    struct child *child = argument;
    for (;;) {
        bool received = receive_burst(child);
        if (send_burst(child) || received)
            continue;
        if (!report_if_due(child))
            return 1;
        if (!port_wait(child->port, child->channel, PORT_WAIT_FOREVER, NULL))
            child->status.wakeups++;
        else if (!obey(child))
            return 0;
    }
}

static int stop_echoes;

static void *echo(void *port)
{
    do {
        struct port_datagram datagram;
        while (port_receive(port, &datagram, 1) == 1) {
            uint8_t *buffer;
            while (port_reserve(port, datagram.source, datagram.length, 1, &buffer) == 0)
                port_flush(port);
            memcpy(buffer, datagram.data, datagram.length);
            port_commit(port, 1, datagram.length);
        }
    } while (!port_wait(port, stop_echoes, PORT_WAIT_FOREVER, NULL));
    return NULL;
}

static bool run_group(struct child *child, struct port **echoing, unsigned count)
{
    pthread_t threads[PORT_GROUP_MAX];
    stop_echoes = eventfd(0, 0);
    for (unsigned i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, echo, echoing[i]);
    bool ended_well = runtime_launch(run, child) == 0 && runtime_join() == 0;
    eventfd_write(stop_echoes, 1);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    return ended_well;
}

static void close_group(struct port **ports)
{
    for (unsigned i = 0; i < PORT_GROUP_MAX; i++)
        port_close(ports[i]);
}

/* The kernel refuses GSO on a socket that sends without checksums. */
static void refuse_gso(void)
{
    int on = 1;
    for (int descriptor = 3; descriptor < 256; descriptor++)
        setsockopt(descriptor, SOL_SOCKET, SO_NO_CHECK, &on, sizeof on);
}

int endpoint_serve(int channel, const struct endpoint_options *options)
{
    if (options->network && setns(options->network, CLONE_NEWNET) < 0)
        return 1;
    if (options->unprivileged && geteuid() == 0 && (setgid(NOBODY) < 0 || setuid(NOBODY) < 0))
        return 1;
    prctl(PR_SET_DUMPABLE, 1); /* for the leak checker */
    prctl(PR_SET_PDEATHSIG, SIGKILL);

    struct child child = {.channel = channel};
    struct endpoint_greeting greeting = {0};
    char *error = greeting.endpoint.error;
    struct sockaddr_storage listen = endpoint_address(options->host, options->port);
    greeting.result = runtime_start(options->spec, error, sizeof greeting.endpoint.error);
    struct port *ports[PORT_GROUP_MAX] = {0};
    for (int round = 0; greeting.result == 0 && round <= options->reopen; round++) {
        close_group(ports);
        greeting.result = port_open(options->spec, &listen, 1 + options->echoes, ports, error,
                                    sizeof greeting.endpoint.error);
    }
    child.port = ports[0];
    if (child.port)
        greeting.endpoint.address = *port_address(child.port);
    if (options->refuse_gso)
        refuse_gso();

    bool failed = write(channel, &greeting, sizeof greeting) != sizeof greeting;
    if (child.port)
        failed |= !run_group(&child, ports + 1, options->echoes);
    close_group(ports);
    runtime_stop();
    return failed;
}
