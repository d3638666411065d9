#include "tests/unit/peer/sites.h"

#include "controlplane/config/address.h"
#include "controlplane/peer/endpoint.h"
#include "dataplane/dataplane.h"

#include <event2/thread.h>

enum {
    PATIENCE_SECONDS = 30,
    BUDGET = 8 << 20,
};

static GPtrArray *sites;
static GPtrArray *keys;
static int64_t deadline;

static void peer_site_free(void *argument)
{
    struct peer_site *site = argument;

    peer_site_stop(site);
    dataplane_free(site->options.dataplane);
    event_base_free(site->options.base);
    config_free(site->config);
    g_free(site->reason);
    g_free(site);
}

int sites_set_up(void **state)
{
    sites = g_ptr_array_new_with_free_func(peer_site_free);
    keys = g_ptr_array_new_with_free_func((GDestroyNotify)site_key_free);
    sites_tear_down(state);
    return evthread_use_pthreads();
}

int sites_tear_down(void **state)
{
    (void)state;
    g_ptr_array_set_size(sites, 0);
    g_ptr_array_set_size(keys, 0);
    deadline = g_get_monotonic_time() + PATIENCE_SECONDS * G_TIME_SPAN_SECOND;
    return 0;
}

const struct site_key *sites_key(void)
{
    g_ptr_array_add(keys, site_key_generate());
    return keys->pdata[keys->len - 1];
}

struct sockaddr_storage sites_address(const char *host, uint16_t port)
{
    struct sockaddr_storage address;

    assert_true(config_listen_address(host, &address, NULL));
    endpoint_set_port(&address, port);
    return address;
}

static void on_link_changed(void *context, const char *peer, const char *reason)
{
    struct peer_site *site = context;

    (void)peer;
    g_free(site->reason);
    site->reason = g_strdup(reason);
    site->reports++;
    site->ups += !reason;
}

static struct peer_site *make_site(const char *host, const struct site_key *key, unsigned cores)
{
    struct peer_site *site = g_new0(struct peer_site, 1);
    const struct dataplane_options dataplane = {.nic = "udp",
                                                .listen = sites_address(host, 0),
                                                .send_budget = BUDGET,
                                                .receive_budget = BUDGET,
                                                .cores = cores};
    char error[512] = "";

    site->config = config_new("here");
    site->options = (struct peers_options){
        .base = event_base_new(),
        .dataplane = dataplane_new(&dataplane, error, sizeof(error)),
        .key = key,
        .listen = dataplane.listen,
        .link_changed = on_link_changed,
        .context = site,
    };
    assert_string_equal(error, "");
    g_ptr_array_add(sites, site);
    peer_site_start(site);
    return site;
}

struct peer_site *peer_site_at(const char *host, const struct site_key *key)
{
    return make_site(host, key, 1);
}

struct peer_site *peer_site_with_cores(unsigned cores)
{
    return make_site("127.0.0.1", sites_key(), cores);
}

struct peer_site *peer_site_new(void)
{
    return peer_site_with_cores(1);
}

void peer_site_stop(struct peer_site *site)
{
    g_clear_pointer(&site->peers, peers_free);
}

void peer_site_start(struct peer_site *site)
{
    g_autoptr(GError) error = NULL;

    site->peers = peers_new(&site->options, &error);
    assert_string_equal(error ? error->message : "", "");
    endpoint_set_port(&site->options.listen, peers_port(site->peers));
    peers_apply(site->peers, site->config);
}

void peer_site_trust_key(struct peer_site *site, const char *name, const struct site_key *key,
                         const char *host, uint16_t port)
{
    struct peer_config *peer = g_new0(struct peer_config, 1);

    peer->name = g_strdup(name);
    peer->key = g_strdup(site_key_word(key));
    peer->address = host ? g_strdup_printf("%s:%u", host, port) : NULL;
    g_ptr_array_set_size(site->config->peers, 0);
    g_ptr_array_add(site->config->peers, peer);
    peers_apply(site->peers, site->config);
}

void peer_site_trust(struct peer_site *site, const struct peer_site *other, const char *host)
{
    peer_site_trust_key(site, "other", other->options.key, host,
                        endpoint_port(&other->options.listen));
}

void peer_site_trust_nobody(struct peer_site *site)
{
    g_ptr_array_set_size(site->config->peers, 0);
    peers_apply(site->peers, site->config);
}

json_t *peer_site_status(const struct peer_site *site)
{
    json_t *status = json_object();

    peers_status(site->peers, status);
    return status;
}

json_int_t peer_site_refused(const struct peer_site *site, const char *cause)
{
    json_auto_t *status = peer_site_status(site);
    json_int_t count;

    assert_int_equal(json_unpack(status, "{s{sI}}", "refused", cause, &count), 0);
    return count;
}

void sites_turn(void)
{
    for (unsigned i = 0; i < sites->len; i++) {
        const struct peer_site *site = sites->pdata[i];

        if (!site->frozen)
            event_base_loop(site->options.base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
    }
}

void sites_wait(void)
{
    if (g_get_monotonic_time() > deadline)
        fail_msg("what the test waits for did not happen");
    sites_turn();
    g_usleep(200);
}

void sites_run_for(unsigned milliseconds)
{
    int64_t end = g_get_monotonic_time() + milliseconds * G_TIME_SPAN_MILLISECOND;

    while (g_get_monotonic_time() < end)
        sites_wait();
}

void sites_wait_for_link(const struct peer_site *one, const struct peer_site *other)
{
    while (one->reason || other->reason)
        sites_wait();
}

void sites_wait_for_reason(const struct peer_site *site, const char *part)
{
    while (!site->reason || !strstr(site->reason, part))
        sites_wait();
}
