#include "nic/neighbours.h"

/* The host's entry, or else the one that it would displace. */
static struct neighbour *place_of(struct neighbours *neighbours, const struct in6_addr *host)
{
    struct sockaddr_storage address;
    address_make(&address, host, 0, 0);
    struct neighbour *set = neighbours->sets[address_set(&address)];
    struct neighbour *oldest = set;
    for (struct neighbour *entry = set; entry < set + ADDRESS_WAYS; entry++) {
        if (host_equal(&entry->host, host))
            return entry;
        if (entry->used_at < oldest->used_at)
            oldest = entry;
    }
    return oldest;
}

static bool take_turn_to_ask(struct neighbour *entry, uint64_t now)
{
    if (entry->asking && now < entry->last_asked_at + NEIGHBOUR_ASK_INTERVAL)
        return false;
    if (!entry->asking)
        entry->first_asked_at = now;
    entry->asking = true;
    entry->last_asked_at = now;
    return true;
}

struct neighbour_verdict neighbours_find(struct neighbours *neighbours, const struct in6_addr *host,
                                         uint64_t now)
{
    struct neighbour *entry = place_of(neighbours, host);
    if (!host_equal(&entry->host, host))
        *entry = (struct neighbour){.host = *host};
    entry->used_at = now;
    struct neighbour_verdict verdict = {NEIGHBOUR_KNOWN, entry->hardware, false};
    if (entry->known && now < entry->heard_at + NEIGHBOUR_FRESH)
        return verdict;

    verdict.ask = take_turn_to_ask(entry, now);
    if (now >= entry->first_asked_at + NEIGHBOUR_EXPIRY)
        entry->known = false;
    if (!entry->known)
        verdict.state =
            now < entry->first_asked_at + NEIGHBOUR_PATIENCE ? NEIGHBOUR_AWAITED : NEIGHBOUR_ABSENT;
    return verdict;
}

void neighbours_learn(struct neighbours *neighbours, const struct in6_addr *host,
                      const struct ether_addr *hardware, uint64_t now)
{
    struct neighbour *entry = place_of(neighbours, host);
    if (!host_equal(&entry->host, host))
        return;
    entry->hardware = *hardware;
    entry->heard_at = now;
    entry->known = true;
    entry->asking = false;
}
