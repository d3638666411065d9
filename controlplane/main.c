/* spated: starts the parts of a site in order, runs the control thread, and stops them in reverse.
 */
#include "controlplane/api/catch_up.h"
#include "controlplane/api/dry_runs.h"
#include "controlplane/api/events.h"
#include "controlplane/api/methods.h"
#include "controlplane/api/restores.h"
#include "controlplane/api/roles.h"
#include "controlplane/api/web.h"
#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/base/version.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/cluster/shared/member_file.h"
#include "controlplane/config/file.h"
#include "controlplane/config/options.h"
#include "controlplane/config/settings.h"
#include "controlplane/doctor/doctor.h"
#include "controlplane/engine.h"
#include "controlplane/peer/peers.h"
#include "controlplane/service/manager.h"
#include "controlplane/service/watchdog.h"
#include "controlplane/volume/nbd/server.h"
#include "crypto/site_key.h"
#include "dataplane/dataplane.h"
#include "nic/address.h"
#include "nic/runtime.h"

#include <errno.h>
#include <event2/thread.h>
#include <fcntl.h>
#include <malloc.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    EXIT_USAGE = 2,
    ERROR_SIZE = 512,
    /* Each arena keeps what its threads freed, so many would multiply the memory in use. */
    MALLOC_ARENAS = 4,
    /* Batches come and go all the time, and fresh pages for each would have to be faulted in. */
    MALLOC_KEEPS = 8 << 20,
};

struct site {
    struct event_base *base;
    struct event *stop_signal;
    struct home *home;
    struct site_key *key;
    struct settings *settings;
    struct cluster *cluster; /* or NULL */
    GError *refusal;         /* of the cluster, to have this member */
    struct engine *engine;
    struct dataplane *dataplane;
    struct nbd_server *nbd;
    struct peers *peers;
    struct events *events;
    struct restores *restores;
    struct roles *roles;
    struct api api;
    struct rpc_server *server;
};

/* Were standard error closed, a user's file could take its number, and our log with it. */
static void occupy_standard_descriptors(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

/* libmongoc makes them as it is loaded, and each daemon that is killed would leave them behind. */
static void unshare_mongoc_counters(void)
{
    g_autofree char *name = g_strdup_printf("/mongoc-%d", getpid());

    shm_unlink(name);
}

static void prepare_process(void)
{
    struct rlimit files;

    occupy_standard_descriptors();
    unshare_mongoc_counters();
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    mallopt(M_ARENA_MAX, MALLOC_ARENAS);
    mallopt(M_TRIM_THRESHOLD, MALLOC_KEEPS);
    mallopt(M_MMAP_THRESHOLD, MALLOC_KEEPS / 2);
    /*
     * A thread that is woken then waits for the running one's turn to end, and finds a batch of
     * work instead of one chunk. A policy that the operator chose stays.
     */
    if (sched_getscheduler(0) == SCHED_OTHER)
        sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    umask(0077);
}

/* Comes before any thread, so that all but the cores inherit the CPUs that remain, if any do. */
static bool dedicate_cpus(const struct daemon_options *options, GError **error)
{
    char fault[ERROR_SIZE];
    cpu_set_t others;

    if (options->cpu_count == 0)
        return true;
    if (runtime_pin(options->cpus, options->cpu_count, fault, sizeof fault) < 0)
        return error_set(error, "%s", fault);
    if (sched_getaffinity(0, sizeof others, &others) != 0)
        return true;
    for (unsigned i = 0; i < options->cpu_count; i++)
        CPU_CLR(options->cpus[i], &others);
    if (CPU_COUNT(&others) > 0)
        sched_setaffinity(0, sizeof others, &others);
    return true;
}

static void on_stop_signal(evutil_socket_t signals, short events, void *base)
{
    (void)signals;
    (void)events;
    event_base_loopbreak(base);
}

/* Comes before any thread, so that all inherit the mask and no system call is interrupted. */
static bool start_loop(struct site *site, GError **error)
{
    sigset_t stopping;

    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stopping, NULL);
    evthread_use_pthreads();
    site->base = event_base_new();

    int signals = site->base ? signalfd(-1, &stopping, SFD_CLOEXEC) : -1;
    if (signals < 0)
        return error_set(error, "cannot start the event loop: %s", g_strerror(errno));
    site->stop_signal = event_new(site->base, signals, EV_READ, on_stop_signal, site->base);
    event_add(site->stop_signal, NULL);
    return true;
}

static void apply(void *context, const struct config *config)
{
    struct site *site = context;
    struct cluster *cluster = site->cluster;

    /* A member catches up with its site before anything runs. */
    if (!site->peers)
        return;

    g_autoptr(owned_config) no_peers =
        cluster && !cluster_has_site_key(cluster) ? config_new(config->site) : NULL;
    if (cluster)
        cluster_apply(cluster, config);
    else
        engine_apply(site->engine, config);
    peers_apply(site->peers, no_peers ? no_peers : config);
    manager_tell_config(config);
}

static bool take_sample(void *context, const char *store, struct sample *sample, GError **error)
{
    return engine_sample(((struct site *)context)->engine, store, sample, error);
}

static bool open_key(struct site *site, GError **error)
{
    char fault[ERROR_SIZE];
    bool is_lost = !home_has(site->home, "site.key") && home_has(site->home, "config.json");

    site->key = site_key_open(site->home->path, fault, sizeof fault);
    if (!site->key)
        return error_set(error, "%s", fault);
    if (is_lost)
        log_warning("%s/site.key was missing, so there is a new key; put the old file back and "
                    "restart, or give each peer this one with `spate peer set`: %s",
                    site->home->path, site_key_word(site->key));
    return true;
}

static bool open_home(struct site *site, const struct daemon_options *options, GError **error)
{
    site->home = home_open(options->home, error);
    if (!site->home || (!options->cluster && !member_file_check_absent(site->home->path, error)))
        return false;
    if (!open_key(site, error))
        return false;

    const struct settings_options settings = {
        .base = site->base,
        .home = site->home->path,
        .site = options->site,
        .own_key = site_key_word(site->key),
        .changed = apply,
        .sample = take_sample,
        .context = site,
        .has_http = options->http.ss_family != AF_UNSPEC,
        .needs_site = options->cluster != NULL,
    };
    site->settings = settings_open(&settings, error);
    return site->settings != NULL;
}

static void on_refused(void *context, const GError *error)
{
    struct site *site = context;

    if (!site->refusal)
        site->refusal = g_error_copy(error);
    event_active(site->stop_signal, EV_READ, 0);
}

static bool open_cluster(struct site *site, const struct daemon_options *options, GError **error)
{
    if (!options->cluster)
        return true;

    const struct cluster_options cluster = {
        .base = site->base,
        .address = options->cluster,
        .home = site->home->path,
        .own_key = site_key_word(site->key),
        .port = ntohs(address_port(&options->listen)),
        .lease_seconds = options->lease_seconds,
        .settings = site->settings,
        .refused = on_refused,
        .context = site,
    };
    site->cluster = cluster_open(&cluster, error);
    return site->cluster != NULL;
}

static bool start_engine(struct site *site, const struct daemon_options *options, GError **error)
{
    char fault[ERROR_SIZE];

    store_set_memory(options->memory / 2);
    site->engine = engine_new(site->base, site->home->path, options->memory / 2,
                              settings_config(site->settings), error);
    if (!site->engine)
        return false;
    if (site->cluster)
        cluster_enlist(site->cluster, site->engine);
    else if (engine_remembers_stores(site->engine) && !config_check_present(site->home, error))
        return false;

    const struct dataplane_options dataplane = {
        .nic = options->nic,
        .listen = options->listen,
        .send_budget = options->memory / 4,
        .receive_budget = options->memory / 4,
        .on_stream = engine_on_stream,
        .context = site->engine,
        .cores = options->cpu_count,
        .is_pinned = options->cpu_count > 0,
    };
    site->dataplane = dataplane_new(&dataplane, fault, sizeof fault);
    if (!site->dataplane)
        return error_set(error, "%s", fault);

    g_autofree char *in_home = g_build_filename(site->home->path, "nbd.sock", NULL);
    const char *nbd_path = options->nbd ? options->nbd : in_home;

    site->nbd = nbd_server_start(site->base, nbd_path, error);
    engine_attach(site->engine, site->dataplane, site->nbd, nbd_path);
    return site->nbd != NULL;
}

static void on_link_changed(void *context, const char *peer, const char *reason)
{
    const struct site *site = context;

    engine_link_changed(site->engine, peer, reason);
    events_publish_link(site->events, peer, reason);
}

static void on_events_wanted(void *context, bool is_wanted)
{
    const struct site *site = context;

    engine_listen(site->engine, is_wanted ? events_publish : NULL, site->events);
}

static bool start_peers(struct site *site, const struct daemon_options *options, GError **error)
{
    const struct peers_options peers = {
        .base = site->base,
        .dataplane = site->dataplane,
        .key = site->key,
        .listen = options->listen,
        .member = site->cluster ? site->cluster->hub.member : 0,
        .member_name = site->cluster ? site->cluster->hub.member_name : NULL,
        .link_changed = on_link_changed,
        .context = site,
    };

    site->peers = peers_new(&peers, error);
    return site->peers != NULL;
}

static bool start_web(struct site *site, const struct daemon_options *options, GError **error)
{
    if (options->http.ss_family == AF_UNSPEC)
        return true;
    site->api.web = web_listen(site->base, &options->http, &site->api, error);
    return site->api.web != NULL;
}

/* /run is empty after each boot. The socket's own mode says who may use it. */
static void make_folder_of(const char *socket)
{
    g_autofree char *folder = g_path_get_dirname(socket);

    if (mkdir(folder, 0700) == 0)
        chmod(folder, 0755);
}

static bool start(struct site *site, const struct daemon_options *options, GError **error)
{
    site->events = events_new(on_events_wanted, site);
    if (!dedicate_cpus(options, error) || !start_loop(site, error))
        return false;
    log_open();
    manager_tell_starting();
    if (options->control)
        make_folder_of(options->control);
    if (!open_home(site, options, error) || !open_cluster(site, options, error) ||
        !start_engine(site, options, error) || !start_peers(site, options, error))
        return false;

    /* Stores create files with the very modes that the source had. */
    umask(0);
    apply(site, settings_config(site->settings));
    site->restores = restores_new(site->base, site->home->path);
    site->roles = roles_new(site->base, site->settings, site->engine);
    site->api = (struct api){
        .settings = site->settings,
        .engine = site->engine,
        .peers = site->peers,
        .events = site->events,
        .restores = site->restores,
        .dry_runs = dry_runs_new(site->base),
        .roles = site->roles,
        .home = site->home,
        .key = site->key,
        .cluster = site->cluster,
        .own_key = site->cluster ? cluster_site_key(site->cluster) : site_key_word(site->key),
        .nic = options->nic,
    };
    site->api.doctor = doctor_new(&(struct patient){
        .wiring = {site->base, site->dataplane},
        .options = options,
        .home = site->home->path,
        .settings = site->settings,
        .engine = site->engine,
        .peers = site->peers,
        .cluster = site->cluster,
        .own_key = site->api.own_key,
    });
    site->server =
        rpc_listen(site->base, site->home, site->cluster ? api_handle_when_current : api_handle,
                   &site->api, error);
    /* Last, so that a start that fails does not bind the home to a name. */
    return site->server &&
           (!options->control ||
            rpc_share(site->server, options->control, api_is_read_only, error)) &&
           start_web(site, options, error) && settings_remember(site->settings, error);
}

static void stop(struct site *site)
{
    rpc_close(site->server);
    cluster_stop(site->cluster);
    doctor_free(site->api.doctor);
    roles_free(site->roles);
    restores_free(site->restores);
    settings_free(site->settings);
    g_clear_pointer(&site->peers, peers_free);
    if (site->engine)
        engine_stop(site->engine);
    /* They were interrupted with their clients, and so have had their grace beside the stores'. */
    dry_runs_free(site->api.dry_runs);
    cluster_leave(site->cluster);
    g_clear_pointer(&site->nbd, nbd_server_free);
    web_close(site->api.web);
    if (site->dataplane)
        dataplane_stop(site->dataplane);
    g_clear_pointer(&site->engine, engine_free);
    cluster_free(site->cluster);
    events_free(site->events);
    dataplane_free(site->dataplane);
    runtime_stop();
    g_clear_pointer(&site->key, site_key_free);
    home_close(site->home);
    if (site->stop_signal) {
        int signals = event_get_fd(site->stop_signal);
        event_free(site->stop_signal);
        close(signals);
    }
    g_clear_pointer(&site->base, event_base_free);
    libevent_global_shutdown();
}

static int run(const struct daemon_options *options, GError **error)
{
    struct site site = {0};

    prepare_process();
    if (start(&site, options, error)) {
        log_info("site %s is ready: spated %s, home %s", settings_config(site.settings)->site,
                 SPATE_VERSION, site.home->path);
        if (site.cluster)
            cluster_start(site.cluster, api_handle_member, &site.api);

        struct watchdog *watchdog = watchdog_start(site.base, site.dataplane);
        manager_tell_ready();
        if (event_base_dispatch(site.base) != 0 && !site.refusal)
            error_set(error, "the event loop failed: %s", g_strerror(errno));
        manager_tell_stopping();
        watchdog_stop(watchdog);
        log_info("stopping");
    }
    stop(&site);
    if (site.refusal)
        g_propagate_error(error, site.refusal);
    return *error ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    struct daemon_options options;
    g_autoptr(GError) error = NULL;
    int status = EXIT_SUCCESS;

    if (!daemon_options_parse(&options, argc, argv, &error))
        status = EXIT_USAGE;
    else if (options.help)
        fputs(daemon_help, stdout);
    else if (options.version)
        puts("spated " SPATE_VERSION);
    else
        status = run(&options, &error);

    if (error)
        log_last_words(error->message);
    log_flush();
    daemon_options_clear(&options);
    nats_stop();
    return status;
}
