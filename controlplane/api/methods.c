#include "controlplane/api/methods.h"

#include "controlplane/api/checks.h"
#include "controlplane/api/configuration.h"
#include "controlplane/api/conflicts.h"
#include "controlplane/api/entries.h"
#include "controlplane/api/identity.h"
#include "controlplane/api/keys.h"
#include "controlplane/api/progress.h"
#include "controlplane/api/roles.h"
#include "controlplane/api/site/site.h"
#include "controlplane/api/verifies.h"
#include "controlplane/api/web.h"
#include "controlplane/base/version.h"
#include "controlplane/config/settings.h"

#include <string.h>

static const struct method {
    const char *name;
    void (*handle)(const struct request *request);
    const struct entry_kind *kind;
    /* It tells no secret, changes nothing, and starts no work that outlasts its answer, */
    bool is_read_only;
    const char *unless; /* but for when this parameter is given, and not false */
} methods[] = {
    {.name = "id", .handle = handle_id, .is_read_only = true, .unless = "rotate"},
    {.name = "peer.add", .handle = handle_add, .kind = &peer_entries},
    {.name = "peer.list", .handle = handle_list, .kind = &peer_entries, .is_read_only = true},
    {.name = "peer.set", .handle = handle_set, .kind = &peer_entries},
    {.name = "peer.remove", .handle = handle_remove, .kind = &peer_entries},
    {.name = "store.add", .handle = handle_add, .kind = &store_entries},
    {.name = "store.list", .handle = handle_list, .kind = &store_entries, .is_read_only = true},
    {.name = "store.set", .handle = handle_set, .kind = &store_entries},
    {.name = "store.remove", .handle = handle_remove, .kind = &store_entries},
    {.name = "store.rescan", .handle = handle_rescan, .kind = &store_entries},
    {.name = "store.reset", .handle = handle_reset, .kind = &store_entries},
    {.name = "store.token", .handle = handle_token, .kind = &store_entries},
    {.name = "task.add", .handle = handle_task_add, .kind = &task_entries},
    {.name = "task.list", .handle = handle_list, .kind = &task_entries, .is_read_only = true},
    {.name = "task.set", .handle = handle_set, .kind = &task_entries},
    {.name = "task.remove", .handle = handle_remove, .kind = &task_entries},
    {.name = "task.pause", .handle = handle_pause, .kind = &task_entries},
    {.name = "task.resume", .handle = handle_resume, .kind = &task_entries},
    {.name = "stat", .handle = handle_stat, .is_read_only = true},
    {.name = "events", .handle = handle_events, .is_read_only = true},
    {.name = "restore", .handle = handle_restore},
    {.name = "status", .handle = handle_status, .is_read_only = true},
    {.name = "wait", .handle = handle_wait},
    {.name = "conflicts", .handle = handle_conflicts, .is_read_only = true, .unless = "clear"},
    {.name = "verify", .handle = handle_verify},
    {.name = "doctor", .handle = handle_doctor},
    {.name = "bench", .handle = handle_bench},
    {.name = "promote", .handle = handle_promote},
    {.name = "demote", .handle = handle_demote},
    {.name = "export", .handle = handle_export, .is_read_only = true},
    {.name = "apply", .handle = handle_apply},
};

/* All that one member of a cluster can ask of another. None changes the configuration. */
static const struct method member_methods[] = {
    {.name = "held", .handle = handle_held},
    {.name = "status", .handle = handle_status},
    {.name = "wait", .handle = handle_wait_within},
    {.name = "verify", .handle = handle_verify},
    {.name = "stat", .handle = handle_stat},
    {.name = "events", .handle = handle_events},
    {.name = "conflicts", .handle = handle_conflicts},
    {.name = "store.rescan", .handle = handle_rescan, .kind = &store_entries},
    {.name = "store.sample", .handle = handle_sample, .kind = &store_entries},
    {.name = "task.confirm_deletes", .handle = handle_confirm_deletes, .kind = &task_entries},
};

static void dispatch(struct request request, const char *method, const struct method *table,
                     size_t count)
{
    request.config = settings_config(request.api->settings);
    for (size_t i = 0; i < count; i++) {
        if (strcmp(table[i].name, method) == 0) {
            request.kind = table[i].kind;
            table[i].handle(&request);
            return;
        }
    }
    rpc_fail(request.call, CONTROL_UNKNOWN_METHOD, "spated %s has no method \"%.80s\"%s",
             SPATE_VERSION, method, request.is_from_member ? " for members" : "");
}

bool api_is_read_only(const char *method, const json_t *parameters)
{
    for (const struct method *row = methods; row < methods + G_N_ELEMENTS(methods); row++) {
        if (strcmp(row->name, method) != 0)
            continue;

        const json_t *change = row->unless ? json_object_get(parameters, row->unless) : NULL;
        return row->is_read_only && (!change || json_is_false(change));
    }
    return false;
}

void api_handle(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    dispatch((struct request){context, .call = call, .parameters = parameters}, method, methods,
             G_N_ELEMENTS(methods));
}

void api_handle_member(void *context, struct rpc_call *call, const char *method, json_t *parameters)
{
    dispatch(
        (struct request){context, .call = call, .parameters = parameters, .is_from_member = true},
        method, member_methods, G_N_ELEMENTS(member_methods));
}
