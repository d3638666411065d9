/*
 * `conflicts` in a cluster, where each member lists what it has kept aside itself. In place of one
 * number that says how many are `left`, a page has one for each member.
 */
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/cluster/calls/merge.h"
#include "controlplane/steward/conflict_list.h"
#include "controlplane/steward/fields.h"

#include <inttypes.h>

static char *id_of(uint64_t member)
{
    return g_strdup_printf("%016" PRIx64, member);
}

/* A member that has joined since the first page has none left. */
static json_t *page_parameters(const json_t *parameters, uint64_t member)
{
    const json_t *members = json_object_get(parameters, "members");
    g_autofree char *id = id_of(member);
    json_t *own = json_pack("{sO}", "store", json_object_get(parameters, "store"));

    if (members)
        json_object_set_new(own, "left",
                            json_integer(json_integer_value(json_object_get(members, id))));
    return own;
}

static json_t *rows_of(const struct answer *answer)
{
    return json_object_get(answer->result, "conflicts");
}

static const char *first_time_of(const struct answer *answer)
{
    return json_text(json_array_get(rows_of(answer), 0), "time");
}

/* False if no member has any more. */
static bool move_newest(const struct answers *answers, json_t *rows)
{
    const struct answer *newest = answers->own;

    for (size_t i = 0; i < answers->count; i++)
        if (g_strcmp0(first_time_of(&answers->each[i]), first_time_of(newest)) > 0)
            newest = &answers->each[i];
    return json_array_append(rows, json_array_get(rows_of(newest), 0)) == 0 &&
           json_array_remove(rows_of(newest), 0) == 0;
}

/* No member's page is used up before this one is full, so the order holds across pages. */
static void on_pages(const struct answers *answers)
{
    g_autofree char *failure = answers_failure(answers);
    json_t *rows = json_array();
    json_t *members = json_object();
    json_t *page =
        json_pack("{sO so so}", "store", json_object_get(answers->request.parameters, "store"),
                  "conflicts", rows, "members", members);
    uint64_t all_left = 0;

    while (json_array_size(rows) < CONFLICT_PAGE && move_newest(answers, rows))
        continue;
    for (size_t i = 0; i < answers->count; i++) {
        const struct answer *answer = &answers->each[i];
        g_autofree char *id = id_of(answer->member);
        uint64_t left = (uint64_t)json_integer_value(json_object_get(answer->result, "left")) +
                        json_array_size(rows_of(answer));

        field_number(members, id, left);
        all_left += left;
    }
    field_number(page, "left", all_left);
    field_text(page, "failure", failure);
    rpc_reply(answers->request.call, page);
}

void site_list_conflicts(const struct request *request)
{
    gather(request, &(struct question){"conflicts", page_parameters, WORK_PATIENCE_MS, on_pages});
}

static void on_cleared(const struct answers *answers)
{
    g_autofree char *failure = answers_failure(answers);

    if (failure) {
        rpc_fail(answers->request.call, CONTROL_REFUSED,
                 "not all of the list was cleared, so run this again: %s", failure);
        return;
    }

    json_t *sum = json_object();
    for (size_t i = 0; i < answers->count; i++)
        merge_fields(sum, answers->each[i].result);
    rpc_reply(answers->request.call, sum);
}

void site_clear_conflicts(const struct request *request)
{
    gather(request, &(struct question){"conflicts", .patience_ms = WORK_PATIENCE_MS,
                                       .answered = on_cleared});
}
