/*
 * Socket addresses of either family. A *plain* address is never IPv6-mapped and is zero wherever it
 * is not filled. A *host* is an IP address alone, with IPv4 in its IPv6-mapped form.
 */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    ADDRESS_TEXT_MAX = INET6_ADDRSTRLEN + sizeof "[]:65535",
    ADDRESS_SETS = 64,
    ADDRESS_WAYS = 4,
};

struct in6_addr host_from_bytes(int family, const void *bytes);
int host_family(const struct in6_addr *host);
/* The 4 or 16 bytes that go on the wire. */
const void *host_bytes(const struct in6_addr *host);
size_t host_size(const struct in6_addr *host);
bool host_is_wildcard(const struct in6_addr *host);
/* Whether another machine on a network could have it. */
bool host_is_unicast(const struct in6_addr *host);
bool host_equal(const struct in6_addr *first, const struct in6_addr *second);

/* `port` is in network order. `scope` is kept only for a link-local host. */
void address_make(struct sockaddr_storage *address, const struct in6_addr *host, in_port_t port,
                  uint32_t scope);
void address_copy_plain(struct sockaddr_storage *plain, const struct sockaddr_storage *address);
struct in6_addr address_host(const struct sockaddr_storage *address);
in_port_t address_port(const struct sockaddr_storage *address);
uint32_t address_scope(const struct sockaddr_storage *address);
void address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_MAX]);

/* These take plain addresses. */
bool address_equal(const struct sockaddr_storage *first, const struct sockaddr_storage *second);
/* A hash below ADDRESS_SETS, for tables that keep ADDRESS_WAYS peers under each. */
unsigned address_set(const struct sockaddr_storage *address);
/* Whether a socket bound to `listen` can exchange datagrams with that family. */
bool address_serves(const struct sockaddr_storage *listen, int family);
/* The IP and UDP headers of a datagram to `address`. */
size_t address_overhead(const struct sockaddr_storage *address);

/* Which of this machine's addresses each peer last sent to. New peers displace old ones. */
struct address_memory {
    struct address_record {
        struct sockaddr_in6 peer;
        struct in6_addr local;
    } sets[ADDRESS_SETS][ADDRESS_WAYS];
};

void address_remember(struct address_memory *memory, const struct sockaddr_storage *peer,
                      const struct in6_addr *local);
/* NULL if the peer is not known. */
const struct in6_addr *address_recall(const struct address_memory *memory,
                                      const struct sockaddr_storage *peer);
void address_forget(struct address_memory *memory, const struct sockaddr_storage *peer);
