#include "tests/sim/sites/site.h"

#include "controlplane/base/log.h"
#include "tests/sim/sites/ledger.h"
#include "tests/sim/sites/network.h"
#include "tests/sim/sites/waits.h"

#define STORE "store"
#define LONGEST_OUTAGE SECONDS(8)

enum {
    SCAN_SECONDS_WITHOUT_A_FEED = 20,
    SHARE_MEMORY = 4 * 1024 * 1024,
};

struct sites sites;

uint64_t site_clock_ns(const struct site *site)
{
    return (uint64_t)(SITES_EPOCH + site->clock_error + ++world.now) * 1000;
}

G_GNUC_PRINTF(1, 0) static void trace_log(const char *format, va_list arguments)
{
    g_autofree char *line = world.tracing ? g_strdup_vprintf(format, arguments) : NULL;

    if (line && !sites.running->is_dead)
        trace(sites.running->site->name, "log: %s", line);
}

void log_info(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    trace_log(format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    trace_log(format, arguments);
    va_end(arguments);
}

static GStrv no_strings(void)
{
    return g_new0(char *, 1);
}

static struct store_config *configure_store(const struct site *site)
{
    struct store_config *store = g_new0(struct store_config, 1);
    size_t count = 0;

    store->name = g_strdup(STORE);
    store->id = roll();
    store->location = g_strdup("/" STORE);
    store->accept = g_new0(char *, SITES_MAX + 1);
    for (int master = 0; master < plan.sites; master++) {
        if (plan.sends[master][site->number])
            store->accept[count++] = g_strdup(sites.at[master].name);
    }
    store->writable = plan.roles[site->number] == ROLE_WRITABLE;
    if (plan.roles[site->number] != ROLE_REPLICA && plan_has(WITH_POOR_FEEDS) && roll_percent(30)) {
        store->feed = FEED_NONE;
        store->scan_seconds = SCAN_SECONDS_WITHOUT_A_FEED;
    }
    return store;
}

/* NULL for a site that sends nowhere. */
static struct task_config *configure_task(const struct site *site)
{
    struct task_config task = {.id = roll(), .deletes = plan_has(WITH_DELETES)};
    GStrv targets = g_new0(char *, SITES_MAX + 1);
    size_t count = 0;

    for (int slave = 0; slave < plan.sites; slave++) {
        if (plan.sends[site->number][slave])
            targets[count++] = g_strconcat(sites.at[slave].name, ":" STORE, NULL);
    }
    if (count == 0) {
        g_free(targets);
        return NULL;
    }
    task.name = g_strdup("task");
    task.source = g_strdup(STORE);
    task.targets = targets;
    task.prefix = g_strdup("");
    task.include = no_strings();
    task.exclude = no_strings();
    task.workers = roll_below(3);
    return g_memdup2(&task, sizeof(task));
}

void sites_begin(void)
{
    sites = (struct sites){0};
    for (int number = 0; number < plan.sites; number++)
        sites.at[number] = (struct site){.number = number, .name = {(char)('A' + number)}};
    for (struct site *site = sites.at; site < sites.at + plan.sites; site++) {
        struct task_config *task = configure_task(site);

        if (plan_has(WITH_WRONG_CLOCKS))
            site->clock_error = SECONDS(3600) * ((int)roll_below(7) - 3);
        site->config = config_new(site->name);
        g_ptr_array_add(site->config->stores, configure_store(site));
        if (task)
            g_ptr_array_add(site->config->tasks, task);
        site->disk = disk_new(site);
    }
}

static void start_again(void *site)
{
    if (((struct site *)site)->config)
        site_start(site);
}

static void go_down(struct site *site)
{
    site->daemon = NULL;
    world_schedule(roll_delay(LONGEST_OUTAGE), start_again, site);
}

static void free_daemon(void *context)
{
    struct daemon *daemon = context;

    steward_free(daemon->steward);
    database_close(daemon->database);
    sites.daemons--;
    if (daemon->site->daemon == daemon) {
        network_site_down(daemon->site);
        go_down(daemon->site);
    }
}

static void steward_stopped(void *daemon, struct steward *steward)
{
    (void)steward;
    world_schedule(0, free_daemon, daemon);
}

void site_start(struct site *site)
{
    static const atomic_bool listening = false;

    if (site->daemon)
        return;

    struct daemon *caller = sites.running;
    struct daemon *daemon = world_allocate(sizeof(*daemon));

    trace(site->name, "STARTS");
    *daemon = (struct daemon){.site = site, .disk = site->disk};
    sites.running = site->daemon = daemon;
    sites.daemons++;
    sites.last_news = world.now;
    /* The catalog's folder is made if it is missing, and nothing is written there. */
    daemon->database = database_open("/", 0, NULL, NULL, NULL);

    struct steward_host host = {
        .database = daemon->database,
        .dataplane = (struct dataplane *)daemon,
        .wait_ended = waits_ended,
        .stopped = steward_stopped,
        .listening = &listening,
        .context = daemon,
    };

    daemon->steward = steward_start(&host, site->config->stores->pdata[0]);
    steward_configure(daemon->steward, site->config, SHARE_MEMORY);
    sites.running = caller;
    network_site_up(site);
}

static void stop_daemon(void *context)
{
    struct daemon *daemon = context;

    if (daemon->is_stopping)
        return;
    daemon->is_stopping = true;
    steward_stop(daemon->steward, "the daemon is stopping");
}

/* The site goes on with a copy of its disk. */
static void kill_daemon(struct site *site)
{
    if (site->daemon) {
        site->daemon->is_dead = true;
        network_site_down(site);
        world_schedule(0, stop_daemon, site->daemon);
        go_down(site);
    }
    site->disk = world_copy(site->disk, sizeof(*site->disk));
    site->disk->feed = NULL;
    site->disk->free_inode = 0;
}

void site_end(struct site *site, enum ending ending)
{
    static const char *const names[] = {"STOPS", "IS KILLED", "LOSES POWER"};

    if (!site->daemon)
        return;
    trace(site->name, "%s", names[ending]);
    if (ending == ENDING_STOP) {
        world.tallies[TALLY_STOP]++;
        stop_daemon(site->daemon);
        return;
    }
    world.tallies[ending == ENDING_KILL ? TALLY_KILL : TALLY_POWER_CUT]++;
    kill_daemon(site);
    if (ending == ENDING_POWER_CUT) {
        site->disk->tree = site->disk->durable_tree;
        site->disk->rows = site->disk->durable_rows;
    }
}

void site_back_up(struct site *site)
{
    trace(site->name, "is backed up");
    site->backup = world_copy(site->disk, sizeof(*site->disk));
}

void site_lose(struct site *site, enum loss loss)
{
    static const char *const names[] = {"ITS CATALOG", "ITS CATALOG SINCE THE BACKUP",
                                        "ALL SINCE THE BACKUP"};

    if (!site->backup)
        loss = LOSS_CATALOG;
    trace(site->name, "LOSES %s", names[loss]);
    world.tallies[TALLY_CATALOG_LOST + loss]++;
    kill_daemon(site);
    ledger_state_lost(site, loss == LOSS_ALL_SINCE_BACKUP);

    struct disk *disk = site->disk;

    disk->rows = disk->durable_rows = loss == LOSS_CATALOG ? NULL : site->backup->rows;
    if (loss == LOSS_ALL_SINCE_BACKUP)
        disk->tree = site->backup->tree;
    disk_sync_tree(disk);
}

void sites_end(void)
{
    int64_t deadline = world.now + SECONDS(600);

    sites.calm = true;
    world.tracing = false;
    for (struct site *site = sites.at; site < sites.at + plan.sites; site++) {
        kill_daemon(site);
        g_clear_pointer(&site->config, config_free);
    }
    while (world_step(deadline))
        continue;
    if (sites.daemons > 0)
        world_fail("stuck: a daemon does not stop");
}

struct steward *site_steward(const struct site *site)
{
    return site->daemon && !site->daemon->is_stopping ? site->daemon->steward : NULL;
}

struct record site_record(const struct site *site, int slot)
{
    return catalog_peek(site->daemon->steward->catalog, slot_key(slot));
}
