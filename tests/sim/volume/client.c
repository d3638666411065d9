#include "tests/sim/volume/client.h"

#include "tests/sim/volume/judge.h"

#include <errno.h>

struct request {
    struct volume_request asked;
    struct site *site;
    struct claim claim;
    bool is_fua;
    bool is_done;
    int error;
    struct request *next;
};

struct client {
    struct request *requests;
    unsigned pending;
    unsigned work;
    bool is_thinking;
    size_t last_cell;
    struct claim checkpoint; /* its `reign` is NULL if there is none */
    uint64_t mark;
    uint64_t changes_seen; /* of the site's own image */
};

static struct client clients[COPIES_MAX];
static uint64_t spared;

static const char *const action_names[] = {"read", "write", "zero", "flush"};

static void submit(struct site *site, enum volume_action action, size_t first, size_t cells,
                   bool is_fua);

static void check_read(const struct request *request)
{
    for (size_t i = 0; i < request->asked.length / CELL; i++) {
        size_t index = request->asked.offset / CELL + i;
        cell value;

        memcpy(&value, request->asked.chunk->data + i * CELL, CELL);
        if (!reign_is_current(request->claim.reign, request->claim.moment, index, value))
            world_fail("stale read: %s returns #%u at %zu", request->site->name,
                       (unsigned)(value >> 32), index * CELL);
    }
}

static void answered(struct volume_request *asked, int error)
{
    static const enum tally tallies[] = {TALLY_READ, TALLY_WRITE, TALLY_ZERO, TALLY_FLUSH};
    struct request *request = CONTAINER_OF(asked, struct request, asked);
    struct site *site = request->site;

    g_assert(!request->is_done);
    trace(site->name, "CLIENT: %s #%u %s", action_names[asked->action],
          (unsigned)request->claim.moment, error ? g_strerror(-error) : "is answered");
    request->is_done = true;
    request->error = error;
    clients[site->index].pending--;
    world.tallies[tallies[asked->action]] += !error;
    if (!error && asked->action == VOLUME_READ)
        check_read(request);
    else if (!error)
        judge_answered(&request->claim);
    g_clear_pointer(&asked->chunk, chunk_unref);
    if (!error && request->is_fua) {
        world.tallies[TALLY_FUA]++;
        submit(site, VOLUME_FLUSH, 0, 0, false);
    }
}

static void count_write(const struct site *site, size_t first)
{
    bool has_mode[2] = {false, false};

    for (struct request *other = clients[site->index].requests; other; other = other->next)
        world.tallies[TALLY_SAME_BLOCK] +=
            other->claim.write && !other->is_done &&
            other->asked.offset / plan.geometry.block == first * CELL / plan.geometry.block;
    for (unsigned i = 0; i < plan.copies; i++) {
        has_mode[plan.of[i].async] |= site->tasks[i].state == TARGET_IN_SYNC;
        world.tallies[TALLY_WRITE_IN_REPAIR] += site->tasks[i].state == TARGET_RECOVERING;
    }
    world.tallies[TALLY_MIXED_MODES] += has_mode[0] && has_mode[1];
    world.tallies[TALLY_WRITES_WAIT] += site->status.writes_wait;
    world.tallies[TALLY_AT_CAP] += site->status.active_regions == plan.geometry.active_regions_max;
}

static void submit(struct site *site, enum volume_action action, size_t first, size_t cells,
                   bool is_fua)
{
    struct client *client = &clients[site->index];
    struct request *request = world_allocate(sizeof(*request));
    struct volume_request *asked = &request->asked;
    struct write *write = NULL;

    *asked = (struct volume_request){action, roll_percent(50), first * CELL, cells * CELL,
                                     .done = answered};
    if (action == VOLUME_WRITE || action == VOLUME_ZERO) {
        count_write(site, first);
        write =
            reign_write(judge_reign(site), first, cells, action == VOLUME_ZERO || roll_percent(5));
    }
    if (action == VOLUME_READ || action == VOLUME_WRITE)
        asked->chunk = chunk_take(sites.pool, asked->length + VOLUME_TRAILER);
    for (size_t i = 0; action == VOLUME_WRITE && i < cells; i++)
        memcpy(asked->chunk->data + i * CELL, &(cell){write_value(write, first + i)}, CELL);
    request->site = site;
    request->is_fua = is_fua && write;
    request->claim = claim_begin(site, write);
    request->next = client->requests;
    client->requests = request;
    client->pending++;
    trace(site->name, "CLIENT: %s #%u %u+%u%s", action_names[action],
          (unsigned)request->claim.moment, (unsigned)asked->offset, asked->length,
          write && write->is_zero ? " of zeros" : "");
    mirror_submit(site->mirror, asked);
}

void client_submit(struct site *site, enum volume_action action, size_t first, size_t cells)
{
    submit(site, action, first, cells, false);
    site_called(site);
}

static void make_checkpoint(struct site *site)
{
    struct client *client = &clients[site->index];

    client->checkpoint = claim_begin(site, NULL);
    client->mark = mirror_checkpoint(site->mirror);
    trace(site->name, "CLIENT: checkpoint %u", (unsigned)client->mark);
}

/* Often near the last one, so that requests meet in a block. */
static void make_request(struct site *site)
{
    struct client *client = &clients[site->index];
    size_t size = site->status.copy.size / CELL;
    size_t block = plan.geometry.block / CELL;
    size_t first = (roll_percent(40) ? client->last_cell + roll_below(block) : roll()) % size;
    size_t cells = 1 + roll_below(roll_percent(70) ? block : plan.geometry.region / CELL);
    unsigned kind = roll_below(100);

    if (roll_percent(15)) {
        first -= first % block;
        cells = block;
    }
    cells = MIN(cells, size - first);
    client->last_cell = first - first % block;
    if (roll_percent(plan.flush_percent))
        submit(site, VOLUME_FLUSH, 0, 0, false);
    else if (kind < 3)
        make_checkpoint(site);
    else if (kind < 15 || (first / block <= spared && spared <= (first + cells - 1) / block))
        submit(site, VOLUME_READ, first, cells, false);
    else
        submit(site, kind < 30 ? VOLUME_ZERO : VOLUME_WRITE, first, cells,
               roll_percent(plan.flush_percent / 2));
}

static bool can_work(const struct site *site)
{
    const struct client *client = &clients[site->index];

    return site_is_up(site) && site->status.served && client->work > 0 &&
           client->pending < plan.depth;
}

static void work(void *context)
{
    struct site *site = context;
    struct client *client = &clients[site->index];

    client->is_thinking = false;
    if (!can_work(site))
        return;
    client->work--;
    make_request(site);
    site_called(site);
}

static void think(struct site *site)
{
    struct client *client = &clients[site->index];

    if (client->is_thinking || !can_work(site))
        return;
    client->is_thinking = true;
    world_schedule(roll_delay(plan.think_time), work, site);
}

static void check_checkpoint(struct site *site)
{
    struct client *client = &clients[site->index];

    for (unsigned i = 0; i < plan.copies && client->checkpoint.reign && site_is_up(site); i++) {
        struct mirror_target *target = site->tasks[i].target;

        if (!target || !mirror_has_reached(target, client->mark))
            continue;
        if (!claim_holds_at(&client->checkpoint, &sites.at[i]))
            world_fail("false checkpoint: %s may lose what it is said to have reached",
                       sites.at[i].name);
        world.tallies[TALLY_CHECKPOINT]++;
        client->checkpoint.reign = NULL;
    }
}

/* A copy that held a write when it said so has kept its word, even if it then crashes. */
static void note_what_is_held(const struct site *site)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        for (struct request *request = clients[i].requests; request; request = request->next) {
            if (request->asked.action != VOLUME_READ)
                claim_holds_at(&request->claim, site);
        }
        if (clients[i].checkpoint.reign)
            claim_holds_at(&clients[i].checkpoint, site);
    }
}

static void judge_request(struct request *request)
{
    const struct site *site = request->site;

    if (!request->error && request->asked.action != VOLUME_READ)
        judge_copies(&request->claim);
    if (request->error && site->status.served && !site->is_closing && !site->drive.has_failed)
        world_fail("needless error: %s fails a request: %s", site->name,
                   g_strerror(-request->error));
}

void client_look(struct site *site)
{
    struct client *client = &clients[site->index];

    if (client->changes_seen != site->drive.changes)
        note_what_is_held(site);
    client->changes_seen = site->drive.changes;
    for (struct request **link = &client->requests; *link;) {
        struct request *request = *link;

        claim_follow(&request->claim);
        if (request->is_done) {
            judge_request(request);
            *link = request->next;
        } else {
            link = &request->next;
        }
    }
    check_checkpoint(site);
    think(site);
}

void client_forget(struct site *site)
{
    struct client *client = &clients[site->index];

    for (struct request *request = client->requests; request; request = request->next)
        chunk_unref(request->asked.chunk);
    client->requests = NULL;
    client->pending = 0;
    client->checkpoint.reign = NULL;
}

unsigned client_pending(const struct site *site)
{
    return clients[site->index].pending;
}

void clients_work(unsigned requests)
{
    for (unsigned i = 0; i < plan.copies; i++) {
        clients[i].work = requests;
        think(&sites.at[i]);
    }
}

void clients_spare(uint64_t block)
{
    spared = block;
}

void clients_begin(void)
{
    memset(clients, 0, sizeof(clients));
    spared = DISK_NONE;
}
