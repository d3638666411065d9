#include "controlplane/api/site/gather.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/calls.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/config/settings.h"

struct asking {
    struct gathering *gathering;
    struct answer *answer;
    struct member_call *call; /* NULL once it has ended */
};

struct gathering {
    struct answers answers;
    void (*answered)(const struct answers *answers);
    size_t outstanding;
    struct asking askings[];
};

bool request_is_for_site(const struct request *request)
{
    return request->api->cluster && !request->is_from_member;
}

char *site_trouble(const struct api *api)
{
    char *trouble = nats_link_trouble(api->cluster->hub.link);

    if (trouble || api->cluster->calls)
        return trouble;
    return g_strdup(api->cluster->trouble ? api->cluster->trouble : "it is joining");
}

bool site_require_joined(const struct request *request)
{
    if (request->api->cluster->calls)
        return true;

    g_autofree char *trouble = site_trouble(request->api);
    rpc_fail(request->call, CONTROL_REFUSED, "this member has not joined its site: %s", trouble);
    return false;
}

static void free_gathering(void *context)
{
    struct gathering *gathering = context;
    struct answers *answers = &gathering->answers;

    for (size_t i = 0; i < answers->count; i++) {
        if (gathering->askings[i].call)
            call_cancel(gathering->askings[i].call);
        g_free(answers->each[i].name);
        g_free(answers->each[i].failure);
        json_decref(answers->each[i].result);
    }
    json_decref(answers->request.parameters);
    g_free(answers->each);
    g_free(gathering);
}

static void on_done(void *context, const struct call_outcome *outcome)
{
    struct asking *asking = context;
    struct gathering *gathering = asking->gathering;
    struct request *request = &gathering->answers.request;

    asking->call = NULL;
    asking->answer->result = json_incref(outcome->result);
    asking->answer->failure = g_strdup(outcome->failure);
    asking->answer->is_unanswered = outcome->is_unanswered;
    if (--gathering->outstanding > 0)
        return;
    request->config = settings_config(request->api->settings);
    gathering->answered(&gathering->answers);
    free_gathering(gathering);
}

static void ask(struct asking *asking, const struct question *question)
{
    const struct request *request = &asking->gathering->answers.request;
    uint64_t member = asking->answer->member;
    json_auto_t *parameters = question->parameters_for
                                  ? question->parameters_for(request->parameters, member)
                                  : json_incref(request->parameters);

    asking->gathering->outstanding++;
    asking->call =
        call_member(request->api->cluster->calls,
                    &(struct call_request){member, question->method, parameters,
                                           question->patience_ms, NULL, on_done, asking});
}

static int by_name(const void *a, const void *b)
{
    return strcmp(((const struct member *)a)->name, ((const struct member *)b)->name);
}

void gather(const struct request *request, const struct question *question)
{
    if (!site_require_joined(request))
        return;

    const struct cluster *cluster = request->api->cluster;
    g_autofree char *trouble = site_trouble(request->api);
    g_autoptr(GArray) members = leases_members(cluster->leases);
    struct gathering *gathering =
        g_malloc0(sizeof(*gathering) + members->len * sizeof(struct asking));

    gathering->answered = question->answered;
    gathering->answers =
        (struct answers){*request, members->len, .each = g_new0(struct answer, members->len)};
    json_incref(request->parameters);
    rpc_on_cancel(request->call, free_gathering, gathering);
    g_array_sort(members, by_name);
    for (guint i = 0; i < members->len; i++) {
        const struct member *member = &g_array_index(members, struct member, i);
        struct answer *answer = &gathering->answers.each[i];

        *answer = (struct answer){member->id, .name = g_strdup(member->name)};
        gathering->askings[i] = (struct asking){gathering, .answer = answer};
        if (member->id == cluster->hub.member)
            gathering->answers.own = answer;
        else
            answer->is_unanswered = trouble != NULL;
        if (answer->is_unanswered)
            answer->failure = g_strdup(trouble);
        else
            ask(&gathering->askings[i], question);
    }
}

char *answers_failure(const struct answers *answers)
{
    const struct answer *first = NULL;
    size_t others = 0;

    for (const struct answer *each = answers->each; each < answers->each + answers->count; each++) {
        if (!each->result && first)
            others++;
        else if (!each->result)
            first = each;
    }
    if (!first)
        return NULL;

    g_autofree char *more = others ? g_strdup_printf(" and %zu more", others) : g_strdup("");
    return g_strdup_printf("member %s%s %s: %s", first->name, more,
                           first->is_unanswered ? "did not answer" : "failed", first->failure);
}

json_t *only_the_name(const json_t *parameters, uint64_t member)
{
    (void)member;
    return json_pack("{sO}", "name", json_object_get(parameters, "name"));
}
