#include "controlplane/doctor/peer_checks.h"

#include "controlplane/base/checkup/machine.h"
#include "controlplane/base/units.h"
#include "controlplane/doctor/interface.h"
#include "controlplane/peer/endpoint.h"
#include "dataplane/link/wire.h"
#include "nic/address.h"

#include <math.h>
#include <net/ethernet.h>

/* In the table that Debian's /etc/nftables.conf has. */
#define FIREWALL_FIX "nft insert rule inet filter input "
#define HANDSHAKE_PASSES "it connected, and each site trusts the other's key"

enum {
    SIZE_PRECISION = 16, /* of the search for a path's packet size */
    /* Under a limit, no size is tried that would take more than this share of a second. */
    PROBES_A_SECOND = 20,
};

static const double CLOCK_TOLERANCE_SECONDS = 1;

/* One peer's part of a report. */
struct visit {
    const struct chart *chart;
    const struct sounding *sounding;
    const struct peer_config *peer;
};

static struct topic topic_of(const struct visit *visit, const char *check)
{
    return (struct topic){visit->chart->list, check, visit->peer->name};
}

static json_t *add_fault(const struct visit *visit, const char *check)
{
    return checklist_add(topic_of(visit, check), GRADE_FAILURE, "%s", visit->sounding->link.reason);
}

static void advise_on_name(const struct visit *visit)
{
    const char *address = visit->peer->address ? visit->peer->address : "";
    g_autofree char *host = g_strndup(address, strcspn(address, ":"));
    g_autofree char *word = shell_word(host);
    json_t *finding = add_fault(visit, "name");

    if (address[0] != '[')
        checklist_fix(finding, NULL, "getent ahosts %s", word);
    checklist_fix(finding, NULL, "%s peer set %s --address ADDRESS", visit->chart->spate,
                  visit->peer->name);
}

static void advise_on_udp(const struct visit *visit)
{
    const struct link_verdict *verdict = &visit->sounding->link.verdict;
    unsigned first = endpoint_port(&verdict->address);
    g_autofree char *ports = verdict->udp_ports > 1
                                 ? g_strdup_printf("%u-%u", first, first + verdict->udp_ports - 1)
                                 : g_strdup_printf("%u", first);

    checklist_add(topic_of(visit, "tcp"), GRADE_OK, HANDSHAKE_PASSES);
    checklist_fix(add_fault(visit, "udp"), verdict->is_inbound ? NULL : visit->peer->name,
                  FIREWALL_FIX "udp dport %s accept", ports);
}

static void advise_on_tcp(const struct visit *visit)
{
    const struct link_verdict *verdict = &visit->sounding->link.verdict;
    g_autofree char *host = endpoint_host(&verdict->address);
    unsigned port = endpoint_port(&verdict->address);
    const char *name = visit->peer->name;
    json_t *finding = verdict->fault != LINK_TCP_DROPPED
                          ? add_fault(visit, "tcp")
                          : checklist_add(topic_of(visit, "tcp"), GRADE_FAILURE,
                                          "no answer from port %u of %s: a firewall drops TCP, or "
                                          "the machine is off",
                                          port, host);

    if (verdict->fault == LINK_NO_ROUTE)
        checklist_fix(finding, NULL, "ip route get %s", host);
    else if (verdict->fault == LINK_TCP_REFUSED)
        checklist_fix(finding, name, "systemctl start spated");
    else if (verdict->fault == LINK_TCP_DROPPED)
        checklist_fix(finding, name, FIREWALL_FIX "tcp dport %u accept", port);
    else
        checklist_fix(finding, name, "ss -ltnp sport = :%u", port);
}

static void advise_on_our_key(const struct visit *visit)
{
    const char *site = visit->chart->config->site;
    const char *key = visit->chart->patient->own_key;

    checklist_fix(add_fault(visit, "key"), visit->peer->name,
                  "spate peer add %s %s || spate peer set %s --key %s", site, key, site, key);
}

/* The key that was presented is not offered for pasting: it may be anybody's. */
static void advise_on_their_key(const struct visit *visit)
{
    json_t *finding = add_fault(visit, "key");

    checklist_fix(finding, visit->peer->name, "spate id");
    checklist_fix(finding, NULL, "%s peer set %s --key KEY", visit->chart->spate,
                  visit->peer->name);
}

static void advise(const struct visit *visit)
{
    const struct link_diagnosis *link = &visit->sounding->link;

    switch (link->fault) {
    case LINK_NAME_UNKNOWN:
        advise_on_name(visit);
        break;
    case LINK_NO_ROUTE:
    case LINK_TCP_REFUSED:
    case LINK_TCP_DROPPED:
    case LINK_NO_HANDSHAKE:
        advise_on_tcp(visit);
        break;
    case LINK_OUR_KEY_REFUSED:
        advise_on_our_key(visit);
        break;
    case LINK_THEIR_KEY_REFUSED:
        advise_on_their_key(visit);
        break;
    case LINK_OTHER_VERSION:
        checklist_fix(add_fault(visit, "version"), visit->peer->name, "spated --version");
        break;
    case LINK_UDP_BLOCKED:
        advise_on_udp(visit);
        break;
    case LINK_CONNECTING:
        checklist_fix(checklist_add(topic_of(visit, "tcp"), GRADE_FAILURE,
                                    "still %s: its daemon or the name server does not answer",
                                    link->reason),
                      visit->peer->name, "spate doctor");
        break;
    default:
        checklist_fix(add_fault(visit, "tcp"), visit->peer->name, "spate doctor");
    }
}

static void advise_on_path(const struct visit *visit, json_t *finding)
{
    g_autofree char *host = endpoint_host(&visit->sounding->link.udp_address);

    checklist_fix(finding, NULL, "tracepath -n %s", host);
}

/* What the path is measured against. The pci port's own 9000 bytes say nothing of the network. */
static bool find_first_hop(const struct visit *visit, struct interface *interface)
{
    *interface = (struct interface){.name = "Ethernet", .mtu = ETHERMTU};
    if (chart_port(visit->chart, "pci:"))
        return true;
    return !chart_port(visit->chart, "memif:") &&
           interface_toward(&visit->chart->patient->options->listen,
                            &visit->sounding->link.udp_address, interface);
}

static bool limit_forbids(const struct visit *visit, unsigned size)
{
    const json_t *peer = chart_entry(visit->chart, "peers", visit->peer->name);
    json_int_t bits = json_integer_value(json_object_get(peer, "limit_bits_per_second"));

    return bits > 0 && bits / 8 / PROBES_A_SECOND < size;
}

static void check_mtu(const struct visit *visit)
{
    const struct topic topic = topic_of(visit, "mtu");
    const struct sounding *sounding = visit->sounding;
    const struct link_diagnosis *link = &sounding->link;
    unsigned overhead = (unsigned)address_overhead(&link->udp_address);
    unsigned carried = link->packet_size + overhead;
    struct interface interface;
    bool has_hop = find_first_hop(visit, &interface);
    unsigned expected = MIN(interface.mtu, PORT_DATAGRAM_MAX + overhead);

    if (sounding->pongs == OPENING_PINGS && link->packet_size <= WIRE_DATAGRAM_MIN)
        advise_on_path(visit, checklist_add(topic, GRADE_FAILURE,
                                            "short packets pass, and those of %u bytes do not, so "
                                            "transfers stall; raise the narrowest hop's MTU",
                                            carried));
    else if (!sounding_carried_full_packets(sounding))
        checklist_add(topic, GRADE_SKIPPED, "no full packet came back in time");
    else if (!has_hop || carried + SIZE_PRECISION >= expected)
        checklist_add(topic, GRADE_OK, "the path carries packets of %u bytes", carried);
    else if (link->is_sizing || limit_forbids(visit, expected))
        checklist_add(topic, GRADE_SKIPPED, "the path carries at least %u bytes; %s", carried,
                      link->is_sizing ? "more is still being tried"
                                      : "--limit lets no more be tried");
    else
        advise_on_path(visit, checklist_add(topic, GRADE_WARNING,
                                            "the path carries %u bytes, less than the %u of %s; "
                                            "Spate keeps to that, at more CPU for each byte",
                                            carried, interface.mtu, interface.name));
}

static void check_clock_offset(const struct visit *visit)
{
    const struct topic topic = topic_of(visit, "clock");
    const struct pong *pong = &visit->sounding->quickest;
    double offset = fabs((double)pong->clock_offset / G_USEC_PER_SEC);
    double doubt = (double)pong->round_trip / 2 / G_USEC_PER_SEC;
    json_t *finding;

    if (offset - doubt < CLOCK_TOLERANCE_SECONDS) {
        finding = checklist_add(topic, GRADE_OK, "within %.0f ms of this site's",
                                ceil(1000 * (offset + doubt)));
    } else {
        finding = checklist_add(
            topic, GRADE_WARNING,
            "%s %s this site's, so the earlier of two writes may win a conflict",
            units_time(round(offset)).text, pong->clock_offset > 0 ? "ahead of" : "behind");
        checklist_fix(finding, NULL, CLOCK_FIX);
        checklist_fix(finding, visit->peer->name, CLOCK_FIX);
    }
    json_object_set_new(finding, "offset_seconds",
                        json_real((double)pong->clock_offset / G_USEC_PER_SEC));
}

void check_peer(const struct chart *chart, const struct sounding *sounding)
{
    const struct visit visit = {chart, sounding, config_find(chart->config->peers, sounding->peer)};

    if (!visit.peer || !sounding->is_done)
        return;
    if (sounding->link.fault != LINK_SOUND) {
        advise(&visit);
        return;
    }

    g_autofree char *address = endpoint_text(&sounding->link.udp_address);

    checklist_add(topic_of(&visit, "tcp"), GRADE_OK, HANDSHAKE_PASSES);
    if (sounding->pongs == 0) {
        checklist_fix(checklist_add(topic_of(&visit, "udp"), GRADE_FAILURE,
                                    "the link was up, but %s does not answer: %s", address,
                                    sounding->end ? sounding->end
                                                  : "its daemon hangs, or UDP is now blocked"),
                      sounding->peer, "spate doctor");
        return;
    }
    checklist_add(topic_of(&visit, "udp"), GRADE_OK, "%s answers in %.1f ms", address,
                  (double)sounding->quickest.round_trip / 1000);
    check_mtu(&visit);
    check_clock_offset(&visit);
}
