/* `status` in a cluster. Counts are those of all members; a state is the worst where it matters. */
#include "controlplane/steward/status.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/api/web.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/cluster/calls/merge.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/steward/fields.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/store/key_sets.h"

#include <inttypes.h>

/* Of peers, stores and targets, each from the best to the worst. */
static const char *const STATES[] = {"up",      "down",        "ready",   "scanning",
                                     "opening", "missing",     "in-sync", "syncing",
                                     "paused",  "unreachable", "blocked"};

/* The state of one thing at the members. */
struct worst {
    const char *state; /* NULL before the first */
    const char *reason;
    const char *member;
    bool is_unanimous;
};

static size_t rank_of(const char *state)
{
    size_t rank = 0;

    while (rank < G_N_ELEMENTS(STATES) && g_strcmp0(STATES[rank], state) != 0)
        rank++;
    return rank;
}

static void weigh(struct worst *worst, const struct answer *answer, const json_t *entry)
{
    struct worst found = {json_text(entry, "state"), json_text(entry, "reason"), answer->name,
                          true};

    if (!found.state)
        return;
    if (worst->state)
        found.is_unanimous = worst->is_unanimous && strcmp(worst->state, found.state) == 0 &&
                             g_strcmp0(worst->reason, found.reason) == 0;
    if (!worst->state || rank_of(found.state) > rank_of(worst->state))
        *worst = found;
    worst->is_unanimous = found.is_unanimous;
}

static void set_worst(json_t *entry, const struct worst *worst)
{
    g_autofree char *reason =
        worst->reason && !worst->is_unanimous
            ? g_strdup_printf("at member %s: %s", worst->member, worst->reason)
            : g_strdup(worst->reason);

    if (worst->state)
        status_set_state(entry, worst->state, reason);
}

static json_t *entry_at(const struct answer *answer, const char *list, const json_t *own)
{
    return json_find(json_object_get(answer->result, list), "name", json_text(own, "name"));
}

/* Not every member has them all: one without the site's key has no peers. */
static void merge_named(const struct answers *answers, json_t *status, const char *list)
{
    json_t *sums = json_array();
    json_t *sum;

    for (size_t i = 0; i < answers->count; i++)
        merge_lists(sums, json_object_get(answers->each[i].result, list), "name");
    for (size_t i = 0; (sum = json_array_get(sums, i)); i++) {
        struct worst worst = {0};

        for (size_t j = 0; j < answers->count; j++)
            weigh(&worst, &answers->each[j], entry_at(&answers->each[j], list, sum));
        set_worst(sum, &worst);
    }
    json_object_set_new(status, list, sums);
}

/* Takes what a member holds of the task's source out of `unheld`. Returns whether there is any. */
static bool take_held(const struct answer *answer, const json_t *task, GArray *unheld)
{
    g_autoptr(GArray) held = key_ranges_from_json(
        json_object_get(json_object_get(answer->result, "held"), json_text(task, "source")));

    key_sets_subtract(unheld, held);
    return held->len > 0;
}

static void note_unheld(json_t *target, const GArray *unheld)
{
    json_object_set_new(target, "unheld", json_boolean(unheld->len > 0));
    if (unheld->len == 0 || rank_of(json_text(target, "state")) > rank_of("syncing"))
        return;

    g_autofree char *keys = key_ranges_describe(unheld);
    g_autofree char *reason = g_strdup_printf("no member that answered holds %s", keys);
    status_set_state(target, "syncing", reason);
}

static void merge_target(const struct answers *answers, const json_t *task, json_t *sum)
{
    g_autoptr(GArray) unheld = key_ranges_all();
    struct worst worst = {0};

    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->each[i];
        json_t *target = json_find(json_object_get(entry_at(answer, "tasks", task), "targets"),
                                   "target", json_text(sum, "target"));

        if (answer != answers->own)
            merge_fields(sum, target);
        if (target && take_held(answer, task, unheld))
            weigh(&worst, answer, target);
    }
    set_worst(sum, &worst);
    note_unheld(sum, unheld);
}

/* What the operator has paused needs no reason. */
static void settle_target(const struct answers *answers, const json_t *task, json_t *target,
                          const char *trouble)
{
    const struct task_config *config =
        config_find(answers->request.config->tasks, json_text(task, "name"));

    if (config && config->paused)
        status_set_state(target, "paused", NULL);
    else if (trouble)
        status_set_state(target, "paused", trouble);
    if (g_strcmp0(json_text(target, "state"), "syncing") != 0)
        field_text(target, "limited_by", NULL);
}

static void merge_tasks(const struct answers *answers, const json_t *status, const char *trouble)
{
    const json_t *task;
    json_t *target;

    for (size_t i = 0; (task = json_array_get(json_object_get(status, "tasks"), i)); i++) {
        for (size_t j = 0; (target = json_array_get(json_object_get(task, "targets"), j)); j++) {
            merge_target(answers, task, target);
            settle_target(answers, task, target, trouble);
        }
    }
}

static json_t *describe_member(const struct answer *answer)
{
    json_t *member = json_object_get(answer->result, "member");
    g_autofree char *id = g_strdup_printf("%016" PRIx64, answer->member);

    if (json_is_object(member))
        return json_incref(member);
    member = json_pack("{ss}", "id", id);
    field_text(member, "name", answer->name);
    status_set_state(member, "silent", answer->failure);
    json_object_update_new(member, json_pack("{s{} sn si}", "ranges", "warning", "keys", 0));
    return member;
}

static void on_answers(const struct answers *answers)
{
    static const char *const COUNTERS[] = {"refused", "port_drops", "http", "cores",
                                           "recent_errors"};

    if (!answers->own->result) {
        rpc_fail(answers->request.call, CONTROL_REFUSED, "%s", answers->own->failure);
        return;
    }

    g_autofree char *trouble = site_trouble(answers->request.api);
    json_t *status = json_deep_copy(answers->own->result);
    json_t *members = json_array();

    merge_named(answers, status, "peers");
    merge_named(answers, status, "stores");
    merge_tasks(answers, status, trouble);
    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->each[i];
        json_auto_t *counters = json_object();

        for (size_t j = 0; j < G_N_ELEMENTS(COUNTERS); j++)
            json_object_set(counters, COUNTERS[j], json_object_get(answer->result, COUNTERS[j]));
        if (answer != answers->own)
            merge_fields(status, counters);
        json_array_append_new(members, describe_member(answer));
    }
    json_object_set_new(status, "members", members);
    json_object_del(status, "held");
    if (!json_is_object(json_object_get(status, "http")))
        web_status(NULL, status);
    field_text(status, "member", answers->own->name);
    rpc_reply(answers->request.call, status);
}

static void sign_each(const json_t *list, const json_t *member)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        json_object_set(json_array_get(list, i), "member", json_object_get(member, "name"));
}

void member_complete_status(const struct request *request, json_t *status)
{
    const struct cluster *cluster = request->api->cluster;
    json_t *member = cluster_member_status(cluster);
    json_t *held = json_object();
    uint64_t keys = 0;

    for (guint i = 0; i < request->config->stores->len; i++) {
        const struct store_config *store = request->config->stores->pdata[i];
        const json_t *shown = json_find(json_object_get(status, "stores"), "name", store->name);

        if (store->accept[0])
            continue;

        g_autoptr(GArray) set = engine_held_keys(request->api->engine, store->id);
        json_object_set_new(held, store->name, key_ranges_to_json(set));
        keys += (uint64_t)json_integer_value(json_object_get(shown, "keys"));
    }
    field_number(member, "keys", keys);
    sign_each(json_object_get(status, "cores"), member);
    sign_each(json_object_get(status, "recent_errors"), member);
    json_object_set_new(status, "member", member);
    json_object_set_new(status, "held", held);
}

void site_status(const struct request *request)
{
    gather(request, &(struct question){"status", .patience_ms = QUESTION_PATIENCE_MS,
                                       .answered = on_answers});
}

void site_status_alone(const struct request *request, json_t *own)
{
    const struct hub *hub = &request->api->cluster->hub;
    g_autofree char *name = g_strdup(hub->member_name);
    struct answer answer = {hub->member, name, .result = own};

    on_answers(&(struct answers){*request, 1, &answer, &answer});
    json_decref(own);
}
