/*
 * `verify` in a cluster. Each key is given to one member that holds it, and their batches are
 * passed on. A part that is cut short is verified anew by its next holder, unless rows of it have
 * reached the client, which would then get them twice.
 */
#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/holders.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/cluster/calls/merge.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/steward/fields.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/store/key_sets.h"

enum {
    /* Twice what it takes for a dead member's ranges to move on. */
    HOLDER_PATIENCE_SECONDS = 30,
    NEW_BEGINNINGS_MAX = 256,
};

struct site_verify {
    const struct api *api;
    struct rpc_call *call;
    json_t *parameters;
    struct holders *holders;
    GArray *unassigned;
    GArray *unseen; /* nobody has held these since `watched_since` */
    int64_t watched_since;
    unsigned new_beginnings;
    GPtrArray *parts;
    json_t *targets; /* the counts of the parts that have ended */
    bool is_equal;
};

/* One member's verify of some keys. A member has one at a time. */
struct part {
    struct site_verify *verify;
    struct member member;
    GArray *keys;
    struct member_call *call;
    json_t *targets; /* its counts so far */
    bool has_told;
};

static void free_part(void *data)
{
    struct part *part = data;

    if (part->call)
        call_cancel(part->call);
    g_array_unref(part->keys);
    json_decref(part->targets);
    g_free(part->member.name);
    g_free(part);
}

static void free_verify(void *context)
{
    struct site_verify *verify = context;

    holders_free(verify->holders);
    g_ptr_array_unref(verify->parts);
    g_array_unref(verify->unassigned);
    g_array_unref(verify->unseen);
    json_decref(verify->targets);
    json_decref(verify->parameters);
    g_free(verify);
}

/* With the counts of the whole site, and the rows of a member's batch if there is one. */
static json_t *site_batch(const struct site_verify *verify, const json_t *members_batch, bool done)
{
    json_t *targets = json_deep_copy(verify->targets);
    json_t *findings = json_array();
    json_t *files = json_array();

    for (guint i = 0; i < verify->parts->len; i++)
        merge_lists(targets, ((const struct part *)verify->parts->pdata[i])->targets, "target");
    json_array_extend(findings, json_object_get(members_batch, "findings"));
    json_array_extend(files, json_object_get(members_batch, "files"));
    return json_pack("{so so so sb}", "findings", findings, "files", files, "targets", targets,
                     "done", done);
}

static void finish(struct site_verify *verify, const char *failure)
{
    json_t *batch = site_batch(verify, NULL, true);

    json_object_set_new(batch, "equal", json_boolean(verify->is_equal && !failure));
    field_text(batch, "failure", failure);
    rpc_reply(verify->call, batch);
    free_verify(verify);
}

static bool has_rows(const json_t *batch, const char *list)
{
    return json_array_size(json_object_get(batch, list)) > 0;
}

/* The member sends no more until the client has read this. */
static bool on_batch(void *context, json_t *batch)
{
    struct part *part = context;

    part->has_told |= has_rows(batch, "findings") || has_rows(batch, "files");
    json_decref(part->targets);
    part->targets = json_incref(json_object_get(batch, "targets"));

    json_auto_t *merged = site_batch(part->verify, batch, false);
    g_autofree char *text = rpc_notification("verifying", merged);
    rpc_notify(part->verify->call, text);
    return false;
}

static void on_drained(void *context)
{
    const struct site_verify *verify = context;

    for (guint i = 0; i < verify->parts->len; i++)
        call_resume(((struct part *)verify->parts->pdata[i])->call);
}

static void begin_anew(struct part *part)
{
    struct site_verify *verify = part->verify;

    for (guint i = 0; i < part->keys->len; i++)
        key_ranges_add(verify->unassigned, &g_array_index(part->keys, struct key_range, i));
    g_ptr_array_remove_fast(verify->parts, part);
}

/* NULL if it went to its end; else to be g_free()d. */
static char *why_cut_short(const struct part *part, const struct call_outcome *outcome)
{
    if (outcome->is_unanswered)
        return g_strdup_printf("member %s did not answer during the verify: %s; run it again",
                               part->member.name, outcome->failure);
    if (json_is_true(json_object_get(outcome->result, "keys_lost")))
        return g_strdup_printf("member %s lost some of its keys during the verify; run it again",
                               part->member.name);
    return NULL;
}

static void on_part_done(void *context, const struct call_outcome *outcome)
{
    struct part *part = context;
    struct site_verify *verify = part->verify;
    json_t *last = outcome->result;
    g_autofree char *cut = why_cut_short(part, outcome);
    const char *failure = last ? json_text(last, "failure") : outcome->failure;

    part->call = NULL;
    /* Findings are never thrown away: they may tell of repairs. */
    if (cut && !part->has_told && !has_rows(last, "findings") &&
        verify->new_beginnings++ < NEW_BEGINNINGS_MAX) {
        begin_anew(part);
        return;
    }
    if (last)
        on_batch(part, last);
    verify->is_equal &= json_is_true(json_object_get(last, "equal"));
    merge_lists(verify->targets, part->targets, "target");
    g_ptr_array_remove_fast(verify->parts, part);
    if (cut || failure || (verify->parts->len == 0 && verify->unassigned->len == 0))
        finish(verify, cut ? cut : failure);
}

static void begin_part(struct site_verify *verify, const struct member *member, GArray *keys)
{
    json_auto_t *parameters = json_copy(verify->parameters);
    struct part *part = g_new(struct part, 1);

    *part = (struct part){verify, {member->id, g_strdup(member->name)}, .keys = g_array_ref(keys)};
    json_object_set_new(parameters, "keys", key_ranges_to_json(keys));
    part->call =
        call_member(verify->api->cluster->calls,
                    &(struct call_request){member->id, "verify", parameters, WORK_PATIENCE_MS,
                                           on_batch, on_part_done, part});
    g_ptr_array_add(verify->parts, part);
    key_sets_subtract(verify->unassigned, keys);
}

static bool may_begin_at(const struct site_verify *verify, uint64_t member)
{
    for (guint i = 0; i < verify->parts->len; i++)
        if (((const struct part *)verify->parts->pdata[i])->member.id == member)
            return false;
    return verify->parts->len < VERIFY_PARTS_MAX;
}

static void on_holds(void *context, const struct member *member, const GArray *held)
{
    struct site_verify *verify = context;
    g_autoptr(GArray) keys = key_ranges_common(held, verify->unassigned);

    key_sets_subtract(verify->unseen, held);
    if (keys->len > 0 && may_begin_at(verify, member->id))
        begin_part(verify, member, keys);
}

/* NULL unless keys have been without a holder for too long; else to be g_free()d. */
static char *check_patience(struct site_verify *verify)
{
    int64_t now = g_get_monotonic_time();

    if (now - verify->watched_since < (int64_t)HOLDER_PATIENCE_SECONDS * G_USEC_PER_SEC)
        return NULL;

    g_autoptr(GArray) unseen = verify->unseen;
    g_autoptr(GArray) unheld = key_ranges_common(unseen, verify->unassigned);

    verify->unseen = key_ranges_all();
    verify->watched_since = now;
    if (unheld->len == 0)
        return NULL;

    g_autofree char *keys = key_ranges_describe(unheld);
    g_autofree char *trouble = site_trouble(verify->api);
    return g_strdup_printf("for %d seconds, no member that answered has held %s; %s",
                           HOLDER_PATIENCE_SECONDS, keys, trouble ? trouble : "see `spate status`");
}

static void on_tick(void *context, const char *failure)
{
    g_autofree char *unheld = check_patience(context);

    if (failure || unheld)
        finish(context, failure ? failure : unheld);
}

void site_verify(const struct request *request, const struct task_config *task)
{
    static const struct holders_handlers handlers = {on_holds, on_tick};
    g_autofree char *trouble = site_trouble(request->api);

    if (trouble) {
        rpc_fail(request->call, CONTROL_REFUSED, "cannot verify task %s: %s", task->name, trouble);
        return;
    }

    struct site_verify *verify = g_new(struct site_verify, 1);
    *verify = (struct site_verify){
        .api = request->api,
        .call = request->call,
        .parameters = json_incref(request->parameters),
        .holders = holders_watch(request, task, &handlers, verify),
        .unassigned = key_ranges_all(),
        .unseen = key_ranges_all(),
        .watched_since = g_get_monotonic_time(),
        .parts = g_ptr_array_new_with_free_func(free_part),
        .targets = json_array(),
        .is_equal = true,
    };
    rpc_on_cancel(request->call, free_verify, verify);
    rpc_on_drained(request->call, on_drained);
}
