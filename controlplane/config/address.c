#include "controlplane/config/address.h"

#include "controlplane/base/error.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>
#include <unistd.h>

enum {
    HOST_MAX = 253
};

static bool is_ipv6(const char *host)
{
    const char *zone = strchrnul(host, '%');
    g_autofree char *digits = g_strndup(host, zone - host);
    struct in6_addr address;

    if (*zone && !g_regex_match_simple("^%[A-Za-z0-9_.-]{1,15}\\z", zone, G_REGEX_RAW, 0))
        return false;
    return inet_pton(AF_INET6, digits, &address) == 1;
}

static bool is_name_or_ipv4(const char *host)
{
    struct in_addr address;

    /* A resolver would take "7440" or "10.1" for an address that nobody meant. */
    if (host[strspn(host, "0123456789.")] == '\0')
        return inet_pton(AF_INET, host, &address) == 1;
    return g_regex_match_simple("^(?:\\w[\\w-]*+(?:\\.|\\z))++\\z", host, G_REGEX_RAW, 0) &&
           g_str_is_ascii(host);
}

/* Gives the host, and points `*port` at what follows it. NULL if the host is malformed. */
static char *split_host(const char *text, const char **port)
{
    bool bracketed = text[0] == '[';
    const char *end = strchrnul(text, bracketed ? ']' : is_ipv6(text) ? '\0' : ':');
    g_autofree char *host = g_strndup(text + bracketed, end - text - bracketed);

    *port = bracketed && *end ? end + 1 : end;
    if (bracketed ? *end && is_ipv6(host) : !*host || is_ipv6(host) || is_name_or_ipv4(host))
        return g_steal_pointer(&host);
    return NULL;
}

static char *split(const char *text, bool needs_host, unsigned *port, GError **error)
{
    const char *rest;
    g_autofree char *host = split_host(text, &rest);
    guint64 number = CONFIG_DEFAULT_PORT;

    if (!host || (needs_host && !*host) || (*rest && *rest != ':') || strchr(text, '/')) {
        error_set(error, "\"%.300s\" is not an address; write HOST, HOST:PORT or [IPv6]:PORT",
                  text);
        return NULL;
    }
    if (strlen(host) > HOST_MAX) {
        error_set(error, "a host's name may have at most %d bytes", HOST_MAX);
        return NULL;
    }
    if (*rest && !g_ascii_string_to_unsigned(rest + 1, 10, 1, G_MAXUINT16, &number, NULL)) {
        error_set(error, "the port in \"%.300s\" must be a number from 1 to 65535", text);
        return NULL;
    }
    *port = (unsigned)number;
    return g_steal_pointer(&host);
}

char *config_peer_address(const char *text, GError **error)
{
    unsigned port;
    g_autofree char *host = split(text, true, &port, error);

    if (!host)
        return NULL;
    return g_strdup_printf(strchr(host, ':') ? "[%s]:%u" : "%s:%u", host, port);
}

static const char *all_addresses(void)
{
    int probe = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (probe < 0)
        return "0.0.0.0";
    close(probe);
    return "::";
}

bool config_listen_address(const char *text, struct sockaddr_storage *address, GError **error)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    struct addrinfo *found;
    unsigned port;
    g_autofree char *host = split(text ? text : "", false, &port, error);

    if (!host)
        return false;

    g_autofree char *service = g_strdup_printf("%u", port);
    int result = getaddrinfo(*host ? host : all_addresses(), service, &hints, &found);
    if (result != 0)
        return error_set(error, "cannot look up %s: %s; give an address of this machine", host,
                         gai_strerror(result));
    memset(address, 0, sizeof *address);
    memcpy(address, found->ai_addr, found->ai_addrlen);
    freeaddrinfo(found);
    return true;
}
