/* This machine's network interfaces. No call waits for the network. */
#pragma once

#include <net/if.h>
#include <stdbool.h>
#include <sys/socket.h>

struct interface {
    char name[IF_NAMESIZE];
    unsigned mtu;
    bool is_up;
    bool has_carrier;
};

bool interface_describe(const char *name, struct interface *interface);

/* The one by which the kernel sends from `source`, which may be a wildcard, to `destination`. */
bool interface_toward(const struct sockaddr_storage *source,
                      const struct sockaddr_storage *destination, struct interface *interface);
