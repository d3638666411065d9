#include "controlplane/config/clustered.h"

#include "controlplane/base/error.h"

#include <string.h>

#define ALONE "a daemon without --cluster"

static bool check_store(const struct store_config *store, const char *site, GError **error)
{
    if (!store_is_bucket(store->location))
        return error_set(error,
                         "store %s is a %s, and a cluster has only buckets, which every member "
                         "reaches; give it to " ALONE,
                         store->name, store_is_volume(store->location) ? "volume" : "directory");
    if (store->writable || store->discarding)
        return error_set(error,
                         "store %s is %s, and a cluster replicates one way only; give it to " ALONE,
                         store->name, store->writable ? "writable" : "discarding");
    for (GStrv accepted = store->accept; *accepted; accepted++)
        if (strcmp(*accepted, site) != 0)
            return error_set(error,
                             "store %s accepts %s, and a cluster receives from no peer; give "
                             "--accept %s, or receive with " ALONE,
                             store->name, *accepted, site);
    return true;
}

static bool check_task(const struct task_config *task, const struct config *config, GError **error)
{
    const struct store_config *source = config_find(config->stores, task->source);

    if (source->accept[0])
        return error_set(error,
                         "task %s would send from the replica %s, which a cluster cannot; add its "
                         "targets to the task that fills that replica",
                         task->name, source->name);
    if (task->only == SCOPE_HISTORY)
        return error_set(error,
                         "task %s has --only history, and a cluster's members cannot agree on "
                         "when that ends; leave it out, and remove the task after `spate wait`",
                         task->name);
    return true;
}

bool config_check_for_cluster(const struct config *config, GError **error)
{
    bool valid = true;

    for (guint i = 0; valid && i < config->stores->len; i++)
        valid = check_store(config->stores->pdata[i], config->site, error);
    for (guint i = 0; valid && i < config->tasks->len; i++)
        valid = check_task(config->tasks->pdata[i], config, error);
    return valid;
}
