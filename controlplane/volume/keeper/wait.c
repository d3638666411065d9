/* `spate wait`. A replica passes nothing on, so there is nothing beyond it for `--cascade`. */
#include "controlplane/volume/keeper/chores.h"

#include "controlplane/task/cascade_findings.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/targets.h"

struct goal {
    uint64_t task_id;
    char *task;
    char *target;
    uint64_t losses; /* only a refusal that comes after these counts */
};

struct volume_wait {
    struct chore chore;
    GArray *goals;
    uint64_t mark;
    uint64_t opening; /* whose mirror gave the mark; 0 for none */
    struct findings findings;
};

static void clear_goal(void *data)
{
    struct goal *goal = data;

    g_free(goal->target);
    g_free(goal->task);
}

static char *why_goal_fails(const struct keeper *keeper, const struct goal *goal,
                            const struct volume_target *target)
{
    if (keeper->stop_reason)
        return g_strdup(keeper->stop_reason);
    if (!target)
        return g_strdup("the task was changed or removed meanwhile");

    char *obstacle = volume_target_obstacle(target);

    if (obstacle)
        return obstacle;
    return target->refused && target->losses > goal->losses ? g_strdup(target->reason) : NULL;
}

/* Returns whether it is met, or has failed. */
static bool advance_goal(struct keeper *keeper, struct volume_wait *wait, const struct goal *goal)
{
    const struct volume_target *target = volume_target_find(keeper, goal->task_id, goal->target);
    g_autofree char *failure = why_goal_fails(keeper, goal, target);

    if (failure) {
        findings_note(&wait->findings, "task %s to %s: %s", goal->task, goal->target, failure);
        return true;
    }
    if (copy_is_settling(keeper))
        return false;
    if (wait->opening != keeper->openings) {
        wait->opening = keeper->openings;
        wait->mark = mirror_checkpoint(keeper->mirror);
    }
    return volume_target_state(target) == TARGET_IN_SYNC &&
           mirror_has_reached(target->mirrored, wait->mark);
}

static bool advance(struct keeper *keeper, struct chore *chore)
{
    struct volume_wait *wait = CONTAINER_OF(chore, struct volume_wait, chore);

    for (guint i = 0; i < wait->goals->len;) {
        if (advance_goal(keeper, wait, &g_array_index(wait->goals, struct goal, i)))
            g_array_remove_index(wait->goals, i);
        else
            i++;
    }
    if (wait->goals->len > 0)
        return false;

    g_autofree char *failure = findings_describe(&wait->findings);

    keeper->host.wait_ended(keeper->host.context, chore->number, failure);
    return true;
}

static void free_wait(struct chore *chore)
{
    struct volume_wait *wait = CONTAINER_OF(chore, struct volume_wait, chore);

    findings_clear(&wait->findings);
    g_array_unref(wait->goals);
    g_free(wait);
}

/* A task that lies dormant holds up only a wait that names it. */
static bool is_awaited(const struct volume_target *target, const char *task)
{
    return task ? strcmp(task, target->task) == 0 : !config_is_replica(target->keeper->store);
}

struct chore *volume_wait_new(struct keeper *keeper, uint64_t number, const char *task)
{
    struct volume_wait *wait = g_new0(struct volume_wait, 1);

    wait->chore = (struct chore){number, advance, .free = free_wait};
    wait->goals = g_array_new(false, false, sizeof(struct goal));
    g_array_set_clear_func(wait->goals, clear_goal);
    findings_init(&wait->findings);
    for (guint i = 0; i < keeper->targets->len; i++) {
        struct volume_target *target = keeper->targets->pdata[i];

        if (!is_awaited(target, task))
            continue;

        /* A line that is being refused may have been opened before the cause was mended. */
        struct goal goal = {target->task_id, g_strdup(target->task), g_strdup(target->name),
                            target->losses + (target->line && target->refused)};

        g_array_append_val(wait->goals, goal);
        volume_target_connect_soon(target);
    }
    return &wait->chore;
}
