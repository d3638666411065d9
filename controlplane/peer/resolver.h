/* Looks a host up as the system is set to, without blocking the loop. Control thread only. */
#pragma once

#include <event2/event.h>
#include <sys/socket.h>

enum {
    LOOKUP_ADDRESSES_MAX = 16,
};

struct lookup_result {
    int error; /* of getaddrinfo(); if 0 there is at least one address */
    unsigned count;
    struct sockaddr_storage addresses[LOOKUP_ADDRESSES_MAX];
};

struct lookup;

typedef void lookup_done_fn(void *context, const struct lookup_result *result);

/*
 * Finds the addresses in `family` (or AF_UNSPEC) of HOST:PORT or [IPv6]:PORT. `done` runs once,
 * later, and the lookup is then gone.
 */
struct lookup *lookup_start(struct event_base *base, const char *address, int family,
                            lookup_done_fn *done, void *context);

/* `done` will not run. Never waits for the name server. Takes NULL. */
void lookup_cancel(struct lookup *lookup);
