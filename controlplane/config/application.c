#include "controlplane/config/application.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/draft.h"
#include "controlplane/config/locations.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/settings_state.h"
#include "controlplane/config/validate.h"
#include "controlplane/store/sample.h"

#include <stdio.h>
#include <sys/stat.h>

enum step {
    RESOLVING,
    LOOKING,
    READYING,
    UNDOING,
};

/* A bucket that is to be reached another way. */
struct redirection {
    const struct store_config *store;
    struct store *opened;
    struct sample sample;
};

struct application {
    struct settings *settings;
    struct config *before;
    uint64_t revision; /* of the settings, when they were `before` */
    bool is_dry_run;
    application_done_fn *done;
    void *context;
    enum step step;
    GArray *redirections;
    atomic_bool cancelled;
    GThread *thread;
    struct event *step_ended;

    /* The thread's, until it is joined. */
    struct config *draft;
    GPtrArray *added;     /* the draft's new stores */
    GPtrArray *made;      /* paths */
    GHashTable *overlaps; /* in the draft, while it is looked at */
    GError *error;
};

static bool blame(struct application *application, const struct store_config *store)
{
    return config_blame(&store_entries, store, &application->error);
}

/* An image that has grown since the file was exported is still the one that is meant. */
static void follow_growth(struct store_config *store)
{
    struct stat image;

    if (store->size != 0 && stat(store_volume_path(store->location), &image) == 0)
        store->size = MAX(store->size, (uint64_t)image.st_size);
}

/* One that is spelt as it is stored is left alone, so a store whose disk is away is no obstacle. */
static bool resolve(struct application *application, struct store_config *store)
{
    const struct store_config *old = config_find(application->before->stores, store->name);

    if (old && strcmp(old->location, store->location) == 0)
        return true;

    char *resolved = location_resolve(store->location, &application->error);
    if (!resolved)
        return blame(application, store);
    g_free(store->location);
    store->location = resolved;
    if (!old && store_is_volume(resolved))
        follow_growth(store);
    return true;
}

static struct location_visit visit_of(struct application *application)
{
    return (struct location_visit){application->draft, application->settings->options.home,
                                   .cancelled = &application->cancelled};
}

static bool check_apart(struct application *application, const struct store_config *store)
{
    return config_check_apart_from_home(store, application->settings->options.home,
                                        &application->error) &&
           config_check_apart_from_stores(store, application->overlaps, &application->error);
}

static bool look(struct application *application, struct store_config *store)
{
    struct location_visit visit = visit_of(application);

    return (check_apart(application, store) &&
            location_check(store, &visit, &application->error)) ||
           blame(application, store);
}

static bool try_new_ways(struct application *application)
{
    for (guint i = 0; i < application->redirections->len; i++) {
        const struct redirection *way =
            &g_array_index(application->redirections, struct redirection, i);

        if (!check_apart(application, way->store) ||
            !location_try_way(way->opened, &way->sample, &application->error))
            return blame(application, way->store);
    }
    return true;
}

static bool ready(struct application *application, struct store_config *store)
{
    struct location_visit visit = visit_of(application);
    char *location = NULL;
    char *identity = NULL;

    location_list_missing(store, application->made);
    if (!location_ready(store, &visit, &location, &identity, &application->error)) {
        g_free(location);
        return blame(application, store);
    }
    g_free(store->location);
    store->location = location;
    g_free(store->identity);
    store->identity = identity;
    return true;
}

static void undo(const struct application *application)
{
    for (guint i = application->made->len; i-- > 0;)
        remove(application->made->pdata[i]);
}

static bool for_each(struct application *application, const GPtrArray *stores,
                     bool (*work)(struct application *application, struct store_config *store))
{
    for (guint i = 0; i < stores->len && !application->cancelled; i++)
        if (!work(application, stores->pdata[i]))
            return false;
    return true;
}

static void look_at_all(struct application *application)
{
    g_autoptr(owned_places) places = places_read();

    application->overlaps = config_find_overlaps(application->draft, places);
    if (try_new_ways(application))
        for_each(application, application->added, look);
    g_clear_pointer(&application->overlaps, g_hash_table_unref);
}

static void *run_step(void *context)
{
    struct application *application = context;

    if (application->step == RESOLVING)
        for_each(application, application->draft->stores, resolve);
    else if (application->step == LOOKING)
        look_at_all(application);
    else if (application->step == READYING)
        for_each(application, application->added, ready);
    else if (application->step == UNDOING)
        undo(application);
    event_active(application->step_ended, 0, 0);
    return NULL;
}

static bool start_step(struct application *application, enum step step)
{
    application->step = step;
    application->thread = g_thread_try_new("apply", run_step, application,
                                           application->error ? NULL : &application->error);
    return application->thread != NULL;
}

static void clear_redirection(void *data)
{
    struct redirection *way = data;

    way->opened->calls->close(way->opened);
    sample_clear(&way->sample);
}

static void end(struct application *application)
{
    json_auto_t *changes =
        application->error ? NULL : draft_list_changes(application->draft, application->before);

    application->settings->application = NULL;
    application->done(application->context, changes, application->error);
    event_free(application->step_ended);
    g_array_unref(application->redirections);
    g_ptr_array_unref(application->added);
    g_ptr_array_unref(application->made);
    config_free(application->draft);
    config_free(application->before);
    g_clear_error(&application->error);
    g_free(application);
}

/* An empty sample fits any bucket, and other members of a cluster may know its keys. */
static bool plan_redirection(struct application *application, const struct store_config *store)
{
    struct store_options options = config_store_options(store);
    struct redirection way = {store, .opened = store_open(&options)};
    bool is_sampled =
        settings_sample(application->settings, store, &way.sample, &application->error);

    g_array_append_val(application->redirections, way);
    if (is_sampled && application->settings->sharing.share && !store->accept[0] &&
        way.sample.count == 0)
        return error_set(&application->error,
                         "this member knows no key by which to recognise the bucket; change the "
                         "way to it with `spate store set %s`",
                         store->name);
    return is_sampled;
}

/* The store whose image this new one takes over, or NULL. It holds the image's lock until then. */
static const struct store_config *renamed_volume(const struct application *application,
                                                 const struct store_config *store)
{
    const GPtrArray *stores = application->before->stores;

    for (guint i = 0; store_is_volume(store->location) && i < stores->len; i++) {
        const struct store_config *old = stores->pdata[i];

        if (strcmp(old->location, store->location) == 0 &&
            !config_find(application->draft->stores, old->name))
            return old;
    }
    return NULL;
}

static bool plan_renaming(struct application *application, struct store_config *store,
                          const struct store_config *old)
{
    struct store_config grown = *old;

    follow_growth(&grown);
    if (config_is_replica(store) != config_is_replica(old) || store->size > grown.size)
        return error_set(&application->error,
                         "it is volume %s by a new name, and cannot change its role or size in the "
                         "same step; keep its size and whether it accepts a site",
                         old->name);
    g_free(store->identity);
    store->identity = g_strdup(old->identity);
    return true;
}

static bool plan(struct application *application, struct store_config *store)
{
    const struct store_config *old = config_find(application->before->stores, store->name);

    if (!settings_check_webhook(application->settings, store, &application->error) ||
        (old && !config_same_access(old, store) && !plan_redirection(application, store)))
        return blame(application, store);

    const struct store_config *renamed = old ? NULL : renamed_volume(application, store);

    if (renamed)
        return plan_renaming(application, store, renamed) || blame(application, store);
    /* Buckets go first, since what is made in one is not undone. */
    if (!old)
        g_ptr_array_insert(application->added, store_is_bucket(store->location) ? 0 : -1, store);
    return true;
}

static bool check_draft(struct application *application)
{
    return draft_check_changes(application->draft, application->before, &application->error) &&
           settings_rehearse(application->settings, application->draft, &application->error) &&
           for_each(application, application->draft->stores, plan);
}

static void commit(struct application *application)
{
    json_auto_t *changes = draft_list_changes(application->draft, application->before);

    if (json_array_size(changes) > 0 &&
        settings_commit(application->settings, config_copy(application->draft),
                        &application->error))
        log_info("applied a configuration; entries added, changed or removed: %zu",
                 json_array_size(changes));
}

/* Returns whether another step has started. */
static bool advance(struct application *application)
{
    if (application->revision != application->settings->revision)
        return error_set(&application->error,
                         "another command changed the configuration meanwhile; try again");
    if (application->step == RESOLVING)
        return check_draft(application) && start_step(application, LOOKING);
    if (application->step == LOOKING)
        return !application->is_dry_run && start_step(application, READYING);
    commit(application);
    return false;
}

static bool must_undo(const struct application *application)
{
    return application->error && application->step == READYING && application->made->len > 0;
}

static void on_step_ended(evutil_socket_t unused, short events, void *context)
{
    struct application *application = context;

    (void)unused;
    (void)events;
    g_thread_join(g_steal_pointer(&application->thread));
    if (!application->error && advance(application))
        return;
    if (!must_undo(application) || !start_step(application, UNDOING))
        end(application);
}

/* A location is resolved only if it is one. */
static bool check_stores(struct application *application)
{
    for (guint i = 0; i < application->draft->stores->len; i++) {
        const struct store_config *store = application->draft->stores->pdata[i];

        if (!config_check_location(store, &application->error))
            return blame(application, store);
    }
    return true;
}

void application_start(struct settings *settings, struct config *draft, bool is_dry_run,
                       application_done_fn *done, void *context)
{
    if (settings->application || settings->admissions->len > 0) {
        g_autoptr(GError) error = NULL;

        error_set(&error, "another command is still adding or trying a store; try again");
        config_free(draft);
        done(context, NULL, error);
        return;
    }

    struct application *application = settings->application = g_new(struct application, 1);

    *application = (struct application){
        .settings = settings,
        .before = config_copy(settings->config),
        .revision = settings->revision,
        .is_dry_run = is_dry_run,
        .done = done,
        .context = context,
        .redirections = g_array_new(false, false, sizeof(struct redirection)),
        .step_ended = event_new(settings->options.base, -1, 0, on_step_ended, application),
        .draft = draft,
        .added = g_ptr_array_new(),
        .made = g_ptr_array_new_with_free_func(g_free),
    };
    g_array_set_clear_func(application->redirections, clear_redirection);
    if (!check_stores(application) || !start_step(application, RESOLVING))
        end(application);
}

void application_abort(struct application *application)
{
    application->cancelled = true;
    for (guint i = 0; i < application->redirections->len; i++) {
        struct store *opened =
            g_array_index(application->redirections, struct redirection, i).opened;

        if (opened->calls->interrupt)
            opened->calls->interrupt(opened);
    }
    g_thread_join(application->thread);
    if (!application->error)
        error_set(&application->error, "the daemon is stopping; start it, and try again");
    if (must_undo(application))
        undo(application);
    end(application);
}
