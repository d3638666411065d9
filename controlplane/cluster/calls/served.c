#include "controlplane/cluster/calls/served.h"

#include "controlplane/base/json_fields.h"

#include <string.h>

enum {
    SERVED_MAX = 4096
};

/* A caller probes many times in this while, unless it is dead, frozen or cut off. */
static const struct timeval CALLER_PATIENCE = {.tv_sec = 10};

struct served_calls {
    const struct calls_options *options;
    struct calls_post *post;
    GHashTable *by_number;
    uint64_t revision;
};

struct served_call {
    uint64_t number;
    uint64_t caller;
    struct served_calls *served;
    struct rpc_call *rpc;
    json_t *deferred; /* what was asked, until this member has its revision */
    struct event *silence;
    uint64_t texts;
    uint64_t sent_bytes;
    uint64_t taken_bytes;
};

static void tell_caller(const struct served_call *call, enum call_letter_kind kind,
                        const char *text)
{
    calls_post_send(call->served->post,
                    &(struct call_letter){kind, call->caller, call->number, call->texts, text});
}

static void forget(struct served_call *call)
{
    g_hash_table_remove(call->served->by_number, &call->number);
    json_decref(call->deferred);
    event_free(call->silence);
    g_free(call);
}

static void send_text(void *client, const char *text)
{
    struct served_call *call = client;

    tell_caller(call, LETTER_TEXT, text);
    call->texts++;
    call->sent_bytes += strlen(text);
}

static void send_answer(void *client, const char *text)
{
    send_text(client, text);
    forget(client);
}

static size_t backlog(const void *client)
{
    const struct served_call *call = client;

    return call->sent_bytes - call->taken_bytes;
}

static const struct rpc_outlet TO_CALLER = {send_answer, send_text, backlog};

static void cancel(struct served_call *call)
{
    struct rpc_call *rpc = call->rpc;
    bool was_deferred = call->deferred != NULL;

    forget(call);
    rpc_client_gone(rpc);
    if (was_deferred)
        rpc_reply(rpc, json_null());
}

static void on_silence(evutil_socket_t unused, short events, void *call)
{
    (void)unused;
    (void)events;
    cancel(call);
}

static void await_probe(struct served_call *call)
{
    if (call->caller != call->served->options->hub->member)
        evtimer_add(call->silence, &CALLER_PATIENCE);
}

static void handle_if_due(struct served_call *call)
{
    const struct served_calls *served = call->served;
    json_int_t revision = json_integer_value(json_object_get(call->deferred, "revision"));

    if (!call->deferred || (uint64_t)revision > served->revision)
        return;

    json_auto_t *asked = g_steal_pointer(&call->deferred);
    const char *method = json_text(asked, "method");
    json_t *parameters = json_object_get(asked, "params");

    if (!method || !json_is_object(parameters))
        rpc_fail(call->rpc, CONTROL_BAD_REQUEST, "the call names no method or parameters");
    else
        served->options->handler(served->options->context, call->rpc, method, parameters);
}

static void admit(struct served_calls *served, const struct call_letter *letter)
{
    struct served_call *call = g_new(struct served_call, 1);
    json_t *asked = json_loads(letter->text, 0, NULL);

    *call = (struct served_call){
        .number = letter->call,
        .caller = letter->member,
        .served = served,
        .rpc = rpc_call_new(&TO_CALLER, call),
        .deferred = asked ? asked : json_object(),
        .silence = evtimer_new(served->options->base, on_silence, call),
    };
    g_hash_table_insert(served->by_number, &call->number, call);
    await_probe(call);
    if (g_hash_table_size(served->by_number) > SERVED_MAX)
        rpc_fail(call->rpc, CONTROL_REFUSED, "it serves %d calls, which is its limit; try later",
                 SERVED_MAX);
    else
        handle_if_due(call);
}

/* A probe counts too, since the letter that said so first may have been lost. */
static void note_taken(struct served_call *call, uint64_t bytes)
{
    if (bytes <= call->taken_bytes || bytes > call->sent_bytes)
        return;
    call->taken_bytes = bytes;
    if (backlog(call) == 0)
        rpc_client_drained(call->rpc);
}

void served_calls_read(struct served_calls *served, const struct call_letter *letter)
{
    struct served_call *call = g_hash_table_lookup(served->by_number, &letter->call);

    if (!call && letter->kind == LETTER_ASK)
        admit(served, letter);
    if (!call && letter->kind == LETTER_PROBE)
        calls_post_send(served->post, &(struct call_letter){LETTER_UNKNOWN, letter->member,
                                                            .call = letter->call});
    if (!call || call->caller != letter->member)
        return;
    if (letter->kind == LETTER_CANCEL) {
        cancel(call);
        return;
    }
    await_probe(call);
    /* One that is put off stays silent, so that its caller does not wait for ever. */
    if (letter->kind == LETTER_PROBE && !call->deferred)
        tell_caller(call, LETTER_ALIVE, NULL);
    note_taken(call, letter->count);
}

/* A handler may end other calls than its own, so they are looked up one by one. */
static void visit_calls(struct served_calls *served, void (*visit)(struct served_call *call))
{
    g_autoptr(GArray) numbers = g_array_new(false, false, sizeof(uint64_t));
    GHashTableIter each;
    void *number;

    g_hash_table_iter_init(&each, served->by_number);
    while (g_hash_table_iter_next(&each, &number, NULL))
        g_array_append_vals(numbers, number, 1);
    for (guint i = 0; i < numbers->len; i++) {
        struct served_call *call =
            g_hash_table_lookup(served->by_number, &g_array_index(numbers, uint64_t, i));

        if (call)
            visit(call);
    }
}

void served_calls_set_revision(struct served_calls *served, uint64_t revision)
{
    served->revision = revision;
    visit_calls(served, handle_if_due);
}

struct served_calls *served_calls_new(const struct calls_options *options, struct calls_post *post)
{
    struct served_calls *served = g_new(struct served_calls, 1);

    *served = (struct served_calls){options, post,
                                    .by_number = g_hash_table_new(g_int64_hash, g_int64_equal)};
    return served;
}

static void dismiss(struct served_call *call)
{
    tell_caller(call, LETTER_UNKNOWN, NULL);
    cancel(call);
}

void served_calls_free(struct served_calls *served)
{
    visit_calls(served, dismiss);
    g_hash_table_unref(served->by_number);
    g_free(served);
}
