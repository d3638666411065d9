#include "controlplane/config/volumes.h"

#include "controlplane/base/error.h"
#include "controlplane/base/units.h"
#include "controlplane/config/buckets.h"
#include "controlplane/volume/disk/image.h"
#include "controlplane/volume/mirror.h"

#include <inttypes.h>
#include <string.h>

static const char *first_option_for_keys(const struct store_config *store)
{
    if (store->keep_seconds)
        return "--keep";
    if (store->keep_every_seconds)
        return "--keep-every";
    if (store->privileged)
        return "--privileged";
    if (store->feed != FEED_AUTO)
        return "--feed";
    return store->scan_seconds ? "--scan" : config_first_bucket_option(store);
}

bool config_check_volume(const struct store_config *store, GError **error)
{
    const char *option = first_option_for_keys(store);

    if (store_volume_path(store->location)[0] != '/')
        return error_set(error, "write a volume as volume:/PATH, with the absolute path of a raw "
                                "image or a block device");
    if (option)
        return error_set(error, "%s is not for volumes, and store %s is one; leave it out", option,
                         store->name);
    if (store->size > VOLUME_SIZE_MAX)
        return error_set(error, "a volume may have at most %s; give a smaller --size",
                         units_size(VOLUME_SIZE_MAX).text);
    if (store->size % VOLUME_SECTOR != 0)
        return error_set(error, "--size must be a multiple of %d bytes; the next is %" PRIu64,
                         VOLUME_SECTOR, (store->size / VOLUME_SECTOR + 1) * VOLUME_SECTOR);
    if (store->overwrite && !config_is_replica(store))
        return error_set(error,
                         "--overwrite is for a replica, and store %s is a primary, whose data "
                         "stays; leave it out, or make it a replica with --accept",
                         store->name);
    return true;
}

bool config_check_no_volume_option(const struct store_config *store, GError **error)
{
    return !(store->size || store->overwrite) ||
           error_set(error,
                     "%s is for volumes, and store %s is none; leave it out, or write the location "
                     "as volume:/PATH",
                     store->size ? "--size" : "--overwrite", store->name);
}

static const char *first_task_option_for_keys(const struct task_config *task)
{
    if (*task->prefix)
        return "--prefix";
    if (task->include[0])
        return "--include";
    if (task->exclude[0])
        return "--exclude";
    if (task->workers)
        return "--workers";
    if (task->only != SCOPE_ALL)
        return "--only";
    if (task->compress == COMPRESS_ON)
        return "--compress on";
    return task->deletes ? "--deletes" : NULL;
}

static bool check_options(const struct task_config *task, bool is_of_volume, GError **error)
{
    const char *option = first_task_option_for_keys(task);

    if (!is_of_volume && (task->async || task->min_copies))
        return error_set(error, "%s is for volumes, and store %s is none; leave it out",
                         task->async ? "--async" : "--min-copies", task->source);
    if (is_of_volume && option)
        return error_set(error, "%s is not for volumes, and store %s is one; leave it out", option,
                         task->source);
    if (task->async && task->min_copies > 1)
        return error_set(error,
                         "task %s is async, and writes never wait for its targets; give "
                         "--min-copies to a sync task",
                         task->name);
    return true;
}

/* A target at another site is judged there. */
static bool check_kinds(const struct task_config *task, const struct config *config,
                        bool is_of_volume, GError **error)
{
    for (GStrv target = task->targets; *target; target++) {
        const struct store_config *store = config_find(config->stores, *target);

        if (store && store_is_volume(store->location) != is_of_volume)
            return error_set(error,
                             "store %s is a volume and store %s is none; a task joins volumes only "
                             "to volumes",
                             is_of_volume ? task->source : *target,
                             is_of_volume ? *target : task->source);
    }
    return true;
}

static bool has_target(const struct task_config *task, const char *target)
{
    return g_strv_contains((const char *const *)task->targets, target);
}

static bool check_targets_differ(const struct task_config *task, const struct task_config *other,
                                 GError **error)
{
    for (GStrv target = task->targets; *target; target++)
        if (has_target(other, *target))
            return error_set(error,
                             "tasks %s and %s would both copy volume %s to %s; a replica takes one "
                             "task, which `spate task set` changes",
                             task->name, other->name, task->source, *target);
    return true;
}

static bool check_among_tasks(const struct task_config *task, const struct config *config,
                              GError **error)
{
    unsigned targets = 0;
    unsigned sync_targets = 0;

    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *other = config->tasks->pdata[i];

        if (strcmp(other->source, task->source) != 0)
            continue;
        if (other != task && !check_targets_differ(task, other, error))
            return false;
        targets += g_strv_length(other->targets);
        sync_targets += other->async ? 0 : g_strv_length(other->targets);
    }
    if (targets > MIRROR_TARGETS_MAX)
        return error_set(error,
                         "volume %s would have %u targets, and may have at most %d in all its "
                         "tasks; leave some out",
                         task->source, targets, MIRROR_TARGETS_MAX);
    if (task->min_copies > 1 + sync_targets)
        return error_set(error,
                         "task %s asks for %u copies, but volume %s would have %u: the primary and "
                         "its sync targets; give the task a lower --min-copies, or more targets",
                         task->name, task->min_copies, task->source, 1 + sync_targets);
    return true;
}

bool config_check_volume_task(const struct task_config *task, const struct config *config,
                              GError **error)
{
    const struct store_config *source = config_find(config->stores, task->source);
    bool is_of_volume = store_is_volume(source->location);

    return check_kinds(task, config, is_of_volume, error) &&
           check_options(task, is_of_volume, error) &&
           (!is_of_volume || check_among_tasks(task, config, error));
}

static unsigned copies_asked_by(const struct task_config *task)
{
    if (task->async)
        return 1;
    return task->min_copies ? task->min_copies : CONFIG_MIN_COPIES;
}

unsigned config_min_copies(const struct config *config, const char *store)
{
    unsigned copies = 1;

    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (strcmp(task->source, store) == 0)
            copies = MAX(copies, copies_asked_by(task));
    }
    return copies;
}

/* What a volume's tasks come to. Each count includes the primary. */
struct copies {
    const struct task_config *strictest;
    unsigned running;     /* that can be in sync */
    unsigned established; /* of those, the ones that were targets before */
};

/* `before` is the task as it was, or NULL. */
static void count_copies(struct copies *copies, const struct task_config *task,
                         const struct task_config *before)
{
    if (copies_asked_by(task) > copies_asked_by(copies->strictest))
        copies->strictest = task;
    if (task->async || task->paused)
        return;
    for (GStrv target = task->targets; *target; target++) {
        copies->running++;
        copies->established += before && has_target(before, *target);
    }
}

static char *notice_of_waiting(const struct task_config *task, const struct config *config)
{
    struct copies copies = {task, 1, 1};

    count_copies(&copies, task, config_find(config->tasks, task->name));
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *other = config->tasks->pdata[i];

        if (strcmp(other->source, task->source) == 0 && strcmp(other->name, task->name) != 0)
            count_copies(&copies, other, other);
    }

    unsigned needed = copies_asked_by(copies.strictest);
    if (needed > copies.running)
        return g_strdup_printf("Writes to volume %s wait while a task is paused, as they need %u "
                               "copies in sync. To let them go on, run `spate task set %s "
                               "--min-copies %u`.",
                               task->source, needed, copies.strictest->name, copies.running);
    if (needed > copies.established)
        return g_strdup_printf("Writes to volume %s wait until new targets catch up, as they "
                               "need %u copies in sync. To let them go on, run `spate task set %s "
                               "--min-copies %u`, and raise it after `spate wait %s`.",
                               task->source, needed, copies.strictest->name, copies.established,
                               task->name);
    return NULL;
}

char *config_task_notice(const struct task_config *task, const struct config *config)
{
    const struct store_config *source = config_find(config->stores, task->source);

    if (!source || !store_is_volume(source->location))
        return NULL;
    if (config_is_replica(source))
        return g_strdup_printf("Volume %s is a replica, so task %s lies dormant until `spate "
                               "promote %s`.",
                               source->name, task->name, source->name);
    return notice_of_waiting(task, config);
}
