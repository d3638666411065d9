#include "controlplane/config/draft.h"

#include "controlplane/base/error.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/base/schedule.h"
#include "controlplane/base/units.h"
#include "controlplane/config/validate.h"

#include <string.h>

static void inherit_store(struct store_config *store, const struct store_config *old)
{
    store->id = old->id;
    store->discarding = old->discarding;
    g_free(store->identity);
    store->identity = g_strdup(old->identity);
    store->token = g_strdup(old->token);
    store->token_sha256 = g_strdup(old->token_sha256);
    /* A volume never shrinks, and may have grown since the file was written. */
    store->size = MAX(store->size, old->size);
}

/* Another spelling of the same limit is no change. */
static void inherit_spelling(char **limit, const char *old)
{
    struct schedule wanted;
    struct schedule known;

    if (schedule_parse(*limit, &wanted, NULL) && schedule_parse(old, &known, NULL) &&
        schedule_equal(&wanted, &known)) {
        g_free(*limit);
        *limit = g_strdup(old);
    }
}

static void inherit_peer(struct peer_config *peer, const struct peer_config *old)
{
    inherit_spelling(&peer->limit, old->limit);
}

static void inherit_task(struct task_config *task, const struct task_config *old)
{
    task->id = old ? old->id : task->id;
    task->started_ns = old ? old->started_ns : (uint64_t)g_get_real_time() * 1000;
    if (old)
        inherit_spelling(&task->limit, old->limit);
}

static bool read_entries(const struct entry_kind *kind, const json_t *array, struct config *draft,
                         const struct config *current, GError **error)
{
    g_autoptr(GHashTable) known = entry_index(kind, current);

    if (!array && g_hash_table_size(known) > 0)
        return error_set(error,
                         "the file lists no %s, and this site has %u; it may be cut short. To "
                         "remove them all, write `%s: {}`",
                         kind->plural, g_hash_table_size(known), kind->plural);
    if (array && (!json_is_array(array) || json_array_size(array) > kind->limit))
        return error_set(error, "a site may have a list of at most %u %s", kind->limit,
                         kind->plural);
    for (size_t i = 0; i < json_array_size(array); i++) {
        void *entry = entry_new(kind);

        g_ptr_array_add(entry_list(kind, draft), entry);
        if (!entry_read(kind, entry, json_array_get(array, i), ENTRY_APPLIED, error))
            return config_blame(kind, entry, error);

        const void *old = g_hash_table_lookup(known, entry_name(entry));
        if (kind == &task_entries)
            inherit_task(entry, old);
        else if (kind == &store_entries && old)
            inherit_store(entry, old);
        else if (old)
            inherit_peer(entry, old);
    }
    return true;
}

struct config *draft_read(const json_t *parameters, const struct config *current, GError **error)
{
    g_autoptr(owned_config) draft = config_new(current->site);
    const char *site = json_text(parameters, "site");

    if (g_strcmp0(site, current->site) != 0) {
        error_set(error,
                  "site %.80s is not this one, which is %s; apply the file there. To take over "
                  "from it, start spated with --site %.80s and an empty home",
                  site, current->site, site);
        return NULL;
    }
    for (size_t k = 0; k < ENTRY_KINDS; k++)
        if (!read_entries(entry_kinds[k], json_object_get(parameters, entry_kinds[k]->plural),
                          draft, current, error))
            return NULL;
    return g_steal_pointer(&draft);
}

static bool check_fixed_in_store(const struct store_config *old, const struct store_config *store,
                                 GError **error)
{
    if (strcmp(old->location, store->location) != 0)
        return error_set(error,
                         "the location cannot change from %.300s, as what is not in the new place "
                         "would count as deleted; give the store another name, or remove it first",
                         old->location);
    return old->size == store->size ||
           error_set(error,
                     "the size cannot change here, as growing cannot be undone; run `spate store "
                     "set %s --size %s`",
                     old->name, units_exact_size(store->size).text);
}

static bool check_fixed_in_task(const struct task_config *old, const struct task_config *task,
                                GError **error)
{
    return strcmp(old->source, task->source) == 0 ||
           error_set(error, "the source cannot change from %s; give the task another name",
                     old->source);
}

static bool check_change(const struct entry_kind *kind, const struct config *current,
                         const void *old, const void *entry, GError **error)
{
    if (!old || entry_equal(kind, old, entry))
        return true;
    return (kind != &store_entries || check_fixed_in_store(old, entry, error)) &&
           (kind != &task_entries || check_fixed_in_task(old, entry, error)) &&
           config_check_change(kind, current, old, entry, error);
}

/* That nothing uses a peer or a store which goes is a matter of the draft's own validity. */
static bool check_removals(const struct config *draft, const struct config *current, GError **error)
{
    g_autoptr(GHashTable) kept = entry_index(&task_entries, draft);

    for (guint i = 0; i < current->tasks->len; i++) {
        const struct task_config *task = current->tasks->pdata[i];

        if (!g_hash_table_contains(kept, task->name) &&
            !config_check_task_is_free(task, current, error))
            return false;
    }
    return true;
}

bool draft_check_changes(struct config *draft, const struct config *current, GError **error)
{
    for (size_t k = 0; k < ENTRY_KINDS; k++) {
        const struct entry_kind *kind = entry_kinds[k];
        const GPtrArray *entries = entry_list(kind, draft);
        g_autoptr(GHashTable) known = entry_index(kind, current);

        for (guint i = 0; i < entries->len; i++) {
            void *entry = entries->pdata[i];
            const void *old = g_hash_table_lookup(known, entry_name(entry));

            if (!config_normalize(kind, entry, draft, error) ||
                !check_change(kind, current, old, entry, error))
                return config_blame(kind, entry, error);
        }
    }
    return check_removals(draft, current, error);
}

static json_t *shown(const struct entry_kind *kind, const void *entry)
{
    return entry ? entry_to_json(kind, entry, ENTRY_APPLIED) : json_null();
}

static void add_change(json_t *changes, const struct entry_kind *kind, const void *before,
                       const void *after)
{
    json_array_append_new(changes, json_pack("{ss ss so so}", "kind", kind->noun, "name",
                                             entry_name(after ? after : before), "before",
                                             shown(kind, before), "after", shown(kind, after)));
}

json_t *draft_list_changes(const struct config *draft, const struct config *current)
{
    json_t *changes = json_array();

    for (size_t k = 0; k < ENTRY_KINDS; k++) {
        const struct entry_kind *kind = entry_kinds[k];
        const GPtrArray *before = entry_list(kind, current);
        const GPtrArray *after = entry_list(kind, draft);
        g_autoptr(GHashTable) known = entry_index(kind, current);
        g_autoptr(GHashTable) kept = entry_index(kind, draft);

        for (guint i = 0; i < before->len; i++)
            if (!g_hash_table_contains(kept, entry_name(before->pdata[i])))
                add_change(changes, kind, before->pdata[i], NULL);
        for (guint i = 0; i < after->len; i++) {
            const void *old = g_hash_table_lookup(known, entry_name(after->pdata[i]));

            if (!old || !entry_equal(kind, old, after->pdata[i]))
                add_change(changes, kind, old, after->pdata[i]);
        }
    }
    return changes;
}
