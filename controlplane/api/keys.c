#include "controlplane/api/keys.h"

#include "controlplane/api/methods.h"
#include "controlplane/api/restores.h"
#include "controlplane/api/site/site.h"
#include "controlplane/base/text.h"
#include "controlplane/config/paths.h"
#include "controlplane/engine.h"

/* The bytes that `text` stands for, to be g_free()d. NULL ends the call. */
static char *decode_bytes(const struct request *request, const char *name, const char *text)
{
    char *bytes = text_unescape(text);

    if (!bytes)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "\"%s\" must have each backslash doubled, and no NUL", name);
    return bytes;
}

/* The same, as a key of `store`. */
static char *decode_key(const struct request *request, const struct store_config *store,
                        const char *name, const char *text)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *path = decode_bytes(request, name, text);
    char *key = path ? config_key_of(store, path, &error) : NULL;

    if (error)
        request_refuse(request, error);
    return key;
}

void handle_stat(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const char *name;
    const char *path;

    if (!request_decode(request, "{ss ss!}", "store", &name, "key", &path))
        return;

    const struct store_config *store = request_require_keys(request, name);
    g_autofree char *key = store ? decode_key(request, store, "key", path) : NULL;
    if (!key)
        return;
    if (request_is_for_site(request)) {
        site_stat(request);
        return;
    }

    json_t *facts = request->is_from_member && !member_holds_key(request, store, key)
                        ? json_null()
                        : engine_stat(request->api->engine, name, key, &error);
    if (facts)
        rpc_reply(request->call, facts);
    else
        request_refuse(request, error);
}

/* NULL ends the call. */
static const struct store_config *require_history(const struct request *request, const char *name)
{
    const struct store_config *store = request_require_keys(request, name);

    if (store && store_is_bucket(store->location)) {
        rpc_fail(request->call, CONTROL_REFUSED,
                 "store %s is a bucket, whose history is its own versioning; restore with the "
                 "server's tools",
                 name);
        return NULL;
    }
    if (!store || store->accept[0])
        return store;
    rpc_fail(request->call, CONTROL_REFUSED,
             "store %s is a source, which keeps no history; restore from its replica, at that site",
             name);
    return NULL;
}

void handle_restore(const struct request *request)
{
    const char *name;
    const char *given_prefix = "";
    const char *given_to;
    json_int_t at;

    if (!request_decode(request, "{ss s?s sI ss!}", "store", &name, "prefix", &given_prefix, "at",
                        &at, "to", &given_to))
        return;

    const struct store_config *store = require_history(request, name);
    g_autofree char *prefix = store ? decode_key(request, store, "prefix", given_prefix) : NULL;
    g_autofree char *to = prefix ? decode_bytes(request, "to", given_to) : NULL;
    if (to && at < 0)
        rpc_fail(request->call, CONTROL_BAD_PARAMETERS,
                 "\"at\" must be seconds since 1970, 0 or more");
    else if (to)
        restores_start(request->api->restores, request->config,
                       &(struct restore_order){name, prefix, at, to}, request->call);
}
