#include "controlplane/peer/reason.h"

#include "controlplane/peer/endpoint.h"

#include <errno.h>
#include <netdb.h>

#define NO_UDP "TCP connects but UDP does not; let UDP "
#define AND_BACK ", and its replies, through every firewall"
#define AND_A_ROUTE "; ip= and gateway= of --nic must give a route there"
#define COMPARE_KEYS "compare `spate id` there with `spate peer list` here"
#define GIVE_OUR_KEY \
    "give it what `spate id` prints here, with `spate peer add` or `peer set --key`"

/* A caller's port differs each time, and would make one reason look like many. */
static char *place_of(const struct handshake_facts *facts)
{
    return facts->dialled ? endpoint_text(&facts->address) : endpoint_host(&facts->address);
}

static char *unreachable(const char *place, int error)
{
    if (error == ECONNREFUSED)
        return g_strdup_printf("connection refused by %s; start spated there, or check the address",
                               place);
    return g_strdup_printf("cannot connect to %s: %s; check the address, routes and firewalls",
                           place, g_strerror(error));
}

static char *other_version(const char *place, unsigned version)
{
    bool newer = version > PROTOCOL_VERSION;

    return g_strdup_printf("the site at %s runs %s version of Spate (protocol %u, not %u); "
                           "upgrade %s site",
                           place, newer ? "a newer" : "an older", version, PROTOCOL_VERSION,
                           newer ? "this" : "that");
}

char *reason_for_handshake(const struct handshake_facts *facts, enum handshake_end end)
{
    g_autofree char *place = place_of(facts);

    switch (end) {
    case HANDSHAKE_UNREACHABLE:
        return unreachable(place, facts->connect_error);
    case HANDSHAKE_CLOSED:
        return g_strdup_printf("%s closed the connection; see the log of spated there", place);
    case HANDSHAKE_TIMED_OUT:
        return g_strdup_printf("%s did not finish the handshake in time; check that spated "
                               "listens there and is not stopped",
                               place);
    case HANDSHAKE_FOREIGN:
        return g_strdup_printf("%s does not speak Spate's protocol; check the address and port",
                               place);
    case HANDSHAKE_THEIR_KEY_REFUSED:
        return g_strdup_printf("wrong key: the site at %s does not have the key that was added "
                               "here; check the address, and " COMPARE_KEYS,
                               place);
    case HANDSHAKE_OUR_KEY_REFUSED:
        return g_strdup_printf(
            "unknown key: the site at %s does not know this site's key; " GIVE_OUR_KEY, place);
    case HANDSHAKE_OTHER_VERSION:
        return other_version(place, facts->theirs.version);
    }
    g_assert_not_reached();
}

char *reason_for_stranger(const struct handshake_facts *facts, enum handshake_end end)
{
    g_autofree char *place = place_of(facts);

    if (end == HANDSHAKE_THEIR_KEY_REFUSED)
        return g_strdup_printf(
            "a site at %s dialled with an unknown key; if it is a peer, " COMPARE_KEYS, place);
    if (end == HANDSHAKE_OUR_KEY_REFUSED)
        return g_strdup_printf("a site at %s dialled, but holds the wrong key for this site; if it "
                               "is a peer, " GIVE_OUR_KEY,
                               place);
    return g_strdup_printf("refused a caller at %s that %s", place,
                           end == HANDSHAKE_TIMED_OUT ? "did not finish the handshake in time"
                                                      : "does not speak Spate's protocol");
}

char *reason_for_lookup(const char *address, int error)
{
    if (error == EAI_ADDRFAMILY)
        return g_strdup_printf("%s and this site's --listen address are not of the same IP "
                               "version; change one of them",
                               address);
    if (error == EAI_NONAME || error == EAI_NODATA)
        return g_strdup_printf("name not found: %s; check the peer's address", address);
    return g_strdup_printf("cannot look up the name in %s: %s; check the peer's address and this "
                           "machine's name servers",
                           address, gai_strerror(error));
}

/* Such as "7440,7442". If the last was confirmed just now, they are all named. */
static char *silent_ports(const struct link_statistics *link, unsigned count, unsigned first_port)
{
    GString *ports = g_string_new(NULL);
    bool any_is_silent = false;

    for (unsigned i = 0; i < count; i++)
        any_is_silent |= !link->connections[i].is_confirmed;
    for (unsigned i = 0; i < count; i++)
        if (!link->connections[i].is_confirmed || !any_is_silent)
            g_string_append_printf(ports, "%s%u", ports->len > 0 ? "," : "", first_port + i);
    return g_string_free(ports, FALSE);
}

char *reason_for_no_udp(const struct handshake *handshake, const struct link_statistics *link)
{
    const struct handshake_facts *facts = handshake_facts(handshake);
    struct link_verdict verdict = verdict_for_no_udp(handshake);
    g_autofree char *host = endpoint_host(&verdict.address);
    bool is_ipv6 = verdict.address.ss_family == AF_INET6;
    g_autofree char *ports = silent_ports(link, verdict.udp_ports, endpoint_port(&verdict.address));
    const char *route = IN6_IS_ADDR_UNSPECIFIED(&facts->ours.offer.host) ? "" : AND_A_ROUTE;

    if (facts->dialled)
        return g_strdup_printf(NO_UDP "from here to %s%s%s:%s" AND_BACK "%s", is_ipv6 ? "[" : "",
                               host, is_ipv6 ? "]" : "", ports, route);
    return g_strdup_printf(NO_UDP "from %s to port %s here" AND_BACK "%s", host, ports, route);
}

struct link_verdict verdict_for_handshake(const struct handshake_facts *facts,
                                          enum handshake_end end)
{
    static const enum link_fault FAULTS[] = {
        [HANDSHAKE_UNREACHABLE] = LINK_NO_ROUTE,
        [HANDSHAKE_CLOSED] = LINK_NO_HANDSHAKE,
        [HANDSHAKE_TIMED_OUT] = LINK_NO_HANDSHAKE,
        [HANDSHAKE_FOREIGN] = LINK_NO_HANDSHAKE,
        [HANDSHAKE_THEIR_KEY_REFUSED] = LINK_THEIR_KEY_REFUSED,
        [HANDSHAKE_OUR_KEY_REFUSED] = LINK_OUR_KEY_REFUSED,
        [HANDSHAKE_OTHER_VERSION] = LINK_OTHER_VERSION,
    };
    struct link_verdict verdict = {.fault = FAULTS[end], .address = facts->address};

    if (facts->connect_error == ECONNREFUSED)
        verdict.fault = LINK_TCP_REFUSED;
    else if (facts->connect_error == ETIMEDOUT)
        verdict.fault = LINK_TCP_DROPPED;
    return verdict;
}

struct link_verdict verdict_for_no_udp(const struct handshake *handshake)
{
    const struct handshake_facts *facts = handshake_facts(handshake);
    struct link_verdict verdict = {LINK_UDP_BLOCKED, handshake_data_address(handshake),
                                   link_connections(&facts->ours.offer, &facts->theirs.offer),
                                   !facts->dialled};

    /* A caller may be behind NAT, so nothing is known of its ports. */
    if (verdict.is_inbound)
        endpoint_set_port(&verdict.address, facts->ours.offer.udp_port);
    return verdict;
}
