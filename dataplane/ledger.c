#include "dataplane/ledger.h"

#include "dataplane/clock.h"
#include "dataplane/memory.h"

#include <pthread.h>
#include <string.h>
#include <sys/param.h>

/* Each has a lock of its own, for its core writes in it on every turn. */
struct ledger_page {
    struct ledger_page *next;
    char *peer;
    unsigned core;
    pthread_mutex_t lock;
    struct connection_statistics past; /* sums over the connections that are over */
    struct connection_statistics current;
};

struct ledger {
    pthread_mutex_t lock; /* of the list */
    struct ledger_page *pages;
    _Atomic uint64_t refusals[PACKET_REFUSALS];
};

static const struct {
    enum link_drop drop;
    enum packet_refusal cause;
} REFUSED_DROPS[] = {
    {LINK_DROP_TRUNCATED, PACKET_TRUNCATED},
    {LINK_DROP_MALFORMED, PACKET_MALFORMED},
    {LINK_DROP_DAMAGED, PACKET_DAMAGED},
    {LINK_DROP_REPLAYED, PACKET_REPLAYED},
};

const char *packet_refusal_name(enum packet_refusal cause)
{
    static const char *const names[PACKET_REFUSALS] = {
        [PACKET_DAMAGED] = "damaged",     [PACKET_REPLAYED] = "replayed",
        [PACKET_TRUNCATED] = "truncated", [PACKET_UNKNOWN_CONNECTION] = "unknown_connection",
        [PACKET_MALFORMED] = "malformed",
    };
    return names[cause];
}

struct ledger *ledger_new(void)
{
    struct ledger *ledger = memory_zeroed(sizeof(*ledger));
    pthread_mutex_init(&ledger->lock, NULL);
    return ledger;
}

void ledger_free(struct ledger *ledger)
{
    while (ledger->pages != NULL) {
        struct ledger_page *page = ledger->pages;
        ledger->pages = page->next;
        pthread_mutex_destroy(&page->lock);
        free(page->peer);
        free(page);
    }
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

struct ledger_page *ledger_page(struct ledger *ledger, const char *peer, unsigned core)
{
    pthread_mutex_lock(&ledger->lock);
    struct ledger_page *page = ledger->pages;
    while (page != NULL && (page->core != core || strcmp(page->peer, peer) != 0))
        page = page->next;
    if (page == NULL) {
        page = memory_zeroed(sizeof(*page));
        page->peer = memory_checked(strdup(peer));
        page->core = core;
        pthread_mutex_init(&page->lock, NULL);
        page->next = ledger->pages;
        ledger->pages = page;
    }
    pthread_mutex_unlock(&ledger->lock);
    return page;
}

void ledger_enter(struct ledger_page *page, const struct connection_statistics *totals)
{
    pthread_mutex_lock(&page->lock);
    page->current = *totals;
    pthread_mutex_unlock(&page->lock);
}

static void add_totals(struct connection_statistics *sums, const struct connection_statistics *more)
{
    sums->sent_bytes += more->sent_bytes;
    sums->received_bytes += more->received_bytes;
    sums->sent_packets += more->sent_packets;
    sums->lost_packets += more->lost_packets;
    sums->resent_bytes += more->resent_bytes;
    sums->moves += more->moves;
    for (size_t i = 0; i < LINK_DROP_REASONS; i++)
        sums->drops[i] += more->drops[i];
}

void ledger_carry_forward(struct ledger_page *page)
{
    pthread_mutex_lock(&page->lock);
    add_totals(&page->past, &page->current);
    page->current = (struct connection_statistics){0};
    pthread_mutex_unlock(&page->lock);
}

void ledger_refuse(struct ledger *ledger, enum packet_refusal cause)
{
    ledger->refusals[cause]++;
}

/* Adds the page to `sums`, and returns what it has of the current connection. */
static struct connection_statistics read_page(struct ledger_page *page,
                                              struct connection_statistics *sums)
{
    pthread_mutex_lock(&page->lock);
    struct connection_statistics current = page->current;
    add_totals(sums, &page->past);
    pthread_mutex_unlock(&page->lock);
    add_totals(sums, &current);
    return current;
}

static void add_connection(struct link_statistics *link, unsigned core,
                           const struct connection_statistics *current)
{
    link->connection_count = MAX(link->connection_count, core + 1);
    link->connections[core] = (struct link_connection){
        .address = current->address,
        .sent_bytes = current->sent_bytes,
        .received_bytes = current->received_bytes,
        .is_confirmed = current->round_trip > 0,
    };
    link->rtt_microseconds = MAX(link->rtt_microseconds, current->round_trip / CLOCK_MICROSECOND);
    link->least_rtt_microseconds =
        MAX(link->least_rtt_microseconds, current->least_round_trip / CLOCK_MICROSECOND);
    link->is_sizing |= current->is_sizing;
    if (link->packet_size == 0 || current->datagram_size < link->packet_size)
        link->packet_size = (uint32_t)current->datagram_size;
}

struct link_statistics ledger_statistics(struct ledger *ledger, const char *peer)
{
    struct link_statistics link = {0};
    struct connection_statistics sums = {0};
    pthread_mutex_lock(&ledger->lock);
    for (struct ledger_page *page = ledger->pages; page != NULL; page = page->next) {
        if (strcmp(page->peer, peer) != 0)
            continue;
        struct connection_statistics current = read_page(page, &sums);
        if (current.address.ss_family != AF_UNSPEC)
            add_connection(&link, page->core, &current);
    }
    pthread_mutex_unlock(&ledger->lock);

    link.sent_bytes = sums.sent_bytes;
    link.received_bytes = sums.received_bytes;
    link.sent_packets = sums.sent_packets;
    link.lost_packets = sums.lost_packets;
    link.resent_bytes = sums.resent_bytes;
    link.moves = sums.moves;
    return link;
}

void ledger_refusals(struct ledger *ledger, uint64_t counts[PACKET_REFUSALS])
{
    struct connection_statistics sums = {0};
    pthread_mutex_lock(&ledger->lock);
    for (struct ledger_page *page = ledger->pages; page != NULL; page = page->next)
        read_page(page, &sums);
    pthread_mutex_unlock(&ledger->lock);

    for (size_t cause = 0; cause < PACKET_REFUSALS; cause++)
        counts[cause] = ledger->refusals[cause];
    for (size_t i = 0; i < sizeof(REFUSED_DROPS) / sizeof(REFUSED_DROPS[0]); i++)
        counts[REFUSED_DROPS[i].cause] += sums.drops[REFUSED_DROPS[i].drop];
}
