#include "dataplane/ledger.h"

#include "dataplane/clock.h"
#include "dataplane/memory.h"

#include <pthread.h>
#include <string.h>

struct ledger_page {
    struct ledger *ledger;
    struct ledger_page *next;
    char *peer;
    struct link_statistics sums;
    struct connection_statistics entered; /* of the current connection, and already in `sums` */
};

struct ledger {
    pthread_mutex_t lock;
    struct ledger_page *pages;
    uint64_t refusals[PACKET_REFUSALS];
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
        free(page->peer);
        free(page);
    }
    pthread_mutex_destroy(&ledger->lock);
    free(ledger);
}

static struct ledger_page *find_page(const struct ledger *ledger, const char *peer)
{
    struct ledger_page *page = ledger->pages;
    while (page != NULL && strcmp(page->peer, peer) != 0)
        page = page->next;
    return page;
}

struct ledger_page *ledger_page(struct ledger *ledger, const char *peer)
{
    pthread_mutex_lock(&ledger->lock);
    struct ledger_page *page = find_page(ledger, peer);
    if (page == NULL) {
        page = memory_zeroed(sizeof(*page));
        page->ledger = ledger;
        page->peer = memory_checked(strdup(peer));
        page->next = ledger->pages;
        ledger->pages = page;
    }
    pthread_mutex_unlock(&ledger->lock);
    return page;
}

void ledger_enter(struct ledger_page *page, const struct connection_statistics *totals)
{
    const struct connection_statistics *before = &page->entered;
    struct link_statistics *sums = &page->sums;

    pthread_mutex_lock(&page->ledger->lock);
    sums->sent_bytes += totals->sent_bytes - before->sent_bytes;
    sums->received_bytes += totals->received_bytes - before->received_bytes;
    sums->sent_packets += totals->sent_packets - before->sent_packets;
    sums->lost_packets += totals->lost_packets - before->lost_packets;
    sums->resent_bytes += totals->resent_bytes - before->resent_bytes;
    sums->moves += totals->moves - before->moves;
    sums->rtt_microseconds = totals->round_trip / CLOCK_MICROSECOND;
    sums->packet_size = (uint32_t)totals->datagram_size;
    sums->address = totals->address;
    for (size_t i = 0; i < sizeof(REFUSED_DROPS) / sizeof(REFUSED_DROPS[0]); i++) {
        enum link_drop drop = REFUSED_DROPS[i].drop;
        page->ledger->refusals[REFUSED_DROPS[i].cause] += totals->drops[drop] - before->drops[drop];
    }
    page->entered = *totals;
    pthread_mutex_unlock(&page->ledger->lock);
}

void ledger_carry_forward(struct ledger_page *page)
{
    pthread_mutex_lock(&page->ledger->lock);
    page->entered = (struct connection_statistics){0};
    page->sums.rtt_microseconds = 0;
    page->sums.packet_size = 0;
    page->sums.address = (struct sockaddr_storage){0};
    pthread_mutex_unlock(&page->ledger->lock);
}

void ledger_refuse(struct ledger *ledger, enum packet_refusal cause)
{
    pthread_mutex_lock(&ledger->lock);
    ledger->refusals[cause]++;
    pthread_mutex_unlock(&ledger->lock);
}

struct link_statistics ledger_statistics(struct ledger *ledger, const char *peer)
{
    pthread_mutex_lock(&ledger->lock);
    const struct ledger_page *page = find_page(ledger, peer);
    struct link_statistics statistics = page != NULL ? page->sums : (struct link_statistics){0};
    pthread_mutex_unlock(&ledger->lock);
    if (statistics.sent_packets > 0)
        statistics.loss = (double)statistics.lost_packets / (double)statistics.sent_packets;
    return statistics;
}

void ledger_refusals(struct ledger *ledger, uint64_t counts[PACKET_REFUSALS])
{
    pthread_mutex_lock(&ledger->lock);
    memcpy(counts, ledger->refusals, sizeof(ledger->refusals));
    pthread_mutex_unlock(&ledger->lock);
}
