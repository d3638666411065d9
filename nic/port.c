/* The burst interface: picks a driver, and keeps the accounts that all drivers share. */
#include "nic/port.h"

#include "nic/address.h"
#include "nic/driver.h"

#include <assert.h>
#include <errno.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
    PICK_ATTEMPTS = 32
};

int port_fail(struct port_error error, int number, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, error.size, format, arguments);
    va_end(arguments);
    return -number;
}

const struct port_driver *port_find_driver(const char *spec, struct port_error error)
{
    static const struct port_driver *const drivers[] = {&udp_driver, &xdp_driver, &pci_driver,
                                                        &memif_driver};

    for (size_t i = 0; i < sizeof drivers / sizeof drivers[0]; i++) {
        size_t length = strlen(drivers[i]->prefix);
        if (strncmp(spec, drivers[i]->prefix, length) == 0 &&
            (spec[length] != '\0') == drivers[i]->takes_argument)
            return drivers[i];
    }
    port_fail(error, EINVAL,
              "'%s' is not a port: use udp, xdp:IFACE, pci:ADDRESS,ip=CIDR or memif:PATH", spec);
    return NULL;
}

/* The first port has the listen address, and the others follow the number that it got. */
static int open_member(const struct port_driver *driver, const char *argument, struct port *port,
                       struct port_error error)
{
    unsigned number = ntohs(address_port(&port->first->address));
    if (number + port->group_size - 1 > UINT16_MAX)
        return port_fail(error, EADDRINUSE,
                         "%u cores need the UDP ports from %u up, and the last is %u: choose a "
                         "lower port",
                         port->group_size, number, UINT16_MAX);
    struct in6_addr host = address_host(&port->first->address);
    address_make(&port->address, &host, htons(number + port->index),
                 address_scope(&port->first->address));
    port->driver = driver;
    return driver->open(port, argument, error);
}

static int open_members(const struct port_driver *driver, const char *argument,
                        const struct sockaddr_storage *listen, unsigned count, struct port **ports,
                        struct port_error error)
{
    int result = 0;
    for (unsigned i = 0; result == 0 && i < count; i++) {
        ports[i] = calloc(1, driver->size);
        if (!ports[i]) {
            result = port_fail(error, ENOMEM, "no memory for the port");
            break;
        }
        *ports[i] = (struct port){.first = ports[0], .index = i, .group_size = count};
        address_copy_plain(&ports[i]->address, listen);
        result = open_member(driver, argument, ports[i], error);
    }
    for (unsigned i = 0; result < 0 && i < count; i++) {
        port_close(ports[i]);
        ports[i] = NULL;
    }
    return result;
}

int port_open(const char *spec, const struct sockaddr_storage *listen, unsigned count,
              struct port **ports, char *error, size_t error_size)
{
    assert(count >= 1 && count <= PORT_GROUP_MAX);
    struct port_error report = {error, error_size};
    memset(ports, 0, count * sizeof(struct port *));
    const struct port_driver *driver = port_find_driver(spec, report);
    if (!driver)
        return -EINVAL;
    if (listen->ss_family != AF_INET && listen->ss_family != AF_INET6)
        return port_fail(report, EAFNOSUPPORT, "the listen address is neither IPv4 nor IPv6");

    /* The numbers after a free one that the kernel picks may be taken. */
    unsigned attempts = address_port(listen) == 0 ? PICK_ATTEMPTS : 1;
    int result;
    do
        result = open_members(driver, spec + strlen(driver->prefix), listen, count, ports, report);
    while (result == -EADDRINUSE && --attempts > 0);
    return result;
}

void port_close(struct port *port)
{
    if (!port)
        return;
    if (port->driver)
        port->driver->close(port);
    free(port);
}

const struct sockaddr_storage *port_address(const struct port *port)
{
    return &port->address;
}

bool port_has_own_host(const struct port *port)
{
    return port->driver->has_own_host;
}

unsigned port_reserve(struct port *port, const struct sockaddr_storage *destination, size_t size,
                      unsigned count, uint8_t **buffers)
{
    assert(size > 0 && size <= PORT_DATAGRAM_MAX);
    if (count == 0)
        return 0;
    struct sockaddr_storage plain;
    address_copy_plain(&plain, destination);
    port->reserved_size = size;
    unsigned given = port->driver->reserve(
        port, &plain, size, count < PORT_BURST_MAX ? count : PORT_BURST_MAX, buffers);
    if (given == 0) {
        port->blocked = true;
        port->counters.blocked++;
    }
    return given;
}

void port_commit(struct port *port, unsigned count, size_t last_length)
{
    if (count > 0) {
        assert(last_length > 0 && last_length <= port->reserved_size);
        port->counters.sent_datagrams += count;
        port->counters.sent_bytes += (count - 1) * port->reserved_size + last_length;
    }
    port->driver->commit(port, count, last_length);
}

void port_flush(struct port *port)
{
    port->driver->flush(port);
}

unsigned port_receive(struct port *port, struct port_datagram *datagrams, unsigned capacity)
{
    unsigned count = capacity ? port->driver->receive(port, datagrams, capacity) : 0;
    port->counters.received_datagrams += count;
    for (unsigned i = 0; i < count; i++)
        port->counters.received_bytes += datagrams[i].length;
    return count;
}

void port_vouch(struct port *port, const struct port_datagram *datagram)
{
    if (port->driver->vouch)
        port->driver->vouch(port, datagram);
}

void port_sleep_watch(struct port_sleep *sleep, int descriptor, short events)
{
    assert(sleep->count < PORT_DESCRIPTORS_MAX);
    sleep->descriptors[sleep->count++] = (struct pollfd){.fd = descriptor, .events = events};
}

void port_sleep_at_most(struct port_sleep *sleep, int64_t microseconds)
{
    if (sleep->microseconds < 0 || sleep->microseconds > microseconds)
        sleep->microseconds = microseconds;
}

int port_wait(struct port *port, int wake_fd, int64_t timeout_microseconds, pthread_mutex_t *lock)
{
    struct port_sleep sleep = {.microseconds = timeout_microseconds};
    port_sleep_watch(&sleep, wake_fd, POLLIN);
    port->driver->flush(port);
    port->driver->before_sleep(port, &sleep);
    port->blocked = false;

    struct timespec timeout = {sleep.microseconds / 1000000, sleep.microseconds % 1000000 * 1000};
    if (lock)
        pthread_mutex_unlock(lock);
    ppoll(sleep.descriptors, sleep.count, sleep.microseconds < 0 ? NULL : &timeout, NULL);
    if (lock)
        pthread_mutex_lock(lock);
    if (port->driver->after_sleep)
        port->driver->after_sleep(port, &sleep);
    return (sleep.descriptors[0].revents & POLLIN) != 0;
}

bool port_can_be_borrowed(const struct port *port)
{
    return port->driver->can_be_borrowed && port->driver->can_be_borrowed(port);
}

size_t port_datagram_limit(struct port *port, const struct sockaddr_storage *destination)
{
    struct sockaddr_storage plain;
    address_copy_plain(&plain, destination);
    return port->driver->datagram_limit(port, &plain);
}

struct socket_buffers port_socket_buffers(const struct port *port)
{
    return port->socket_buffers;
}

size_t port_receive_capacity(const struct port *port)
{
    return port->receive_capacity;
}

void port_read_counters(struct port *port, struct port_counters *counters)
{
    *counters = port->counters;
    if (port->driver->overflows)
        counters->drops[PORT_DROP_OVERFLOW] = port->driver->overflows(port);
}

const char *port_drop_name(enum port_drop reason)
{
    static const char *const names[PORT_DROP_REASONS] = {
        [PORT_DROP_NO_ROUTE] = "no_route",       [PORT_DROP_TOO_LONG] = "too_long",
        [PORT_DROP_SEND_FAILED] = "send_failed", [PORT_DROP_OVERFLOW] = "overflow",
        [PORT_DROP_MALFORMED] = "malformed",
    };
    return names[reason];
}

bool port_is_capable(unsigned capability)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capget, &header, sets);
    return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

uint64_t port_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}
