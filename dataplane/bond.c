/* Commands are posted under the one lock, so every core hears of links in the same order. */
#include "dataplane/bond.h"

#include "dataplane/memory.h"
#include "dataplane/peer_link.h"

#include <string.h>

struct bond_clock {
    struct bond_clock *next;
    uint64_t task;
    struct throttle_clock clock;
};

struct bond_command {
    struct command command;
    struct bond *bond;
    struct core *core;
    struct link_setup setup; /* to start */
};

static void let_go(struct bond *bond)
{
    if (--bond->holders > 0)
        return;
    while (bond->clocks != NULL) {
        struct bond_clock *clock = bond->clocks;
        bond->clocks = clock->next;
        free(clock);
    }
    pthread_mutex_destroy(&bond->lock);
    free(bond->site);
    free(bond->peer);
    free(bond);
}

static void start_connection(struct command *command)
{
    struct bond_command *request = (struct bond_command *)command;
    if (!request->core->shared->stopping)
        link_start(request->core, request->bond, &request->setup);
    explicit_bzero(request, sizeof(*request));
    free(request);
}

static void end_connection(struct command *command, void (*end)(struct link *, const char *))
{
    struct bond_command *request = (struct bond_command *)command;
    struct link *link = link_to_peer(request->core, request->bond->peer);
    if (link != NULL)
        end(link, request->bond->reason);
    let_go(request->bond);
    free(request);
}

static void close_connection(struct command *command)
{
    end_connection(command, link_close);
}

static void abandon_connection(struct command *command)
{
    end_connection(command, link_free);
}

/* `setups` may be NULL. */
static void post_to_cores(struct bond *bond, void (*run)(struct command *),
                          const struct link_setup *setups)
{
    struct core *cores = bond->shared->cores;
    for (unsigned i = 0, size = bond->size; i < size; i++) {
        struct bond_command *request = memory_zeroed(sizeof(*request));
        *request = (struct bond_command){.command.run = run, .bond = bond, .core = &cores[i]};
        if (setups != NULL)
            request->setup = setups[i];
        inbox_post(cores[i].inbox, &request->command);
        inbox_ring(cores[i].inbox, true);
    }
}

/* The bond may be gone afterwards, unless the caller is one of its cores. */
static void end(struct bond *bond, const char *reason, void (*run)(struct command *))
{
    LIST_REMOVE(bond, in_site);
    bond->has_ended = true;
    (void)snprintf(bond->reason, sizeof(bond->reason), "%s", reason);
    post_to_cores(bond, run, NULL);
}

/* The first of all if `peer` is NULL. */
static struct bond *find(const struct core_shared *shared, const char *peer)
{
    struct bond *bond = LIST_FIRST(&shared->bonds);
    while (bond != NULL && peer != NULL && strcmp(bond->peer, peer) != 0)
        bond = LIST_NEXT(bond, in_site);
    return bond;
}

void bond_start(struct core_shared *shared, const char *peer, const struct link_setup *setups)
{
    struct bond *bond = memory_zeroed(sizeof(*bond));
    bond->shared = shared;
    bond->peer = memory_checked(strdup(peer));
    bond->site = memory_checked(strndup(peer, strcspn(peer, LINK_NUMBER_MARK)));
    bond->id = (uint32_t)setups->ours.connection_id;
    bond->holders = bond->size = link_connections(&setups->ours, &setups->theirs);
    pthread_mutex_init(&bond->lock, NULL);

    pthread_mutex_lock(&shared->bond_lock);
    /* The peer is not told: it has shaken hands too, and would take a farewell for a failure. */
    struct bond *older = find(shared, peer);
    if (older != NULL)
        end(older, "the peer connected anew", abandon_connection);
    LIST_INSERT_HEAD(&shared->bonds, bond, in_site);
    post_to_cores(bond, start_connection, setups);
    pthread_mutex_unlock(&shared->bond_lock);
}

void bond_drop(struct core_shared *shared, const char *peer, const char *reason)
{
    pthread_mutex_lock(&shared->bond_lock);
    struct bond *bond;
    while ((bond = find(shared, peer)) != NULL)
        end(bond, reason, close_connection);
    pthread_mutex_unlock(&shared->bond_lock);
}

unsigned bond_find(struct core_shared *shared, const char *peer, uint32_t *id)
{
    pthread_mutex_lock(&shared->bond_lock);
    const struct bond *bond = find(shared, peer);
    unsigned size = bond == NULL ? 0 : bond->size;
    *id = bond == NULL ? 0 : bond->id;
    pthread_mutex_unlock(&shared->bond_lock);
    return size;
}

void bond_confirm_one(struct bond *bond)
{
    const struct link_listener *listener = &bond->shared->listener;
    pthread_mutex_lock(&bond->shared->bond_lock);
    if (++bond->confirmed == bond->size && !bond->has_ended && listener->confirmed != NULL)
        listener->confirmed(listener->context, bond->peer, bond->id);
    pthread_mutex_unlock(&bond->shared->bond_lock);
}

const char *bond_lose_one(struct bond *bond, const char *reason)
{
    /* The peer may have heard of the stop from another core, and answered with its own farewell. */
    if (bond->shared->stopping)
        return CORE_STOPPED;
    const struct link_listener *listener = &bond->shared->listener;
    pthread_mutex_lock(&bond->shared->bond_lock);
    if (!bond->has_ended) {
        if (listener->down != NULL)
            listener->down(listener->context, bond->peer, bond->id, reason);
        end(bond, reason, close_connection);
    }
    pthread_mutex_unlock(&bond->shared->bond_lock);
    return bond->reason;
}

struct throttle_clock *bond_clock(struct bond *bond, uint64_t task)
{
    pthread_mutex_lock(&bond->lock);
    struct bond_clock *entry = bond->clocks;
    while (entry != NULL && entry->task != task)
        entry = entry->next;
    if (entry == NULL) {
        entry = memory_zeroed(sizeof(*entry));
        entry->next = bond->clocks;
        entry->task = task;
        entry->clock.sharers = bond->size;
        bond->clocks = entry;
    }
    pthread_mutex_unlock(&bond->lock);
    return &entry->clock;
}
