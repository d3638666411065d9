#include "controlplane/api/identity.h"

#include "controlplane/api/methods.h"
#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/peer/peers.h"
#include "crypto/site_key.h"

static bool rotate(const struct api *api, const struct config *config, GError **error)
{
    bool is_replaced;

    /* No secret goes through NATS, so the other members could not be given the new key. */
    if (api->cluster)
        return error_set(error,
                         "a cluster's members share one key, which cannot be replaced while "
                         "they run; go back to one daemon, rotate the key there, and set the "
                         "cluster up again");

    int result = site_key_rotate(api->key, api->home->fd, &is_replaced);
    if (!is_replaced)
        return error_set(error, "cannot write a new key in %s: %s; the old key stays in use",
                         api->home->path, g_strerror(-result));
    log_info("replaced the site's key; it is now %s", site_key_word(api->key));
    peers_renew_key(api->peers, config);
    return result == 0 ||
           error_set(error,
                     "a new key is in use, but a power cut may bring back the old one: cannot sync "
                     "%s: %s; mend that, and rotate again",
                     api->home->path, g_strerror(-result));
}

static json_t *names_of_peers(const struct config *config)
{
    json_t *names = json_array();

    for (guint i = 0; i < config->peers->len; i++)
        json_array_append_new(names, json_string(entry_name(config->peers->pdata[i])));
    return names;
}

void handle_id(const struct request *request)
{
    g_autoptr(GError) error = NULL;
    const struct config *config = request->config;
    int is_rotating = false;

    if (!request_decode(request, "{s?b!}", "rotate", &is_rotating))
        return;
    if (is_rotating && !rotate(request->api, config, &error))
        request_refuse(request, error);
    else
        rpc_reply(request->call,
                  json_pack("{ss ss so*}", "site", config->site, "key", request->api->own_key,
                            "peers", is_rotating ? names_of_peers(config) : NULL));
}
