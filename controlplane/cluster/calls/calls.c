/* The caller's end of calls. */
#include "controlplane/cluster/calls/calls.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/base/text.h"
#include "controlplane/cluster/calls/served.h"
#include "controlplane/config/entry.h"

#include <string.h>

enum {
    PROBE_MS = 250
};

struct calls {
    struct calls_options options;
    struct calls_post *post;
    struct served_calls *served;
    struct event *revised;
    GHashTable *made; /* by number */
    uint64_t revision;
};

struct member_call {
    uint64_t number; /* random, so that it is no other member's, and none of an earlier run */
    struct calls *calls;
    struct call_request request;
    struct event *prober;
    struct event *acknowledger; /* once for all that one turn of the loop has brought */
    /* Counted in probes: a pause of this member's own is not the other's silence. */
    unsigned silent_ms;
    uint64_t texts;
    uint64_t received_bytes;
    uint64_t taken_bytes;
    bool is_held;
};

static void tell_member(const struct member_call *call, enum call_letter_kind kind,
                        const char *text)
{
    calls_post_send(
        call->calls->post,
        &(struct call_letter){kind, call->request.member, call->number, call->taken_bytes, text});
}

static void free_call(void *call)
{
    event_free(((struct member_call *)call)->prober);
    event_free(((struct member_call *)call)->acknowledger);
    g_free(call);
}

static void end(struct member_call *call, const struct call_outcome *outcome)
{
    struct call_request request = call->request;

    g_hash_table_remove(call->calls->made, &call->number);
    request.done(request.context, outcome);
}

static void give_up(struct member_call *call, const char *reason)
{
    tell_member(call, LETTER_CANCEL, NULL);
    end(call, &(struct call_outcome){.failure = reason, .is_unanswered = true});
}

void call_cancel(struct member_call *call)
{
    tell_member(call, LETTER_CANCEL, NULL);
    g_hash_table_remove(call->calls->made, &call->number);
}

static void acknowledge(evutil_socket_t unused, short events, void *call)
{
    (void)unused;
    (void)events;
    tell_member(call, LETTER_TAKEN, NULL);
}

void call_resume(struct member_call *call)
{
    call->is_held = false;
    if (call->taken_bytes == call->received_bytes)
        return;
    call->taken_bytes = call->received_bytes;
    event_active(call->acknowledger, 0, 0);
}

static void on_probe_due(evutil_socket_t unused, short events, void *context)
{
    struct member_call *call = context;

    (void)unused;
    (void)events;
    call->silent_ms += PROBE_MS;
    if (call->silent_ms >= call->request.patience_ms)
        give_up(call, "it is stopped, overloaded or cut off from NATS");
    else
        tell_member(call, LETTER_PROBE, NULL);
}

static void pass_on(struct member_call *call, json_t *parameters)
{
    const struct calls *calls = call->calls;
    uint64_t number = call->number;
    bool is_taken =
        !call->request.notified || call->request.notified(call->request.context, parameters);

    if (!g_hash_table_contains(calls->made, &number))
        return;
    call->is_held |= !is_taken;
    if (!call->is_held)
        call_resume(call);
}

static void read_text(struct member_call *call, const char *text)
{
    json_auto_t *message = json_loads(text, 0, NULL);
    json_t *parameters = json_object_get(message, "params");
    json_t *result = json_object_get(message, "result");
    const char *refusal = json_text(json_object_get(message, "error"), "message");
    g_autofree char *failure = text_printable(refusal ? refusal : "its answer is malformed");

    call->texts++;
    call->received_bytes += strlen(text);
    if (parameters)
        pass_on(call, parameters);
    else if (json_object_get(result, "subscribed"))
        pass_on(call, result);
    else
        end(call, &(struct call_outcome){result, .failure = result ? NULL : failure});
}

static void read_reply(struct member_call *call, const struct call_letter *letter)
{
    call->silent_ms = 0;
    if (letter->kind == LETTER_RETURNED)
        give_up(call, letter->text);
    else if (letter->kind == LETTER_UNKNOWN || letter->count != call->texts)
        give_up(call, "it has stopped, or NATS lost a message");
    else if (letter->kind == LETTER_TEXT)
        read_text(call, letter->text);
}

static void on_letter(void *context, const struct call_letter *letter)
{
    const struct calls *calls = context;
    struct member_call *call = g_hash_table_lookup(calls->made, &letter->call);

    if (letter->kind < LETTER_TEXT)
        served_calls_read(calls->served, letter);
    else if (call && (letter->kind == LETTER_RETURNED || letter->member == call->request.member))
        read_reply(call, letter);
}

struct member_call *call_member(struct calls *calls, const struct call_request *request)
{
    struct member_call *call = g_new(struct member_call, 1);
    json_auto_t *asked = json_pack("{ss sO sI}", "method", request->method, "params",
                                   request->parameters, "revision", (json_int_t)calls->revision);
    g_autofree char *text = json_dumps(asked, JSON_COMPACT);

    *call = (struct member_call){
        .number = entry_random_id(),
        .calls = calls,
        .request = *request,
        .prober = event_new(calls->options.base, -1, EV_PERSIST, on_probe_due, call),
        .acknowledger = event_new(calls->options.base, -1, 0, acknowledge, call),
    };
    g_hash_table_insert(calls->made, &call->number, call);
    if (request->member != calls->options.hub->member)
        evtimer_add(call->prober, &(struct timeval){.tv_usec = PROBE_MS * 1000L});
    tell_member(call, LETTER_ASK, text);
    return call;
}

static void on_revised(evutil_socket_t unused, short events, void *context)
{
    const struct calls *calls = context;

    (void)unused;
    (void)events;
    served_calls_set_revision(calls->served, calls->revision);
}

void calls_set_revision(struct calls *calls, uint64_t revision)
{
    calls->revision = revision;
    event_active(calls->revised, 0, 0);
}

struct calls *calls_new(const struct calls_options *options)
{
    struct calls *calls = g_new0(struct calls, 1);

    calls->options = *options;
    calls->made = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_call);
    calls->revised = event_new(options->base, -1, 0, on_revised, calls);
    calls->post = calls_post_open(options->base, options->hub, on_letter, calls);
    calls->served = served_calls_new(&calls->options, calls->post);
    return calls;
}

void calls_free(struct calls *calls)
{
    if (!calls)
        return;
    served_calls_free(calls->served);
    g_hash_table_unref(calls->made);
    calls_post_close(calls->post);
    event_free(calls->revised);
    g_free(calls);
}
