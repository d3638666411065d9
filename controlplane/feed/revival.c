#include "controlplane/feed/revival.h"

#include "controlplane/catalog/catalog.h"
#include "controlplane/feed/follower.h"
#include "controlplane/replica/mend.h"
#include "controlplane/task/outflow.h"

/* What a filter leaves out must not make its directory undeletable from elsewhere. */
static bool is_own_and_travels(void *context, const char *key, const struct record *record)
{
    const GPtrArray *tasks = ((const struct outflow *)context)->tasks;
    bool travels = tasks->len == 0;

    for (guint i = 0; i < tasks->len && !travels; i++)
        travels = task_concerns(tasks->pdata[i], key, record);
    return travels && (record->flags & RECORD_OWN);
}

static bool is_due(struct steward *steward, const char *directory, const struct record *record)
{
    if (!record_is_left_dressed(record))
        return false;
    return (record->flags & RECORD_OWN) ||
           catalog_any_beneath(steward->catalog, directory, is_own_and_travels, steward->outflow);
}

/* With no appearance on record it is news, also to a scan after a crash. */
static void revive_if_due(struct steward *steward, const char *directory,
                          const struct record *before)
{
    struct record after = *before;

    if (!is_due(steward, directory, before))
        return;
    after.appearance = (struct appearance){0};
    catalog_amend(steward->catalog, directory, before, &after);
    follower_hint(steward->follower, directory);
}

void revival_consider(struct steward *steward, const char *directory)
{
    if (!steward->own_writes)
        return;
    struct record record = catalog_get(steward->catalog, directory);

    revive_if_due(steward, directory, &record);
}

void revival_consider_parent(struct steward *steward, const char *key)
{
    g_autofree char *parent =
        steward->own_writes && !steward->store->is_flat ? g_strdup(key) : NULL;

    if (!parent || !key_to_parent(parent) || parent[0] == '\0')
        return;
    struct record record = catalog_get(steward->catalog, parent);

    if (version_exists(&record.pedigree.version) && (record.flags & RECORD_LEFTOVER) &&
        appearance_is_placeholder(&record.appearance))
        mend_ask(steward, parent);
    else
        revive_if_due(steward, parent, &record);
}
