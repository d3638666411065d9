#include "controlplane/peer/endpoint.h"

#include <glib.h>
#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

static const struct sockaddr_in *ipv4(const struct sockaddr_storage *address)
{
    return (const struct sockaddr_in *)address;
}

static const struct sockaddr_in6 *ipv6(const struct sockaddr_storage *address)
{
    return (const struct sockaddr_in6 *)address;
}

socklen_t endpoint_size(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

uint16_t endpoint_port(const struct sockaddr_storage *address)
{
    return ntohs(address->ss_family == AF_INET ? ipv4(address)->sin_port
                                               : ipv6(address)->sin6_port);
}

void endpoint_set_port(struct sockaddr_storage *address, uint16_t port)
{
    if (address->ss_family == AF_INET)
        ((struct sockaddr_in *)address)->sin_port = htons(port);
    else
        ((struct sockaddr_in6 *)address)->sin6_port = htons(port);
}

void endpoint_unmap(struct sockaddr_storage *address)
{
    if (address->ss_family != AF_INET6 || !IN6_IS_ADDR_V4MAPPED(&ipv6(address)->sin6_addr))
        return;
    struct sockaddr_in plain = {
        .sin_family = AF_INET,
        .sin_port = ipv6(address)->sin6_port,
        .sin_addr.s_addr = ipv6(address)->sin6_addr.s6_addr32[3],
    };
    memset(address, 0, sizeof(*address));
    memcpy(address, &plain, sizeof(plain));
}

int endpoint_reach(const struct sockaddr_storage *local)
{
    if (local->ss_family == AF_INET6 && IN6_IS_ADDR_UNSPECIFIED(&ipv6(local)->sin6_addr))
        return AF_UNSPEC;
    return local->ss_family;
}

uint64_t endpoint_origin(const struct sockaddr_storage *address)
{
    uint64_t prefix;

    if (address->ss_family == AF_INET)
        return ipv4(address)->sin_addr.s_addr;
    memcpy(&prefix, &ipv6(address)->sin6_addr, sizeof(prefix));
    return prefix;
}

char *endpoint_host(const struct sockaddr_storage *address)
{
    char host[NI_MAXHOST] = "?";

    getnameinfo((const struct sockaddr *)address, endpoint_size(address), host, sizeof(host), NULL,
                0, NI_NUMERICHOST);
    return g_strdup(host);
}

char *endpoint_text(const struct sockaddr_storage *address)
{
    g_autofree char *host = endpoint_host(address);

    return g_strdup_printf(address->ss_family == AF_INET ? "%s:%u" : "[%s]:%u", host,
                           endpoint_port(address));
}
