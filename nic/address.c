#include "nic/address.h"

#include <arpa/inet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct in6_addr host_from_bytes(int family, const void *bytes)
{
    struct in6_addr host = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    if (family == AF_INET)
        memcpy(&host.s6_addr[12], bytes, sizeof(struct in_addr));
    else
        memcpy(&host, bytes, sizeof host);
    return host;
}

int host_family(const struct in6_addr *host)
{
    return IN6_IS_ADDR_V4MAPPED(host) ? AF_INET : AF_INET6;
}

size_t host_size(const struct in6_addr *host)
{
    return host_family(host) == AF_INET ? sizeof(struct in_addr) : sizeof *host;
}

const void *host_bytes(const struct in6_addr *host)
{
    return host->s6_addr + sizeof *host - host_size(host);
}

bool host_is_wildcard(const struct in6_addr *host)
{
    return memcmp(host_bytes(host), &in6addr_any, host_size(host)) == 0;
}

bool host_is_unicast(const struct in6_addr *host)
{
    if (host_family(host) == AF_INET6)
        return !host_is_wildcard(host) && !IN6_IS_ADDR_LOOPBACK(host) &&
               !IN6_IS_ADDR_MULTICAST(host);
    uint32_t number = ntohl(host->s6_addr32[3]);
    uint32_t network = number >> IN_CLASSA_NSHIFT;
    return network != 0 && network != IN_LOOPBACKNET && !IN_MULTICAST(number) &&
           number != INADDR_BROADCAST;
}

bool host_equal(const struct in6_addr *first, const struct in6_addr *second)
{
    return IN6_ARE_ADDR_EQUAL(first, second);
}

/* Addresses are copied as bytes, never cast: the structures may not alias. */
static struct sockaddr_in6 as_ipv6(const struct sockaddr_storage *address)
{
    struct sockaddr_in6 ipv6;
    memcpy(&ipv6, address, sizeof ipv6);
    return ipv6;
}

void address_make(struct sockaddr_storage *address, const struct in6_addr *host, in_port_t port,
                  uint32_t scope)
{
    memset(address, 0, sizeof *address);
    if (host_family(host) == AF_INET) {
        struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_port = port};
        memcpy(&ipv4.sin_addr, host_bytes(host), sizeof ipv4.sin_addr);
        memcpy(address, &ipv4, sizeof ipv4);
    } else {
        struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6, .sin6_port = port, .sin6_addr = *host};
        ipv6.sin6_scope_id = IN6_IS_ADDR_LINKLOCAL(host) ? scope : 0;
        memcpy(address, &ipv6, sizeof ipv6);
    }
}

void address_copy_plain(struct sockaddr_storage *plain, const struct sockaddr_storage *address)
{
    struct in6_addr host = address_host(address);
    address_make(plain, &host, address_port(address), address_scope(address));
}

struct in6_addr address_host(const struct sockaddr_storage *address)
{
    size_t offset = address->ss_family == AF_INET ? offsetof(struct sockaddr_in, sin_addr)
                                                  : offsetof(struct sockaddr_in6, sin6_addr);
    return host_from_bytes(address->ss_family, (const char *)address + offset);
}

in_port_t address_port(const struct sockaddr_storage *address)
{
    in_port_t port; /* at the same place in both families */
    memcpy(&port, (const char *)address + offsetof(struct sockaddr_in, sin_port), sizeof port);
    return port;
}

uint32_t address_scope(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET6 ? as_ipv6(address).sin6_scope_id : 0;
}

void address_format(const struct sockaddr_storage *address, char text[ADDRESS_TEXT_MAX])
{
    struct in6_addr host = address_host(address);
    char name[INET6_ADDRSTRLEN];
    inet_ntop(host_family(&host), host_bytes(&host), name, sizeof name);
    snprintf(text, ADDRESS_TEXT_MAX, host_family(&host) == AF_INET ? "%s:%u" : "[%s]:%u", name,
             ntohs(address_port(address)));
}

bool address_equal(const struct sockaddr_storage *first, const struct sockaddr_storage *second)
{
    return memcmp(first, second, sizeof(struct sockaddr_in6)) == 0;
}

unsigned address_set(const struct sockaddr_storage *address)
{
    uint32_t words[sizeof(struct sockaddr_in6) / sizeof(uint32_t)];
    memcpy(words, address, sizeof words);
    uint64_t hash = 0;
    for (size_t i = 0; i < sizeof words / sizeof words[0]; i++)
        hash = (hash + words[i]) * 0x9e3779b97f4a7c15;
    return (hash >> 32) * ADDRESS_SETS >> 32;
}

bool address_serves(const struct sockaddr_storage *listen, int family)
{
    struct in6_addr host = address_host(listen);
    return listen->ss_family == family || IN6_IS_ADDR_UNSPECIFIED(&host);
}

size_t address_overhead(const struct sockaddr_storage *address)
{
    return sizeof(struct udphdr) +
           (address->ss_family == AF_INET ? sizeof(struct iphdr) : sizeof(struct ip6_hdr));
}

/* ADDRESS_WAYS if the peer is not in the set. */
static size_t find_way(const struct address_record *set, const struct sockaddr_storage *peer)
{
    size_t way = 0;
    while (way < ADDRESS_WAYS && memcmp(&set[way].peer, peer, sizeof set[way].peer) != 0)
        way++;
    return way;
}

void address_remember(struct address_memory *memory, const struct sockaddr_storage *peer,
                      const struct in6_addr *local)
{
    struct address_record *set = memory->sets[address_set(peer)];
    size_t newer = MIN(find_way(set, peer), ADDRESS_WAYS - 1);
    memmove(set + 1, set, newer * sizeof *set);
    set[0] = (struct address_record){as_ipv6(peer), *local};
}

const struct in6_addr *address_recall(const struct address_memory *memory,
                                      const struct sockaddr_storage *peer)
{
    const struct address_record *set = memory->sets[address_set(peer)];
    size_t way = find_way(set, peer);
    return way < ADDRESS_WAYS ? &set[way].local : NULL;
}

void address_forget(struct address_memory *memory, const struct sockaddr_storage *peer)
{
    struct address_record *set = memory->sets[address_set(peer)];
    size_t way = find_way(set, peer);
    if (way < ADDRESS_WAYS)
        set[way].peer.sin6_family = AF_UNSPEC;
}
