#include "controlplane/cluster/cluster.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/cluster/calls/calls.h"
#include "controlplane/cluster/relay/relay.h"
#include "controlplane/cluster/shared/config.h"
#include "controlplane/cluster/shared/member_file.h"
#include "controlplane/config/settings.h"

#include <inttypes.h>
#include <string.h>

#define OTHER_KEY                                                                             \
    "this member lacks the site's key, so it sends to no peer; copy site.key from the first " \
    "member's home to its own, and restart it"

enum {
    HOST_NAME_BYTES = 100
};

/* NATS takes no dot in a name. No two sites get the same token. */
static char *token_of(const char *site)
{
    GString *token = g_string_new(site);

    g_string_replace(token, "_", "__", 0);
    g_string_replace(token, ".", "_-", 0);
    return g_string_free(token, FALSE);
}

const char *cluster_site_key(const struct cluster *cluster)
{
    return cluster->site_key;
}

bool cluster_has_site_key(const struct cluster *cluster)
{
    return cluster->knows_site && strcmp(cluster->site_key, cluster->options.own_key) == 0;
}

static void set_record(struct cluster *cluster, struct shared_record *record)
{
    shared_record_ref(record);
    shared_record_unref(cluster->record);
    cluster->record = record;
    g_strlcpy(cluster->site_key, record->key, sizeof(cluster->site_key));
}

/* NATS has it, so a home that cannot keep it stops nothing. */
static void keep_record(struct cluster *cluster, struct shared_record *record)
{
    g_autoptr(GError) error = NULL;

    set_record(cluster, record);
    cluster->knows_site = true;
    if (!member_file_save(cluster->options.home, cluster->hub.member, record, &error))
        log_warning("%s", error->message);
}

static bool may_change(void *context, GError **error)
{
    const struct cluster *cluster = context;

    return !cluster->trouble || error_set(error, "nothing was changed: %s", cluster->trouble);
}

static bool share(void *context, const struct config *candidate, GError **error)
{
    struct cluster *cluster = context;
    g_autoptr(owned_record) next = shared_record_follow(cluster->record, candidate, error);

    if (!next || !shared_config_propose(cluster->shared, cluster->record, next, error))
        return false;
    keep_record(cluster, next);
    return true;
}

void cluster_apply(struct cluster *cluster, const struct config *config)
{
    /* A home that may yet be refused must not outrank the site. */
    uint64_t revision = cluster->leases ? cluster->record->revision : 0;

    relay_apply(cluster->relay, config, revision);
    engine_apply(cluster->engine, config);
    if (!cluster->leases)
        return;
    leases_apply(cluster->leases, config, revision, cluster_has_site_key(cluster));
    calls_set_revision(cluster->calls, revision);
}

static void on_leading(void *relay, uint64_t store, bool is_leading)
{
    relay_lead(relay, store, is_leading);
}

static void join(struct cluster *cluster)
{
    engine_suspend(cluster->engine, NULL);
    cluster->leases = leases_start(&(struct leases_options){
        .base = cluster->options.base,
        .hub = &cluster->hub,
        .engine = cluster->engine,
        .term = &cluster->term,
        .lease_seconds = cluster->options.lease_seconds,
        .leads = on_leading,
        .context = cluster->relay,
    });
    cluster->calls = calls_new(&(struct calls_options){
        .base = cluster->options.base,
        .hub = &cluster->hub,
        .leases = cluster->leases,
        .handler = cluster->handler,
        .context = cluster->handler_context,
    });
    cluster_apply(cluster, settings_config(cluster->options.settings));
    log_info("joined site %s as member %016" PRIx64, cluster->hub.site, cluster->hub.member);
}

static void note_trouble(struct cluster *cluster, const char *trouble)
{
    if (g_strcmp0(trouble, cluster->trouble) == 0)
        return;
    if (trouble)
        log_warning("the configuration cannot be changed: %s", trouble);
    else
        log_info("the configuration can be changed again");
    g_free(cluster->trouble);
    cluster->trouble = g_strdup(trouble);
}

/* False if this daemon cannot be a member. */
static bool follow_site(struct cluster *cluster, GError **error)
{
    g_autoptr(GError) trouble = NULL;
    g_autoptr(owned_record) standing = shared_config_look(cluster->shared, &trouble);

    note_trouble(cluster, trouble ? trouble->message : NULL);
    if (trouble && !error_is_outage(trouble))
        return error_set(error, "%s", trouble->message);
    if (standing && (standing != cluster->record || !cluster->knows_site)) {
        keep_record(cluster, standing);
        settings_adopt(cluster->options.settings, standing->config);
    }
    return true;
}

static void on_news(void *context)
{
    struct cluster *cluster = context;
    g_autoptr(GError) error = NULL;

    if (!follow_site(cluster, &error))
        cluster->options.refused(cluster->options.context, error);
    else if (!cluster->leases && cluster->trouble)
        engine_suspend(cluster->engine, cluster->trouble);
    else if (!cluster->leases)
        join(cluster);
}

static bool read_home(struct cluster *cluster, GError **error)
{
    const struct cluster_options *options = &cluster->options;
    g_autoptr(owned_record) record = NULL;

    if (!member_file_load(options->home, cluster->hub.site, &cluster->hub.member, &record, error))
        return false;
    cluster->knows_site = record != NULL;
    if (record)
        settings_adopt(options->settings, record->config);
    else
        record = shared_record_found(settings_config(options->settings), options->own_key, error);
    if (record)
        set_record(cluster, record);
    else
        g_prefix_error(error, "this home cannot be a member's: ");
    return record != NULL;
}

static bool reach_nats(struct cluster *cluster, GError **error)
{
    struct hub *hub = &cluster->hub;
    g_autofree char *name = g_strdup_printf("spated %s %s", hub->site, hub->member_name);
    const struct shared_config_options options = {cluster->options.base, hub, on_news, cluster};

    cluster->shared = shared_config_new(&options, cluster->record);
    hub->link =
        nats_link_open(cluster->options.address, name, shared_config_wake, cluster->shared, error);
    if (!hub->link)
        return false;
    shared_config_start(cluster->shared);
    return follow_site(cluster, error);
}

struct cluster *cluster_open(const struct cluster_options *options, GError **error)
{
    struct cluster *cluster = g_new0(struct cluster, 1);
    const char *site = settings_config(options->settings)->site;

    cluster->options = *options;
    cluster->hub = (struct hub){
        .site = g_strdup(site),
        .token = token_of(site),
        .member_name =
            g_strdup_printf("%.*s:%u", HOST_NAME_BYTES, g_get_host_name(), options->port),
        .replicas = options->address->replicas,
    };
    if (read_home(cluster, error) && reach_nats(cluster, error)) {
        settings_share(options->settings, &(struct settings_sharing){may_change, share, cluster});
        return cluster;
    }
    cluster_stop(cluster);
    cluster_free(cluster);
    return NULL;
}

void cluster_enlist(struct cluster *cluster, struct engine *engine)
{
    cluster->engine = engine;
    cluster->relay = relay_new(&cluster->hub);
    cluster->membership = (struct membership){
        .member = cluster->hub.member,
        .term = &cluster->term,
        .open_feed = relay_open_feed,
        .doubt = relay_doubt,
        .replay = relay_replay,
        .context = cluster->relay,
    };
    engine_enlist(engine, &cluster->membership);
}

void cluster_start(struct cluster *cluster, rpc_handler_fn *handler, void *context)
{
    cluster->handler = handler;
    cluster->handler_context = context;
    on_news(cluster);
}

void cluster_catch_up(struct cluster *cluster, bool is_hurried, void (*done)(void *context),
                      void *context)
{
    shared_config_catch_up(cluster->shared, is_hurried, done, context);
}

const char *cluster_warning(const struct cluster *cluster)
{
    bool has_peers = settings_config(cluster->options.settings)->peers->len > 0;

    if (cluster->trouble)
        return cluster->leases ? cluster->trouble : NULL;
    return has_peers && !cluster_has_site_key(cluster) ? OTHER_KEY : NULL;
}

json_t *cluster_member_status(const struct cluster *cluster)
{
    const struct hub *hub = &cluster->hub;
    json_t *status = cluster->leases ? leases_status(cluster->leases)
                                     : json_pack("{so ss ss ss? s{}}", "id",
                                                 json_sprintf("%016" PRIx64, hub->member), "name",
                                                 hub->member_name, "state", "paused", "reason",
                                                 cluster->trouble, "ranges");

    json_object_set_new(status, "warning", json_pack("s?", cluster_warning(cluster)));
    return status;
}

void cluster_stop(struct cluster *cluster)
{
    if (!cluster)
        return;
    if (cluster->hub.link)
        nats_link_hurry(cluster->hub.link);
    if (cluster->shared)
        shared_config_stop(cluster->shared);
    g_clear_pointer(&cluster->calls, calls_free);
    if (cluster->leases)
        leases_stop(cluster->leases);
}

void cluster_leave(struct cluster *cluster)
{
    if (!cluster)
        return;
    g_clear_pointer(&cluster->relay, relay_free);
    g_clear_pointer(&cluster->leases, leases_free);
}

void cluster_free(struct cluster *cluster)
{
    if (!cluster)
        return;
    g_clear_pointer(&cluster->hub.link, nats_link_close);
    g_clear_pointer(&cluster->shared, shared_config_free);
    shared_record_unref(cluster->record);
    g_free(cluster->trouble);
    g_free((char *)cluster->hub.site);
    g_free((char *)cluster->hub.token);
    g_free((char *)cluster->hub.member_name);
    g_free(cluster);
}
