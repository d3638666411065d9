#include "controlplane/replica/burden.h"

#include "controlplane/replica/remaker.h"

enum {
    STREAMS_MAX = 512, /* a task has two, from each member of a cluster */
    BYTES_MAX = 256 * 1024 * 1024,
    OFFERS_PER_LOOK_AT_HOME = 256,
    /* What a store may take of a cramped home, so that a flood into one holds up no other. */
    CRAMPED_BYTES_MAX = 4 * 1024 * 1024,
    KEY_ROWS_OVERHEAD = 200,
};

struct burden {
    size_t streams;
    size_t bytes;
};

static struct burden burden_of(const struct inflow *inflow, const char *sender)
{
    struct burden burden = {0};

    for (const GList *link = inflow->all_slaves.head; link; link = link->next) {
        const struct slave *slave = link->data;

        if (strcmp(slave->sender, sender) != 0)
            continue;
        burden.streams++;
        burden.bytes += slave->weight + exchange_overdraft(&slave->exchange) +
                        (size_t)slave->batches * BATCH_PIECES * CHUNK_CAPACITY;
    }
    return burden;
}

const char *burden_bars_stream(const struct inflow *inflow, const char *sender)
{
    return burden_of(inflow, sender).streams < STREAMS_MAX ? NULL
                                                           : EXCHANGE_OUTAGE
               "this site has too many streams to the store";
}

/* Dozens of sound tasks with long backlogs can get here too, and then take turns. */
const char *burden_bars_message(const struct slave *slave)
{
    return burden_of(slave->inflow, slave->sender).bytes < BYTES_MAX ? NULL
                                                                     : EXCHANGE_OUTAGE
               "this site has too much under way to the store";
}

bool burden_bars_offer(struct inflow *inflow, const struct offer *offer)
{
    const struct steward *steward = inflow->steward;

    if (inflow->home.offers++ % OFFERS_PER_LOOK_AT_HOME == 0 || inflow->home.is_cramped)
        inflow->home.is_cramped = database_is_cramped(steward->host.database);
    if (!inflow->home.is_cramped) {
        inflow->home.taken = 0;
        return false;
    }

    bool is_known = catalog_get(steward->catalog, offer->key).number != 0;

    /* A delete may be that of a rename's old name, whose new one was barred. */
    if (inflow->home.taken >= CRAMPED_BYTES_MAX)
        return !is_known || offer->attributes.type == ITEM_ABSENT;
    if (!is_known)
        inflow->home.taken += KEY_ROWS_OVERHEAD + 2 * strlen(offer->key);
    return false;
}
