#include "controlplane/task/outflow.h"

#include "controlplane/feed/scanner.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/share.h"
#include "controlplane/task/target.h"
#include "dataplane/checksum.h"

bool task_carries(const struct task *task, const char *key, const struct item *item)
{
    return item->type != ITEM_ABSENT &&
           filter_passes(task->filter, key, item->type == ITEM_DIRECTORY);
}

bool outflow_concerns(const struct outflow *outflow, const char *key)
{
    for (guint i = 0; i < outflow->tasks->len; i++) {
        if (filter_passes(((const struct task *)outflow->tasks->pdata[i])->filter, key, true))
            return true;
    }
    return false;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return checksum(hash, text, strlen(text) + 1);
}

static uint64_t hash_list(uint64_t hash, GStrv list)
{
    for (; *list; list++)
        hash = hash_text(hash, *list);
    return hash_text(hash, "");
}

/* Another filter makes other routes, which begin at the start of the oplog. */
static uint64_t selection_of(const struct task_config *config)
{
    return hash_list(hash_list(hash_text(config->id, config->prefix), config->include),
                     config->exclude);
}

static void task_free(void *data)
{
    struct task *task = data;

    workers_free(task->workers);
    filter_free(task->filter);
    g_free(task->name);
    g_free(task);
}

/* Takes the task out of the running ones if it is unchanged there, and otherwise makes it. */
static struct task *claim_task(struct outflow *outflow, const struct task_config *config)
{
    uint64_t selection = selection_of(config);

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
    task->workers = workers_new(outflow->steward->loop, workers_default());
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
    return target_new(outflow->steward, task, name, hash_text(task->selection, name));
}

static void set_workers(struct task *task, const GPtrArray *targets, unsigned count)
{
    if (count == task->worker_count)
        return;
    task->worker_count = count;
    workers_resize(task->workers, count > 0 ? count : workers_default());
    /* A slave learns the number from the greeting. */
    for (guint i = 0; i < targets->len; i++) {
        struct target *target = targets->pdata[i];

        if (target->task == task)
            target_reopen(target);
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
        set_workers(task, targets, wanted->workers);
    }

    /* What was not claimed is no longer wanted. */
    for (guint i = 0; i < outflow->targets->len; i++) {
        const struct target *target = outflow->targets->pdata[i];

        barriers_lose_target(outflow, target, "it was changed or removed during the wait");
        route_forget(steward->catalog, target->route);
    }
    g_ptr_array_unref(outflow->targets);
    g_ptr_array_unref(outflow->tasks);
    outflow->targets = targets;
    outflow->tasks = tasks;
    share_set_budget(outflow->share, share_memory);
    if (any_new && steward->scanner)
        scanner_request(steward->scanner);
}

struct outflow *outflow_new(struct steward *steward)
{
    struct outflow *outflow = g_new0(struct outflow, 1);

    outflow->steward = steward;
    outflow->tasks = g_ptr_array_new_with_free_func(task_free);
    outflow->targets = g_ptr_array_new_with_free_func(target_free);
    outflow->share = share_new(outflow);
    timer_init(&outflow->barrier_timer, steward->loop, barriers_advance, outflow);
    return outflow;
}

void outflow_stop(struct outflow *outflow, const char *reason)
{
    for (guint i = 0; i < outflow->targets->len; i++)
        barriers_lose_target(outflow, outflow->targets->pdata[i], reason);
    barriers_advance(outflow);
    g_ptr_array_set_size(outflow->targets, 0);
    g_ptr_array_set_size(outflow->tasks, 0);
}

void outflow_free(struct outflow *outflow)
{
    timer_stop(&outflow->barrier_timer);
    share_free(outflow->share);
    g_ptr_array_unref(outflow->targets);
    g_ptr_array_unref(outflow->tasks);
    g_free(outflow);
}

void outflow_wake(struct outflow *outflow)
{
    for (guint i = 0; i < outflow->targets->len; i++)
        target_wake(outflow->targets->pdata[i]);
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

        subtask_observe(&target->history, key, before, after);
        if (!after || after->item.type == ITEM_ABSENT)
            key_set_remove(&target->superseded, key);
    }
    if (after && before->number != 0)
        barriers_follow(outflow, before->number, after->number);
}
