#include "controlplane/volume/keeper/targets.h"

#include "controlplane/base/log.h"
#include "controlplane/config/volumes.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/line.h"

#define CONNECT_PAUSE_SHORTEST MILLISECONDS(100)
/* Clients' writes may be waiting for this very target. */
#define CONNECT_PAUSE_LONGEST SECONDS(2)

static struct volume_target *target_new(struct keeper *keeper, const char *name)
{
    struct volume_target *target = g_new0(struct volume_target, 1);

    target->keeper = keeper;
    target->name = g_strdup(name);

    const char *colon = strchr(target->name, ':');

    target->peer = colon ? g_strndup(target->name, (size_t)(colon - target->name)) : NULL;
    target->store = colon ? colon + 1 : target->name;
    return target;
}

void volume_target_free(void *data)
{
    struct volume_target *target = data;

    g_free(target->reason);
    g_free(target->task);
    g_free(target->peer);
    g_free(target->name);
    g_free(target);
}

static gboolean has_name(const void *target, const void *name)
{
    return strcmp(((const struct volume_target *)target)->name, name) == 0;
}

struct volume_target *volume_target_find(const struct keeper *keeper, uint64_t task_id,
                                         const char *name)
{
    guint index;

    if (!g_ptr_array_find_with_equal_func(keeper->targets, name, has_name, &index))
        return NULL;

    struct volume_target *target = keeper->targets->pdata[index];

    return target->task_id == task_id ? target : NULL;
}

static void forget_reason(struct volume_target *target)
{
    g_clear_pointer(&target->reason, g_free);
    target->refused = false;
}

void volume_target_connect_soon(struct volume_target *target)
{
    target->reconnection = (struct retry_time){0};
    keeper_wake(target->keeper);
}

static void hang_up(struct volume_target *target)
{
    if (target->line)
        line_drop(target->line, LINE_OUTAGE, NULL);
    forget_reason(target);
    volume_target_connect_soon(target);
}

static void assign(struct volume_target *target, const struct task_config *task)
{
    if (task->paused || task->id != target->task_id)
        hang_up(target);
    if (target->keeper->phase == PHASE_OPEN && target->mirrored && task->async != target->async)
        mirror_set_async(target->mirrored, task->async);
    g_free(target->task);
    target->task = g_strdup(task->name);
    target->task_id = task->id;
    target->async = task->async;
    target->paused = task->paused;
}

static void take_on(struct keeper *keeper, const struct task_config *task, GPtrArray *former)
{
    for (GStrv name = task->targets; *name; name++) {
        guint index;
        struct volume_target *target =
            g_ptr_array_find_with_equal_func(former, *name, has_name, &index)
                ? g_ptr_array_steal_index(former, index)
                : target_new(keeper, *name);

        assign(target, task);
        g_ptr_array_add(keeper->targets, target);
    }
}

void volume_targets_configure(struct keeper *keeper, const struct config *config)
{
    g_autoptr(GPtrArray) former = keeper->targets;

    keeper->targets = g_ptr_array_new_with_free_func(volume_target_free);
    keeper->min_copies = config_min_copies(config, keeper->name);
    for (guint i = 0; i < config->tasks->len; i++)
        take_on(keeper, config->tasks->pdata[i], former);
    for (guint i = 0; i < former->len; i++) {
        struct volume_target *target = former->pdata[i];

        hang_up(target);
        if (keeper->phase == PHASE_OPEN)
            mirror_remove_target(target->mirrored);
    }
    if (keeper->phase == PHASE_OPEN)
        volume_targets_attach(keeper);
}

void volume_targets_attach(struct keeper *keeper)
{
    for (guint i = 0; i < keeper->targets->len; i++) {
        struct volume_target *target = keeper->targets->pdata[i];

        if (target->mirrored)
            continue;
        target->mirrored = mirror_add_target(keeper->mirror, target->name, target->async);
        hang_up(target);
    }
    mirror_set_min_copies(keeper->mirror, keeper->min_copies);
}

void volume_targets_detach(struct keeper *keeper)
{
    for (guint i = 0; i < keeper->targets->len; i++)
        ((struct volume_target *)keeper->targets->pdata[i])->mirrored = NULL;
}

enum mirror_target_state volume_target_state(const struct volume_target *target)
{
    return target->line ? mirror_target_status(target->mirrored).state : TARGET_OUT;
}

static void connect_if_due(struct volume_target *target)
{
    if (target->line || target->paused || loop_now() < target->reconnection.due ||
        !mirror_status(target->keeper->mirror).served)
        return;
    target->connected_at = loop_now();
    target->line = line_open(target->keeper, target);
    mirror_connect(target->mirrored, target->line);
}

void volume_targets_advance(struct keeper *keeper)
{
    for (guint i = 0; keeper->phase == PHASE_OPEN && i < keeper->targets->len; i++) {
        struct volume_target *target = keeper->targets->pdata[i];

        connect_if_due(target);
        if (volume_target_state(target) != TARGET_OUT)
            forget_reason(target);
    }
}

void volume_targets_link_up(struct keeper *keeper, const char *peer)
{
    for (guint i = 0; i < keeper->targets->len; i++) {
        struct volume_target *target = keeper->targets->pdata[i];

        if (g_strcmp0(target->peer, peer) == 0)
            volume_target_connect_soon(target);
    }
}

void volume_target_lost(struct volume_target *target, enum line_end end, const char *reason)
{
    struct retry_time *reconnection = &target->reconnection;
    int64_t now = loop_now();

    if (end == LINE_REFUSED && g_strcmp0(reason, target->reason) != 0)
        log_warning("task %s: %s: %s", target->task, target->name, reason);
    g_free(target->reason);
    target->reason = g_strdup(reason);
    target->refused = end == LINE_REFUSED;
    target->line = NULL;
    target->losses++;
    if (now - target->connected_at > CONNECT_PAUSE_LONGEST)
        reconnection->pause = 0;
    reconnection->due =
        now + back_off(&reconnection->pause, CONNECT_PAUSE_SHORTEST, CONNECT_PAUSE_LONGEST);
}

char *volume_target_obstacle(const struct volume_target *target)
{
    const struct keeper *keeper = target->keeper;

    if (config_is_replica(keeper->store))
        return g_strdup_printf("store %s is a replica; the task lies dormant until `spate promote`",
                               keeper->name);
    if (target->paused)
        return g_strdup("the task is paused; run `spate task resume`");

    const char *trouble = copy_trouble(keeper);

    return trouble ? g_strconcat("at the source: ", trouble, NULL) : NULL;
}
