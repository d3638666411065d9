/* The burst interface: picks a driver, and keeps the accounts that all drivers share. */
#include "nic/port.h"

#include "nic/address.h"
#include "nic/driver.h"

#include <assert.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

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
    static const struct port_driver *const drivers[] = {&udp_driver, &xdp_driver, &memif_driver};

    for (size_t i = 0; i < sizeof drivers / sizeof drivers[0]; i++) {
        size_t length = strlen(drivers[i]->prefix);
        if (strncmp(spec, drivers[i]->prefix, length) == 0 &&
            (spec[length] != '\0') == drivers[i]->takes_argument)
            return drivers[i];
    }
    port_fail(error, EINVAL, "'%s' is not a port: use udp, xdp:IFACE or memif:PATH", spec);
    return NULL;
}

int port_open(const char *spec, const struct sockaddr_storage *listen, struct port **port,
              char *error, size_t error_size)
{
    struct port_error report = {error, error_size};
    *port = NULL;
    const struct port_driver *driver = port_find_driver(spec, report);
    if (!driver)
        return -EINVAL;
    if (listen->ss_family != AF_INET && listen->ss_family != AF_INET6)
        return port_fail(report, EAFNOSUPPORT, "the listen address is neither IPv4 nor IPv6");

    struct port *opened = calloc(1, driver->size);
    if (!opened)
        return port_fail(report, ENOMEM, "no memory for the port");
    opened->driver = driver;
    address_copy_plain(&opened->address, listen);
    int result = driver->open(opened, spec + strlen(driver->prefix), report);
    if (result < 0) {
        port_close(opened);
        return result;
    }
    *port = opened;
    return 0;
}

void port_close(struct port *port)
{
    if (!port)
        return;
    port->driver->close(port);
    free(port);
}

const struct sockaddr_storage *port_address(const struct port *port)
{
    return &port->address;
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

int port_wait(struct port *port, int wake_fd, int64_t timeout_microseconds)
{
    struct port_sleep sleep = {.microseconds = timeout_microseconds};
    port_sleep_watch(&sleep, wake_fd, POLLIN);
    port->driver->flush(port);
    port->driver->before_sleep(port, &sleep);
    port->blocked = false;

    struct timespec timeout = {sleep.microseconds / 1000000, sleep.microseconds % 1000000 * 1000};
    ppoll(sleep.descriptors, sleep.count, sleep.microseconds < 0 ? NULL : &timeout, NULL);
    if (port->driver->after_sleep)
        port->driver->after_sleep(port, &sleep);
    return (sleep.descriptors[0].revents & POLLIN) != 0;
}

size_t port_datagram_limit(struct port *port, const struct sockaddr_storage *destination)
{
    struct sockaddr_storage plain;
    address_copy_plain(&plain, destination);
    return port->driver->datagram_limit(port, &plain);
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

uint64_t port_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}
