#include "dataplane/rates.h"

#include "dataplane/link/throttle.h"
#include "dataplane/link/turns.h"
#include "dataplane/memory.h"
#include "dataplane/peer_link.h"
#include "nic/address.h"

#include <string.h>

struct rate_entry {
    char *peer; /* NULL for a task */
    uint64_t task;
    uint64_t rate;
    struct throttle same_site;
};

struct rates {
    struct command command;
    struct core *core;
    size_t count;
    struct rate_entry entries[];
};

static struct rate_entry *entry_of_task(struct rates *rates, uint64_t task)
{
    for (size_t i = 0; task != 0 && rates != NULL && i < rates->count; i++)
        if (rates->entries[i].task == task)
            return &rates->entries[i];
    return NULL;
}

static uint64_t rate_of_peer(const struct rates *rates, const char *peer)
{
    for (size_t i = 0; rates != NULL && i < rates->count; i++)
        if (rates->entries[i].peer != NULL && strcmp(rates->entries[i].peer, peer) == 0)
            return rates->entries[i].rate;
    return 0;
}

static void apply_to_channel(struct stream *stream)
{
    const struct rate_entry *entry = entry_of_task(stream->core->rates, stream->task);
    uint64_t rate = entry == NULL ? 0 : entry->rate;
    struct bond *bond = stream->link->bond;
    if (rate > 0 && bond->size > 1)
        channel_share_task_limit(stream->channel, bond_clock(bond, stream->task));
    channel_set_task_limit(stream->channel, stream->core->now, rate);
    stream->is_limited = rate > 0 || rate_of_peer(stream->core->rates, bond->site) > 0;
}

void rates_apply_to_link(struct link *link)
{
    if (link->bond->size > 1)
        connection_share_limit(link->connection, bond_clock(link->bond, 0));
    connection_set_limit(link->connection, link->core->now,
                         rate_of_peer(link->core->rates, link->bond->site),
                         address_overhead(connection_address(link->connection)));
    for (struct stream *stream = LIST_FIRST(&link->streams); stream != NULL;
         stream = LIST_NEXT(stream, siblings))
        apply_to_channel(stream);
    link->deadline = 0;
}

void rates_enrol(struct stream *stream, uint64_t task)
{
    stream->task = task;
    if (stream->channel == NULL)
        return;
    channel_join_task(stream->channel, task);
    apply_to_channel(stream);
}

struct throttle *rates_same_site_throttle(const struct core *core, uint64_t task)
{
    struct rate_entry *entry = entry_of_task(core->rates, task);
    return entry == NULL ? NULL : &entry->same_site;
}

static void take_up(struct command *command)
{
    struct rates *rates = (struct rates *)command;
    struct core *core = rates->core;
    for (size_t i = 0; i < rates->count; i++) {
        struct rate_entry *entry = &rates->entries[i];
        const struct throttle *before = rates_same_site_throttle(core, entry->task);
        if (before != NULL)
            entry->same_site = *before;
        throttle_set_rate(&entry->same_site, core->now, entry->rate);
    }
    rates_free(core->rates);
    core->rates = rates;
    core->same_site_deadline = 0;
    for (struct link *link = TAILQ_FIRST(&core->links); link != NULL;
         link = TAILQ_NEXT(link, in_core))
        rates_apply_to_link(link);
}

void rates_post(struct core *core, const struct rate_limit *limits, size_t count)
{
    struct rates *rates = memory_zeroed(sizeof(*rates) + count * sizeof(*rates->entries));
    rates->command.run = take_up;
    rates->core = core;
    rates->count = count;
    for (size_t i = 0; i < count; i++) {
        char *peer = limits[i].peer == NULL ? NULL : memory_checked(strdup(limits[i].peer));
        rates->entries[i] =
            (struct rate_entry){.peer = peer, .task = limits[i].task, .rate = limits[i].rate};
    }
    inbox_post(core->inbox, &rates->command);
    inbox_ring(core->inbox, true);
}

void rates_free(struct rates *rates)
{
    for (size_t i = 0; rates != NULL && i < rates->count; i++)
        free(rates->entries[i].peer);
    free(rates);
}
