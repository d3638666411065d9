#include "controlplane/task/outflow.h"

#include "controlplane/feed/scanner.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/membership.h"
#include "controlplane/steward/sideline.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/share.h"
#include "controlplane/task/stock.h"
#include "controlplane/task/target.h"
#include "dataplane/checksum.h"

bool task_concerns(const struct task *task, const char *key, const struct record *record)
{
    bool is_directory =
        record->item.type == ITEM_DIRECTORY || (record->flags & RECORD_WAS_DIRECTORY);
    /* The item of such a record is not its version's. */
    unsigned never_held = 1U << DROPPED_DEVICE | 1U << DROPPED_SOCKET;

    return version_exists(&record->pedigree.version) && !(record->dropped & never_held) &&
           filter_passes(task->filter, key, is_directory);
}

bool task_selects(const struct task *task, const char *key, const struct record *record)
{
    bool travels = !record_is_tombstone(record) || (record->flags & RECORD_VACATED) ||
                   (task->deletes && !(record->flags & RECORD_GOES_NO_FURTHER));

    return travels && task_concerns(task, key, record);
}

bool outflow_none_has_taken(const struct outflow *outflow, const struct record *record)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        if (record->number < target->lanes[target_lane_for(target, record)].subtask.next)
            return false;
    }
    return outflow->targets->len > 0;
}

bool outflow_all_have_settled(const struct outflow *outflow, const struct record *record)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        if (record->number > target_cursor(target) || target->parked.count > 0)
            return false;
    }
    return true;
}

/* A writable store that began empty has nothing of its own to be whole with. */
bool outflow_store_is_whole(const struct outflow *outflow)
{
    const struct steward *steward = outflow->steward;
    const struct catalog_totals *totals = &steward->catalog->totals;

    if (!steward->inflow || !steward->mints)
        return totals->scanned || totals->whole;
    return totals->scanned && (totals->whole || (totals->keys > 0 && totals->last_received == 0));
}

void outflow_confirm_deletes(struct outflow *outflow, const char *task)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        struct target *target = outflow->targets->pdata[i];

        if (strcmp(target->task->name, task) == 0)
            target_confirm_deletes(target);
    }
}

void outflow_rescan(struct outflow *outflow)
{
    for (guint i = 0; i < outflow->targets->len; i++)
        stock_rescan(((struct target *)outflow->targets->pdata[i])->stock);
}

bool outflow_concerns(const struct outflow *outflow, const char *key)
{
    for (guint i = 0; i < outflow->tasks->len; i++) {
        if (filter_passes(((const struct task *)outflow->tasks->pdata[i])->filter, key, true))
            return true;
    }
    return false;
}

bool outflow_leaves_out_as_old(const struct outflow *outflow, const char *key,
                               const struct record *record)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        if (target_leaves_out_as_old(outflow->targets->pdata[i], key, record))
            return true;
    }
    return false;
}

uint64_t outflow_hash_text(uint64_t hash, const char *text)
{
    return checksum(hash, text, strlen(text) + 1);
}

static uint64_t hash_list(uint64_t hash, GStrv list)
{
    for (; *list; list++)
        hash = outflow_hash_text(hash, *list);
    return outflow_hash_text(hash, "");
}

/* Another filter makes other routes, which begin at the start of the oplog. */
static uint64_t selection_of(const struct steward *steward, const struct task_config *config)
{
    uint64_t seed = config->id ^ ((uint64_t)config->only << 1 | config->deletes);

    /* A peer keeps a cursor for each route, and each member has an oplog of its own. */
    if (steward->host.membership)
        seed ^= steward->host.membership->member;

    return hash_list(hash_list(outflow_hash_text(seed, config->prefix), config->include),
                     config->exclude);
}

/* They wait for nothing, so more than there are processors would only take memory. */
static unsigned packer_count(unsigned workers)
{
    return MIN(workers, g_get_num_processors());
}

static void task_free(void *data)
{
    struct task *task = data;

    for (size_t kind = 0; kind < LANES; kind++) {
        workers_free(task->workers[kind]);
        workers_free(task->packers[kind]);
    }
    filter_free(task->filter);
    g_free(task->name);
    g_free(task);
}

/* Takes the task out of the running ones if it is unchanged there, and otherwise makes it. */
static struct task *claim_task(struct outflow *outflow, const struct task_config *config)
{
    uint64_t selection = selection_of(outflow->steward, config);

    for (guint i = 0; i < outflow->tasks->len; i++) {
        const struct task *task = outflow->tasks->pdata[i];

        if (task->id == config->id && task->selection == selection)
            return g_ptr_array_steal_index(outflow->tasks, i);
    }

    struct task *task = g_new0(struct task, 1);

    task->name = g_strdup(config->name);
    task->id = config->id;
    task->selection = selection;
    task->filter = filter_new(config);
    task->only = config->only;
    task->started_ns = config->started_ns;
    task->deletes = config->deletes;
    task->paused = config->paused || holding_obstacle(outflow->steward->holding);
    for (size_t kind = 0; kind < LANES; kind++) {
        task->workers[kind] =
            workers_new(outflow->steward->loop, steward_workers(outflow->steward));
        task->packers[kind] = workers_new(outflow->steward->loop, packer_count(workers_default()));
    }
    return task;
}

static struct target *claim_target(struct outflow *outflow, struct task *task, const char *name,
                                   bool *is_new)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        if (target->task == task && strcmp(target->name, name) == 0)
            return g_ptr_array_steal_index(outflow->targets, i);
    }
    *is_new = true;
    return target_new(outflow->steward, task, name);
}

/* A slave learns the number of workers from the greeting. */
static void adjust_task(const struct steward *steward, struct task *task, const GPtrArray *targets,
                        const struct task_config *wanted)
{
    bool paused = wanted->paused || holding_obstacle(steward->holding);
    bool changed = wanted->workers != task->worker_count || paused != task->paused;
    unsigned workers = wanted->workers > 0 ? wanted->workers : steward_workers(steward);

    task->compress = wanted->compress;
    task->worker_count = wanted->workers;
    task->is_held_by_operator = wanted->paused;
    task->paused = paused;
    for (size_t kind = 0; changed && kind < LANES; kind++) {
        workers_resize(task->workers[kind], workers);
        workers_resize(task->packers[kind], packer_count(workers));
    }
    for (guint i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];

        if (target->task != task)
            continue;
        packer_configure(target);
        if (changed)
            target_reopen(target);
    }
}

static gboolean same_id(const void *target, const void *other)
{
    return ((const struct target *)target)->id == ((const struct target *)other)->id;
}

/* The running ones that were not claimed are no longer wanted. */
static void replace_targets(struct outflow *outflow, GPtrArray *targets)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        barriers_lose_target(outflow, target, "it was changed or removed during the wait");
        target_forget(target, g_ptr_array_find_with_equal_func(targets, target, same_id, NULL));
    }
    g_ptr_array_unref(outflow->targets);
    outflow->targets = targets;
    g_ptr_array_set_size(outflow->lanes, 0);
    for (guint i = 0; i < targets->len; i++) {
        for (size_t kind = 0; kind < LANES; kind++)
            g_ptr_array_add(outflow->lanes, &((struct target *)targets->pdata[i])->lanes[kind]);
    }
}

void outflow_configure(struct outflow *outflow, const struct config *config, size_t share_memory)
{
    struct steward *steward = outflow->steward;
    GPtrArray *tasks = g_ptr_array_new_with_free_func(task_free);
    GPtrArray *targets = g_ptr_array_new_with_free_func(target_free);
    bool any_new = false;

    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *wanted = config->tasks->pdata[i];

        if (strcmp(wanted->source, steward->name) != 0)
            continue;

        struct task *task = claim_task(outflow, wanted);

        g_ptr_array_add(tasks, task);
        for (GStrv name = wanted->targets; *name; name++)
            g_ptr_array_add(targets, claim_target(outflow, task, *name, &any_new));
        adjust_task(outflow->steward, task, targets, wanted);
    }

    replace_targets(outflow, targets);
    g_ptr_array_unref(outflow->tasks);
    outflow->tasks = tasks;
    share_set_budget(outflow->share, share_memory);
    if (any_new && steward->scanner)
        scanner_tasks_changed(steward->scanner);
}

struct outflow *outflow_new(struct steward *steward)
{
    struct outflow *outflow = g_new0(struct outflow, 1);

    outflow->steward = steward;
    outflow->tasks = g_ptr_array_new_with_free_func(task_free);
    outflow->targets = g_ptr_array_new_with_free_func(target_free);
    outflow->lanes = g_ptr_array_new();
    outflow->share = share_new(outflow);
    timer_init(&outflow->barrier_timer, steward->loop, barriers_advance, outflow);
    return outflow;
}

void outflow_stop(struct outflow *outflow, const char *reason)
{
    for (guint i = 0; i < outflow->targets->len; i++)
        barriers_lose_target(outflow, outflow->targets->pdata[i], reason);
    barriers_advance(outflow);
    g_ptr_array_set_size(outflow->lanes, 0);
    g_ptr_array_set_size(outflow->targets, 0);
    g_ptr_array_set_size(outflow->tasks, 0);
}

void outflow_free(struct outflow *outflow)
{
    timer_stop(&outflow->barrier_timer);
    share_free(outflow->share);
    g_ptr_array_unref(outflow->lanes);
    g_ptr_array_unref(outflow->targets);
    g_ptr_array_unref(outflow->tasks);
    g_free(outflow);
}

void outflow_wake(struct outflow *outflow)
{
    for (guint i = 0; i < outflow->lanes->len; i++)
        lane_wake(outflow->lanes->pdata[i]);
    sidelines_wake(outflow->steward);
}

void outflow_follow_holding(struct outflow *outflow)
{
    for (guint i = 0; i < outflow->tasks->len; i++) {
        struct task *task = outflow->tasks->pdata[i];
        bool paused = task->is_held_by_operator || holding_obstacle(outflow->steward->holding);

        if (paused == task->paused)
            continue;
        task->paused = paused;
        for (guint k = 0; k < outflow->targets->len; k++) {
            if (((const struct target *)outflow->targets->pdata[k])->task == task)
                target_reopen(outflow->targets->pdata[k]);
        }
    }
    outflow_wake(outflow);
}

void outflow_link_up(struct outflow *outflow, const char *peer)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        struct target *target = outflow->targets->pdata[i];

        if (g_strcmp0(target->peer, peer) == 0)
            target_open_soon(target);
    }
}

void outflow_observe(struct outflow *outflow, const char *key, const struct record *before,
                     const struct record *after)
{
    for (guint i = 0; i < outflow->targets->len; i++) {
        struct target *target = outflow->targets->pdata[i];

        if (after && after->number == before->number) {
            target_observe_amendment(target, key, before, after);
            continue;
        }
        target_observe(target, key, before, after);
        /* One that is on its way may yet land, and a log that grows must not be chased for ever. */
        if (after && before->number > target_cursor(target) &&
            !target_has_flight(target, before->number))
            barriers_follow(target, before->number, after->number);
    }
}
