#include "controlplane/peer/endpoint.h"

#include "nic/address.h"

#include <arpa/inet.h>
#include <glib.h>
#include <string.h>

socklen_t endpoint_size(const struct sockaddr_storage *address)
{
    return address->ss_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
}

uint16_t endpoint_port(const struct sockaddr_storage *address)
{
    return ntohs(address_port(address));
}

void endpoint_set_port(struct sockaddr_storage *address, uint16_t port)
{
    struct in6_addr host = address_host(address);

    address_make(address, &host, htons(port), address_scope(address));
}

void endpoint_unmap(struct sockaddr_storage *address)
{
    const struct sockaddr_storage mapped = *address;

    address_copy_plain(address, &mapped);
}

int endpoint_reach(const struct sockaddr_storage *local)
{
    return address_serves(local, AF_INET) && address_serves(local, AF_INET6) ? AF_UNSPEC
                                                                             : local->ss_family;
}

uint64_t endpoint_origin(const struct sockaddr_storage *address)
{
    struct in6_addr host = address_host(address);
    uint64_t origin = 0;

    memcpy(&origin, host_bytes(&host), MIN(host_size(&host), sizeof(origin)));
    return origin;
}

char *endpoint_host(const struct sockaddr_storage *address)
{
    struct in6_addr host = address_host(address);
    char text[INET6_ADDRSTRLEN];

    return g_strdup(inet_ntop(host_family(&host), host_bytes(&host), text, sizeof(text)));
}

char *endpoint_text(const struct sockaddr_storage *address)
{
    char text[ADDRESS_TEXT_MAX];

    address_format(address, text);
    return g_strdup(text);
}
