#include "controlplane/doctor/examination.h"

#include "controlplane/base/checkup/machine.h"
#include "controlplane/base/checkup/space.h"
#include "controlplane/cluster/cluster.h"
#include "controlplane/config/settings.h"
#include "controlplane/doctor/peer_checks.h"
#include "controlplane/doctor/port_checks.h"
#include "controlplane/doctor/store_checks.h"
#include "controlplane/engine.h"

/* Near peers answer at once, so the pause between looks grows with the time that has passed. */
static const int64_t LOOK_PAUSE_MIN = G_TIME_SPAN_MILLISECOND;
static const int64_t LOOK_PAUSE_MAX = 20 * G_TIME_SPAN_MILLISECOND;

struct examiner {
    const struct patient *patient;
    struct event *timer;
    GPtrArray *callers; /* while there are any, an examination runs */
    int64_t began_at;
    GPtrArray *soundings;
    /* By path. One that hangs is kept for the next examination, so that threads do not pile up. */
    GHashTable *gauges;
};

struct caller {
    struct examiner *examiner;
    struct rpc_call *call;
};

/* NULL for a bucket. */
static const char *path_of(const struct store_config *store)
{
    if (store_is_volume(store->location))
        return store_volume_path(store->location);
    return store_is_bucket(store->location) ? NULL : store->location;
}

static enum space_use use_of(const struct store_config *store)
{
    if (store_is_volume(store->location))
        return SPACE_OF_VOLUME;
    return store->accept[0] ? SPACE_OF_REPLICA : SPACE_OF_SOURCE;
}

static void start_gauge(struct examiner *examiner, const char *path)
{
    if (path && !g_hash_table_contains(examiner->gauges, path))
        g_hash_table_insert(examiner->gauges, g_strdup(path), gauge_start(path));
}

static gboolean is_gauged(void *path, void *gauge, void *unused)
{
    (void)path, (void)unused;
    return gauge_is_done(gauge);
}

static void begin(struct examiner *examiner)
{
    const struct config *config = settings_config(examiner->patient->settings);

    examiner->began_at = g_get_monotonic_time();
    g_hash_table_foreach_remove(examiner->gauges, is_gauged, NULL);
    start_gauge(examiner, examiner->patient->home);
    for (guint i = 0; i < config->stores->len; i++)
        start_gauge(examiner, path_of(config->stores->pdata[i]));
    for (guint i = 0; i < config->peers->len; i++)
        g_ptr_array_add(examiner->soundings,
                        sounding_new(((const struct peer_config *)config->peers->pdata[i])->name));
    wire_set_timer(examiner->timer, 0);
}

static void end(struct examiner *examiner)
{
    evtimer_del(examiner->timer);
    g_ptr_array_set_size(examiner->soundings, 0);
}

/* A store that was added meanwhile has none. */
static const struct gauge *gauge_at(const struct examiner *examiner, const char *path)
{
    return path ? g_hash_table_lookup(examiner->gauges, path) : NULL;
}

static bool are_gauges_done(const struct examiner *examiner)
{
    const struct config *config = settings_config(examiner->patient->settings);

    for (guint i = 0; i < config->stores->len; i++) {
        const struct gauge *gauge = gauge_at(examiner, path_of(config->stores->pdata[i]));

        if (gauge && !gauge_is_done(gauge))
            return false;
    }
    return gauge_is_done(gauge_at(examiner, examiner->patient->home));
}

static char *command_for(const char *home)
{
    g_autofree char *usual = control_default_home();
    g_autofree char *word = shell_word(home);

    return strcmp(home, usual) == 0 ? g_strdup("spate") : g_strconcat("spate --home ", word, NULL);
}

static void check_site(const struct examiner *examiner, const struct chart *chart)
{
    const struct cluster *cluster = chart->patient->cluster;
    const char *trouble = cluster ? cluster->trouble ?: cluster_warning(cluster) : NULL;

    check_port(chart);
    check_descriptors(chart);
    check_clock_source(chart->list);
    check_space((struct topic){chart->list, "home", NULL}, gauge_at(examiner, chart->patient->home),
                SPACE_OF_HOME);
    if (trouble)
        checklist_add((struct topic){chart->list, "cluster", NULL}, GRADE_FAILURE, "%s", trouble);
    for (guint i = 0; i < chart->config->stores->len; i++) {
        const struct store_config *store = chart->config->stores->pdata[i];
        const struct gauge *gauge = gauge_at(examiner, path_of(store));

        check_store(chart, store);
        if (gauge)
            check_space((struct topic){chart->list, "space", store->name}, gauge, use_of(store));
    }
    check_targets(chart);
    for (guint i = 0; i < examiner->soundings->len; i++)
        check_peer(chart, examiner->soundings->pdata[i]);
}

static json_t *make_report(const struct examiner *examiner)
{
    const struct patient *patient = examiner->patient;
    g_autofree char *spate = command_for(examiner->patient->home);
    json_auto_t *status = json_object();
    const struct chart chart = {patient, settings_config(patient->settings), status, spate,
                                json_array()};

    peers_status(patient->peers, status);
    engine_status(patient->engine, status);
    check_site(examiner, &chart);
    return json_pack("{ss so}", "site", chart.config->site, "findings", chart.list);
}

static void look(evutil_socket_t unused, short what, void *argument)
{
    struct examiner *examiner = argument;
    const struct patient *patient = examiner->patient;
    int64_t passed = g_get_monotonic_time() - examiner->began_at;
    bool is_over = passed >= GAUGE_PATIENCE || are_gauges_done(examiner);

    (void)unused, (void)what;
    for (guint i = 0; i < examiner->soundings->len; i++)
        is_over &= sounding_advance(examiner->soundings->pdata[i], &patient->wiring, patient->peers,
                                    examiner->began_at);
    if (!is_over) {
        wire_set_timer(examiner->timer, CLAMP(passed / 2, LOOK_PAUSE_MIN, LOOK_PAUSE_MAX));
        return;
    }

    json_auto_t *report = make_report(examiner);
    g_autoptr(GPtrArray) callers = examiner->callers;

    /* An answer lets its connection's next call begin. */
    examiner->callers = g_ptr_array_new_with_free_func(g_free);
    end(examiner);
    for (guint i = 0; i < callers->len; i++)
        rpc_reply(((struct caller *)callers->pdata[i])->call, json_incref(report));
}

static void on_caller_gone(void *caller)
{
    struct examiner *examiner = ((struct caller *)caller)->examiner;

    g_ptr_array_remove_fast(examiner->callers, caller);
    if (examiner->callers->len == 0)
        end(examiner);
}

void examiner_answer(struct examiner *examiner, struct rpc_call *call)
{
    struct caller *caller = g_new(struct caller, 1);

    *caller = (struct caller){examiner, call};
    if (examiner->callers->len == 0)
        begin(examiner);
    g_ptr_array_add(examiner->callers, caller);
    rpc_on_cancel(call, on_caller_gone, caller);
}

struct examiner *examiner_new(const struct patient *patient)
{
    struct examiner *examiner = g_new(struct examiner, 1);

    *examiner = (struct examiner){
        .patient = patient,
        .timer = evtimer_new(patient->wiring.base, look, examiner),
        .callers = g_ptr_array_new_with_free_func(g_free),
        .soundings = g_ptr_array_new_with_free_func((GDestroyNotify)sounding_free),
        .gauges =
            g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)gauge_free),
    };
    return examiner;
}

void examiner_free(struct examiner *examiner)
{
    event_free(examiner->timer);
    g_ptr_array_unref(examiner->callers);
    g_ptr_array_unref(examiner->soundings);
    g_hash_table_unref(examiner->gauges);
    g_free(examiner);
}
