#include "controlplane/api/site/holders.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/config/settings.h"

/* A new holder has work to do before it can vouch for anything, which hides this delay. */
static const struct timeval ASKING_PAUSE = {.tv_usec = 100000};

struct holders {
    const struct api *api;
    char *task;
    uint64_t source;
    const struct holders_handlers *handlers;
    void *context;
    struct event *ticker;
    GHashTable *polls; /* by member: one at a time, so that its answers are in order */
};

struct poll {
    struct holders *holders;
    struct member member;
    struct member_call *call;
};

static void free_poll(void *data)
{
    struct poll *poll = data;

    if (poll->call)
        call_cancel(poll->call);
    g_free(poll->member.name);
    g_free(poll);
}

static void on_answer(void *context, const struct call_outcome *outcome)
{
    struct poll *poll = context;
    const struct holders *holders = poll->holders;
    g_autoptr(GArray) keys = key_ranges_from_json(outcome->result);

    poll->call = NULL;
    g_hash_table_steal(holders->polls, &poll->member.id);
    if (outcome->result)
        holders->handlers->holds(holders->context, &poll->member, keys);
    free_poll(poll);
}

static void ask(struct holders *holders, const struct member *member)
{
    json_auto_t *parameters = json_pack("{sI}", "source", (json_int_t)holders->source);
    struct poll *poll = g_new(struct poll, 1);

    *poll = (struct poll){holders, .member = {member->id, g_strdup(member->name)}};
    poll->call = call_member(holders->api->cluster->calls,
                             &(struct call_request){member->id, "held", parameters,
                                                    QUESTION_PATIENCE_MS, NULL, on_answer, poll});
    g_hash_table_insert(holders->polls, &poll->member.id, poll);
}

static void ask_all(struct holders *holders)
{
    const struct cluster *cluster = holders->api->cluster;

    if (!cluster->calls)
        return;

    g_autoptr(GArray) members = leases_members(cluster->leases);
    for (guint i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);

        if (!g_hash_table_contains(holders->polls, &member->id))
            ask(holders, member);
    }
}

static uint64_t source_of(const struct config *config, const struct task_config *task)
{
    return ((const struct store_config *)config_find(config->stores, task->source))->id;
}

static void on_tick(evutil_socket_t unused, short events, void *context)
{
    struct holders *holders = context;
    const struct config *config = settings_config(holders->api->settings);
    const struct task_config *task = config_find(config->tasks, holders->task);
    g_autofree char *failure = NULL;

    (void)unused;
    (void)events;
    if (task && source_of(config, task) == holders->source)
        ask_all(holders);
    else
        failure = g_strdup_printf("task %s was removed, or its source was reset, meanwhile",
                                  holders->task);
    holders->handlers->tick(holders->context, failure);
}

struct holders *holders_watch(const struct request *request, const struct task_config *task,
                              const struct holders_handlers *handlers, void *context)
{
    struct holders *holders = g_new(struct holders, 1);

    *holders = (struct holders){
        .api = request->api,
        .task = g_strdup(task->name),
        .source = source_of(request->config, task),
        .handlers = handlers,
        .context = context,
        .ticker = event_new(request->api->cluster->options.base, -1, EV_PERSIST, on_tick, holders),
        .polls = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_poll),
    };
    evtimer_add(holders->ticker, &ASKING_PAUSE);
    ask_all(holders);
    return holders;
}

void holders_free(struct holders *holders)
{
    g_hash_table_unref(holders->polls);
    event_free(holders->ticker);
    g_free(holders->task);
    g_free(holders);
}

/* What a member holds after its term has ended, others may hold too. */
void handle_held(const struct request *request)
{
    json_int_t source;

    if (!request_decode(request, "{sI!}", "source", &source))
        return;

    g_autoptr(GArray) keys = lease_term_runs(&request->api->cluster->term)
                                 ? engine_held_keys(request->api->engine, (uint64_t)source)
                                 : key_ranges_new();
    rpc_reply(request->call, key_ranges_to_json(keys));
}
