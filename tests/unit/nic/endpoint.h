/*
 * For tests of ports: an endpoint is a child process with one open port, driven from the test.
 * These calls fail the test on error.
 */
#pragma once

#include "nic/address.h"
#include "nic/port.h"

#include <setjmp.h>
#include <stdarg.h>
#include <sys/types.h>

#include <cmocka.h>

struct endpoint_options {
    const char *spec;
    const char *host;
    uint16_t port;
    int network;       /* from network_create, or 0 for the test's own */
    bool unprivileged; /* runs as nobody, if the test is root */
    bool refuse_gso;
    bool reopen;     /* closes the port and opens it again */
    unsigned echoes; /* further ports of its group, each on a thread that sends datagrams back */
};

struct endpoint_status {
    struct port_counters counters;
    uint64_t intact, damaged; /* datagrams, by the pattern that endpoint_send writes */
    uint64_t unsent;
    uint64_t wakeups;
    struct sockaddr_storage last_source;
    size_t datagram_limit; /* toward `last_source` */
    size_t receive_capacity;
};

struct endpoint {
    pid_t process;
    int channel;
    struct sockaddr_storage address;
    char error[400];
};

/* Returns what port_open did. The process has ended if that failed. */
int endpoint_try_start(struct endpoint *endpoint, struct endpoint_options options);
struct endpoint endpoint_start(struct endpoint_options options);
/* Closes the port, and checks that the process ends well. */
void endpoint_stop(struct endpoint *endpoint);
void endpoint_kill(struct endpoint *endpoint);
void endpoint_pause(const struct endpoint *endpoint);
void endpoint_resume(const struct endpoint *endpoint);
/* A cmocka teardown: kills the endpoints that are left. */
int endpoint_kill_all(void **state);

/* Starts sending, and returns. The last datagram of every third burst is shorter than `size`. */
void endpoint_send(const struct endpoint *endpoint, struct sockaddr_storage destination,
                   uint64_t count, size_t size);
struct endpoint_status endpoint_status(const struct endpoint *endpoint);
/* Waits until the counter at `offset` in the status has reached `least`. */
struct endpoint_status endpoint_await(const struct endpoint *endpoint, size_t offset,
                                      uint64_t least);
#define STATUS(field) offsetof(struct endpoint_status, field)
/* Waits for that many intact datagrams, without the questions that would wake the endpoint. */
void endpoint_await_unprompted(const struct endpoint *endpoint, uint64_t intact);

/* Checks that it sleeps through a fifth of a second, but for stray wake-ups. */
void endpoint_assert_idle(const struct endpoint *endpoint);

/* Sends until a datagram arrives. */
void endpoint_get_through(const struct endpoint *from, const struct endpoint *to,
                          struct sockaddr_storage destination);
/* Checks that 100 datagrams arrive intact, and as many sent back to their source. */
void endpoint_exchange(const struct endpoint *from, const struct endpoint *to,
                       struct sockaddr_storage destination, size_t size);

struct sockaddr_storage endpoint_address(const char *host, uint16_t port);
/* The endpoint's port at another of its addresses. */
struct sockaddr_storage endpoint_at(const struct endpoint *endpoint, const char *host);
void endpoint_fill(uint8_t *datagram, size_t length, uint8_t seed);
void assert_address(struct sockaddr_storage actual, struct sockaddr_storage expected);
void assert_mentions(const char *text, const char *part);

/* The child's side. */
struct endpoint_order {
    enum {
        ENDPOINT_SEND,
        ENDPOINT_REPORT,
        ENDPOINT_STOP
    } kind;
    struct sockaddr_storage destination;
    uint64_t count; /* to send, or to have received before reporting */
    size_t size;
};

struct endpoint_greeting {
    int result;
    struct endpoint endpoint;
};

/* Returns an exit status. */
int endpoint_serve(int channel, const struct endpoint_options *options);
