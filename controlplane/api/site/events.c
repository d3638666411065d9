/*
 * `events` in a cluster: for its client, this member subscribes at every member. While the client
 * is behind, nothing is acknowledged, so each member drops and counts as it would for a client of
 * its own.
 */
#include "controlplane/api/events.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/site/gather.h"
#include "controlplane/api/site/site.h"
#include "controlplane/cluster/calls/calls.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/steward/fields.h"

static const struct timeval RENEWAL_PAUSE = {.tv_usec = 250000};

struct audience {
    const struct api *api;
    struct rpc_call *call;
    struct event *renewer;
    GHashTable *taps;   /* by member */
    int64_t answer_due; /* even if a member is yet to be heard */
    bool is_answered;
};

enum tap_state {
    TAP_NEW,
    TAP_HEARD,
    TAP_LOST,
};

struct tap {
    struct audience *audience;
    struct member member;
    struct member_call *call; /* NULL between tries */
    enum tap_state state;
    char *failure; /* why it is lost */
};

static void free_tap(void *data)
{
    struct tap *tap = data;

    if (tap->call)
        call_cancel(tap->call);
    g_free(tap->member.name);
    g_free(tap->failure);
    g_free(tap);
}

static void free_audience(void *context)
{
    struct audience *audience = context;

    g_hash_table_unref(audience->taps);
    event_free(audience->renewer);
    g_free(audience);
}

static void tell(const struct tap *tap, json_t *event)
{
    field_text(event, "member", tap->member.name);

    g_autofree char *text = rpc_notification("event", event);
    rpc_notify(tap->audience->call, text);
}

static void tell_state(const struct tap *tap)
{
    json_auto_t *event = event_of_site("member", json_pack("{ss?}", "reason", tap->failure));

    tell(tap, event);
}

static void on_drained(void *context)
{
    g_autoptr(GList) taps = g_hash_table_get_values(((struct audience *)context)->taps);

    for (const GList *link = taps; link; link = link->next)
        if (((struct tap *)link->data)->call)
            call_resume(((struct tap *)link->data)->call);
}

/* As a rule, the client hears every member from the answer on. */
static void answer_if_ready(struct audience *audience)
{
    g_autoptr(GList) taps = g_hash_table_get_values(audience->taps);

    for (const GList *link = taps; link; link = link->next)
        if (((const struct tap *)link->data)->state == TAP_NEW &&
            g_get_monotonic_time() < audience->answer_due)
            return;
    audience->is_answered = true;
    rpc_subscribe(audience->call, json_pack("{sb}", "subscribed", true), on_drained);
    for (const GList *link = taps; link; link = link->next)
        if (((const struct tap *)link->data)->state == TAP_LOST)
            tell_state(link->data);
}

/* `failure` is NULL if it is heard. */
static void change_state(struct tap *tap, const char *failure)
{
    enum tap_state state = failure ? TAP_LOST : TAP_HEARD;

    if (state == tap->state)
        return;
    tap->state = state;
    g_free(tap->failure);
    tap->failure = g_strdup(failure);
    if (tap->audience->is_answered)
        tell_state(tap);
    else
        answer_if_ready(tap->audience);
}

static bool on_event(void *context, json_t *event)
{
    struct tap *tap = context;

    if (json_object_get(event, "subscribed"))
        change_state(tap, NULL);
    else if (tap->audience->is_answered)
        tell(tap, event);
    return rpc_backlog(tap->audience->call) < EVENTS_BACKLOG_BYTES;
}

static void on_ended(void *context, const struct call_outcome *outcome)
{
    struct tap *tap = context;
    struct audience *audience = tap->audience;

    tap->call = NULL;
    if (audience->is_answered || tap->member.id != audience->api->cluster->hub.member) {
        change_state(tap, outcome->failure ? outcome->failure : "its answer is malformed");
        return;
    }
    rpc_fail(audience->call, CONTROL_REFUSED, "%s", outcome->failure);
    free_audience(audience);
}

static void subscribe(struct audience *audience, const struct member *member)
{
    struct tap *tap = g_hash_table_lookup(audience->taps, &member->id);
    json_auto_t *none = json_object();

    if (!tap) {
        tap = g_new(struct tap, 1);
        *tap = (struct tap){audience, .member = {member->id, g_strdup(member->name)}};
        g_hash_table_insert(audience->taps, &tap->member.id, tap);
    }
    if (!tap->call)
        tap->call = call_member(audience->api->cluster->calls,
                                &(struct call_request){member->id, "events", none, WORK_PATIENCE_MS,
                                                       on_event, on_ended, tap});
}

static gboolean has_left(void *member, void *tap, void *unused)
{
    (void)member;
    (void)unused;
    return ((const struct tap *)tap)->call == NULL;
}

static void renew(evutil_socket_t unused, short events, void *context)
{
    struct audience *audience = context;
    g_autoptr(GArray) members = leases_members(audience->api->cluster->leases);

    (void)unused;
    (void)events;
    for (guint i = 0; i < members->len; i++)
        subscribe(audience, &g_array_index(members, struct member, i));
    g_hash_table_foreach_remove(audience->taps, has_left, NULL);
    if (!audience->is_answered)
        answer_if_ready(audience);
}

void site_events(const struct request *request)
{
    if (!site_require_joined(request))
        return;

    struct audience *audience = g_new(struct audience, 1);
    *audience = (struct audience){
        .api = request->api,
        .call = request->call,
        .renewer = event_new(request->api->cluster->options.base, -1, EV_PERSIST, renew, audience),
        .answer_due = g_get_monotonic_time() + QUESTION_PATIENCE_MS * G_TIME_SPAN_MILLISECOND,
        .taps = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_tap),
    };
    rpc_on_cancel(request->call, free_audience, audience);
    evtimer_add(audience->renewer, &RENEWAL_PAUSE);
    renew(-1, 0, audience);
}
