#include "controlplane/api/verifies.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/engine.h"

struct verification {
    struct rpc_call *call;
    struct engine_order *order;
};

static void on_batch(void *context, json_t *batch)
{
    struct verification *verification = context;

    if (json_is_true(json_object_get(batch, "done"))) {
        rpc_reply(verification->call, json_incref(batch));
        g_free(verification);
        return;
    }

    g_autofree char *text = rpc_notification("verifying", batch);
    rpc_notify(verification->call, text);
}

static void on_drained(void *context)
{
    engine_resume_verify(((struct verification *)context)->order);
}

static void on_gone(void *context)
{
    engine_cancel_order(((struct verification *)context)->order);
    g_free(context);
}

static void start(const struct request *request, struct verify_request wanted)
{
    g_autoptr(GError) error = NULL;
    struct verification *verification = g_new(struct verification, 1);

    verification->call = request->call;
    verification->order =
        engine_verify(request->api->engine, wanted, on_batch, verification, &error);
    if (!verification->order) {
        request_refuse(request, error);
        g_free(verification);
        return;
    }
    rpc_on_cancel(request->call, on_gone, verification);
    rpc_on_drained(request->call, on_drained);
}

void handle_verify(const struct request *request)
{
    const char *name;
    int repair = false;
    int extras = false;
    int force = false;
    int report = false;
    json_t *ranges = NULL;

    if (!request_decode(
            request, request->is_from_member ? "{ss s?b s?b s?b s?b so!}" : "{ss s?b s?b s?b s?b!}",
            "task", &name, "repair", &repair, "extras", &extras, "force", &force, "report", &report,
            "keys", &ranges))
        return;

    const struct task_config *task = request_require(request, &task_entries, name);
    g_autoptr(GArray) keys = ranges ? key_ranges_from_json(ranges) : NULL;

    if (!task)
        return;
    if ((extras || force) && !repair)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS, "\"%s\" needs \"repair\"",
                 extras ? "extras" : "force");
    else if (request_is_for_site(request))
        site_verify(request, task);
    else
        start(request, (struct verify_request){.task = name,
                                               .repair = repair,
                                               .extras = extras,
                                               .force = force,
                                               .report = report,
                                               .keys = keys});
}
