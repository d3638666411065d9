#include "nic/pci_spec.h"

#include <arpa/inet.h>
#include <errno.h>
#include <glib.h>
#include <stdio.h>
#include <string.h>

enum {
    HOST_BITS = 128,
    IPV4_BITS = 32,
    /* Smaller IPv4 networks have no address for the network and none for broadcasts. */
    IPV4_RESERVING_PREFIX_MAX = HOST_BITS - 2,
};

#define EXAMPLE "pci:0000:3b:00.0,ip=192.0.2.10/24,gateway=192.0.2.1"

static bool is_on_link(const struct pci_spec *spec, const struct in6_addr *host)
{
    unsigned whole = spec->prefix / 8, rest = spec->prefix % 8;
    return memcmp(host, &spec->host, whole) == 0 &&
           (rest == 0 || (host->s6_addr[whole] ^ spec->host.s6_addr[whole]) >> (8 - rest) == 0);
}

static bool is_reserved_on_link(const struct pci_spec *spec, const struct in6_addr *host)
{
    if (host_family(host) != AF_INET || spec->prefix > IPV4_RESERVING_PREFIX_MAX ||
        !is_on_link(spec, host))
        return false;
    uint32_t mask = UINT32_MAX >> (spec->prefix - (HOST_BITS - IPV4_BITS));
    uint32_t number = ntohl(host->s6_addr32[3]) & mask;
    return number == 0 || number == mask;
}

static bool is_a_machine(const struct pci_spec *spec, const struct in6_addr *host)
{
    return host_is_unicast(host) && !is_reserved_on_link(spec, host);
}

static bool parse_host(const char *text, struct in6_addr *host)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, text, &ipv4) != 1)
        return inet_pton(AF_INET6, text, host) == 1 && host_family(host) == AF_INET6;
    *host = host_from_bytes(AF_INET, &ipv4);
    return true;
}

static int parse_device(const char *text, struct pci_spec *spec, struct port_error error)
{
    if (!g_regex_match_simple("^([[:xdigit:]]{4,5}:)?[[:xdigit:]]{2}:[01][[:xdigit:]]\\.[0-7]\\z",
                              text, G_REGEX_RAW, 0))
        return port_fail(error, EINVAL,
                         "'%s' is not a PCI address such as 0000:3b:00.0: 'lspci -D' lists them",
                         text);
    g_autofree char *lower = g_ascii_strdown(text, -1);
    snprintf(spec->device, sizeof spec->device, "%s%s",
             strlen(text) == strlen("3b:00.0") ? "0000:" : "", lower);
    return 0;
}

static int parse_ip(const char *text, struct pci_spec *spec, struct port_error error)
{
    g_auto(GStrv) parts = g_strsplit(text, "/", 2);
    guint64 length;
    if (g_strv_length(parts) != 2 || !parse_host(parts[0], &spec->host) ||
        !g_ascii_string_to_unsigned(parts[1], 10, 1, 8 * host_size(&spec->host), &length, NULL))
        return port_fail(error, EINVAL,
                         "ip=%s is not an address with a prefix length, such as 192.0.2.10/24 or "
                         "2001:db8::10/64",
                         text);
    spec->prefix = HOST_BITS - 8 * host_size(&spec->host) + length;
    if (!is_a_machine(spec, &spec->host) || IN6_IS_ADDR_LINKLOCAL(&spec->host))
        return port_fail(error, EINVAL,
                         "ip=%s is not an address that peers can send to: give the NIC a free "
                         "unicast address of its network",
                         text);
    return 0;
}

static int parse_gateway(const char *text, struct pci_spec *spec, struct port_error error)
{
    const struct in6_addr *gateway = &spec->gateway;
    if (!parse_host(text, &spec->gateway) || host_family(gateway) != host_family(&spec->host) ||
        !is_a_machine(spec, gateway) || host_equal(gateway, &spec->host) ||
        !(is_on_link(spec, gateway) || IN6_IS_ADDR_LINKLOCAL(gateway)))
        return port_fail(error, EINVAL,
                         "gateway=%s is not another machine in the network of ip=: give the "
                         "router's address there",
                         text);
    spec->has_gateway = true;
    return 0;
}

static bool take_value(const char *part, const char *name, const char **value)
{
    if (*value || !g_str_has_prefix(part, name))
        return false;
    *value = part + strlen(name);
    return true;
}

int pci_spec_parse(const char *text, struct pci_spec *spec, struct port_error error)
{
    *spec = (struct pci_spec){0};
    g_auto(GStrv) parts = g_strsplit(text, ",", 0);
    int result = parse_device(parts[0] ? parts[0] : "", spec, error);
    if (result < 0)
        return result;
    const char *ip = NULL, *gateway = NULL;
    for (size_t i = 1; parts[i]; i++)
        if (!take_value(parts[i], "ip=", &ip) && !take_value(parts[i], "gateway=", &gateway))
            return port_fail(error, EINVAL,
                             "the pci port takes ip= and gateway= once each, and not '%s': write "
                             "it as in " EXAMPLE,
                             parts[i]);
    if (!ip)
        return port_fail(error, EINVAL, "the pci port needs an address of its own, as in " EXAMPLE);
    result = parse_ip(ip, spec, error);
    return result == 0 && gateway ? parse_gateway(gateway, spec, error) : result;
}

const struct in6_addr *pci_spec_next_hop(const struct pci_spec *spec,
                                         const struct in6_addr *destination)
{
    if (host_family(destination) != host_family(&spec->host) || !is_a_machine(spec, destination))
        return NULL;
    if (is_on_link(spec, destination) || IN6_IS_ADDR_LINKLOCAL(destination))
        return destination;
    return spec->has_gateway ? &spec->gateway : NULL;
}
