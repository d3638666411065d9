#include "controlplane/api/configuration.h"

#include "controlplane/api/methods.h"
#include "controlplane/config/application.h"
#include "controlplane/config/draft.h"
#include "controlplane/config/volumes.h"

#include <string.h>

void handle_export(const struct request *request)
{
    if (!request_decode(request, "{!}"))
        return;

    json_t *result =
        json_pack("{ss ss}", "site", request->config->site, "key", request->api->own_key);
    for (size_t k = 0; k < ENTRY_KINDS; k++)
        json_object_set_new(result, entry_kinds[k]->plural,
                            entry_list_to_json(entry_kinds[k], request->config, ENTRY_APPLIED));
    rpc_reply(request->call, result);
}

/* A call that is answered later. */
struct pending {
    struct rpc_call *call;
    json_t *result;
};

static void on_applied(void *context, json_t *changes, const GError *error)
{
    g_autofree struct pending *pending = context;
    json_auto_t *result = pending->result;

    if (changes) {
        json_object_set(result, "changes", changes);
        rpc_reply(pending->call, json_incref(result));
    } else {
        request_refuse(&(struct request){.call = pending->call}, error);
    }
}

/* What `task add` or `task set` would say. */
static void add_task_notices(json_t *notices, const struct config *draft,
                             const struct config *current)
{
    struct config with_new_stores = *current;
    g_autoptr(GHashTable) known = entry_index(&task_entries, current);

    with_new_stores.stores = draft->stores;
    for (guint i = 0; i < draft->tasks->len; i++) {
        const struct task_config *task = draft->tasks->pdata[i];
        const struct task_config *old = g_hash_table_lookup(known, task->name);
        g_autofree char *notice = old && entry_equal(&task_entries, old, task)
                                      ? NULL
                                      : config_task_notice(task, &with_new_stores);

        if (notice)
            json_array_append_new(notices, json_string(notice));
    }
}

static json_t *list_notices(const struct request *request, const struct config *draft,
                            const char *key)
{
    json_t *notices = json_array();

    if (key && strcmp(key, request->api->own_key) != 0)
        json_array_append_new(
            notices,
            json_sprintf("This site's key is not the one in the file. Peers that know that one "
                         "refuse this site until its site.key is back in the home, or they run "
                         "`spate peer set %s --key %s`.",
                         draft->site, request->api->own_key));
    add_task_notices(notices, draft, request->config);
    return notices;
}

void handle_apply(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *site;
    const char *key = NULL;
    json_t *list;
    int is_dry_run = false;

    if (!request_decode(request, "{ss s?s s?o s?o s?o s?b!}", "site", &site, "key", &key, "peers",
                        &list, "stores", &list, "tasks", &list, "dry_run", &is_dry_run))
        return;

    struct config *draft = draft_read(request->parameters, request->config, &error);
    if (!draft) {
        request_refuse(request, error);
        return;
    }

    struct pending *pending = g_new(struct pending, 1);
    *pending =
        (struct pending){request->call, json_pack("{sb so}", "dry_run", is_dry_run, "notices",
                                                  list_notices(request, draft, key))};
    application_start(request->api->settings, draft, is_dry_run, on_applied, pending);
}
