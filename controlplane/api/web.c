#include "controlplane/api/web.h"

#include "controlplane/api/health.h"
#include "controlplane/api/http.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/scrapes.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/cluster/relay/relay.h"
#include "controlplane/config/settings.h"
#include "controlplane/config/tokens.h"
#include "controlplane/engine.h"

#include <string.h>

#define FEEDS "/feeds/"
#define METRICS "/metrics"
#define HEALTH "/healthz"
#define BEARER "Bearer "

enum {
    PATIENCE_MS = 10 * 1000,
};

struct web {
    const struct api *api;
    struct event_base *base;
    struct http_server *server;
    struct scrapes *scrapes;
    GQueue relayed; /* struct posting */
    uint64_t unauthorized;
    uint64_t put_off;
};

struct posting {
    struct web *web;
    struct http_call *call;
    /* In a cluster, the outcome comes on another thread. */
    struct event *ended;
    enum delivery_outcome outcome;
};

static bool is_authorized(const struct store_config *store, const char *given)
{
    if (!store || store->feed != FEED_WEBHOOK || !given)
        return false;
    if (g_ascii_strncasecmp(given, BEARER, strlen(BEARER)) == 0)
        given += strlen(BEARER);
    return config_token_matches(store, given);
}

static void on_delivered(void *context, enum delivery_outcome outcome)
{
    g_autofree struct posting *posting = context;

    posting->web->put_off += outcome == DELIVERY_TRY_AGAIN;
    if (outcome == DELIVERY_DURABLE)
        http_answer(posting->call, STATUS_OK, "ok");
    else if (outcome == DELIVERY_MALFORMED)
        http_answer(posting->call, STATUS_BAD_REQUEST,
                    "this is no S3 event notification: JSON with \"Records\"");
    else
        http_answer(posting->call, STATUS_UNAVAILABLE,
                    "the store cannot take this now; try again, and see `spate status`");
}

static void on_relayed(void *context, enum delivery_outcome outcome)
{
    struct posting *posting = context;

    posting->outcome = outcome;
    event_active(posting->ended, 0, 0);
}

static void end_relayed(evutil_socket_t unused, short events, void *context)
{
    struct posting *posting = context;

    (void)unused;
    (void)events;
    g_queue_remove(&posting->web->relayed, posting);
    event_free(posting->ended);
    on_delivered(posting, posting->outcome);
}

static void deliver(struct web *web, const struct store_config *store, struct http_call *call,
                    struct bytes body)
{
    g_autoptr(GBytes) message = g_bytes_new(body.data, body.length);
    struct posting *posting = g_new(struct posting, 1);

    *posting = (struct posting){.web = web, .call = call};
    if (!web->api->cluster) {
        engine_deliver(web->api->engine, store, message, on_delivered, posting);
        return;
    }
    posting->ended = event_new(web->base, -1, 0, end_relayed, posting);
    g_queue_push_tail(&web->relayed, posting);
    relay_deliver(web->api->cluster->relay, store, message, on_relayed, posting);
}

static void serve_feed(struct web *web, struct http_call *call, const struct http_request *request)
{
    const struct store_config *store =
        config_find(settings_config(web->api->settings)->stores, request->path + strlen(FEEDS));

    /* One answer for both, so that nobody learns the names of stores. */
    if (!is_authorized(store, request->authorization)) {
        web->unauthorized++;
        http_answer(call, STATUS_UNAUTHORIZED,
                    "no such feed, or not its token; see `spate store token`");
        return;
    }
    http_trust(call);
    if (request->is_post)
        deliver(web, store, call, request->body);
    else
        http_answer(call, STATUS_OK, "ok");
}

static void serve_monitor(const struct web *web, struct http_call *call,
                          const struct http_request *request)
{
    const char *fault = daemon_fault(web->api);

    /* Left open, the connection would be dropped before the next scrape, and counted. */
    http_hang_up(call);
    if (request->is_post)
        http_answer(call, STATUS_BAD_METHOD, "use GET");
    else if (strcmp(request->path, METRICS) == 0)
        scrapes_serve(web->scrapes, call);
    else
        http_answer(call, fault ? STATUS_UNAVAILABLE : STATUS_OK, fault ?: "ok");
}

static void serve(void *context, struct http_call *call, const struct http_request *request)
{
    struct web *web = context;

    if (g_str_has_prefix(request->path, FEEDS))
        serve_feed(web, call, request);
    else if (strcmp(request->path, METRICS) == 0 || strcmp(request->path, HEALTH) == 0)
        serve_monitor(web, call, request);
    else
        http_answer(call, STATUS_NOT_FOUND,
                    "there are only " METRICS ", " HEALTH " and " FEEDS "STORE");
}

struct web *web_listen(struct event_base *base, const struct sockaddr_storage *address,
                       const struct api *api, GError **error)
{
    struct web *web = g_new0(struct web, 1);

    web->api = api;
    web->base = base;
    web->server =
        http_listen(&(struct http_options){base, *address, serve, web, PATIENCE_MS}, error);
    if (web->server)
        web->scrapes = scrapes_new(api);
    else
        g_clear_pointer(&web, g_free);
    return web;
}

void web_close(struct web *web)
{
    if (!web)
        return;
    while (web->relayed.head)
        end_relayed(-1, 0, web->relayed.head->data);
    scrapes_free(web->scrapes);
    http_close(web->server);
    g_free(web);
}

static void note_deaf_stores(const json_t *stores)
{
    json_t *store;

    for (size_t i = 0; (store = json_array_get(stores, i)); i++) {
        if (g_strcmp0(json_text(store, "feed"), "webhook") == 0)
            json_object_set_new(
                store, "feed_reason",
                json_string("no webhook can arrive; start spated with --http HOST:PORT"));
    }
}

void web_status(const struct web *web, json_t *status)
{
    if (!web) {
        note_deaf_stores(json_object_get(status, "stores"));
        json_object_set_new(status, "http", json_null());
        return;
    }
    json_object_set_new(status, "http",
                        json_pack("{sI sI sI}", "unauthorized", (json_int_t)web->unauthorized,
                                  "put_off", (json_int_t)web->put_off, "dropped_connections",
                                  (json_int_t)http_dropped(web->server)));
}

/* Returns the store as it is saved, or NULL. */
static const struct store_config *renew_token(const struct request *request,
                                              const struct store_config *store, GError **error)
{
    struct store_config *changed = entry_copy(&store_entries, store);

    config_renew_token(changed);
    return settings_replace(request->api->settings, &store_entries, changed, error);
}

void handle_token(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    int rotating = false;

    if (!request_decode(request, "{ss s?b!}", "name", &name, "rotate", &rotating))
        return;

    const struct store_config *store = request_require(request, &store_entries, name);
    if (!store)
        return;
    if (store->feed != FEED_WEBHOOK) {
        rpc_fail(request->call, CONTROL_REFUSED,
                 "store %s has no webhook; a bucket gets one with `spate store set %s --feed "
                 "webhook`",
                 name, name);
        return;
    }
    if (!rotating && !store->token && store->token_sha256) {
        rpc_fail(request->call, CONTROL_REFUSED,
                 "only the member that made the token of store %s has it; ask there, or make a "
                 "new one with --rotate",
                 name);
        return;
    }
    if (rotating || !store->token)
        store = renew_token(request, store, &error);
    if (store)
        rpc_reply(request->call, json_pack("{ss ss+ ss}", "store", name, "path", FEEDS, name,
                                           "token", store->token));
    else
        request_refuse(request, error);
}
