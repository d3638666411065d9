#include "controlplane/config/settings_state.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/config/application.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/clustered.h"
#include "controlplane/config/file.h"
#include "controlplane/config/locations.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/shared_record.h"
#include "controlplane/config/tokens.h"
#include "controlplane/config/validate.h"
#include "controlplane/store/sample.h"
#include "controlplane/store/store.h"

#include <string.h>

enum {
    ADMISSIONS_MAX = 64
};

enum purpose {
    ADDING,
    RESETTING,   /* the store is a copy of one that is there, with its old id */
    REDIRECTING, /* the same, with other options, by which it must still be reached */
};

/*
 * A store on its way in. Looking at a location may block for long, so a thread does it, in two
 * steps: it resolves the path, and, once nothing speaks against the store, readies the directory.
 */
struct admission {
    struct settings *settings;
    struct store_config *store; /* the thread only reads it */
    bool approved;              /* its name and its place are taken */
    enum purpose purpose;
    struct store_config *before; /* REDIRECTING: what it is to replace */
    struct store *opened;        /* REDIRECTING: for the thread to check */
    struct sample sample;        /* REDIRECTING a source: what must be found there */
    struct config *future;       /* as anticipated when it was approved, for the thread */
    atomic_bool cancelled;
    settings_added_fn *done;
    void *context;
    GThread *thread;
    struct event *step_ended;

    /* The thread's, until it is joined. */
    char *location;
    char *identity;
    GError *error;
};

static bool check_loaded(const struct settings *settings, GError **error)
{
    const struct settings_options *options = &settings->options;
    const struct config *config = settings->config;
    g_autoptr(GError) cause = NULL;

    if (!config_validate(config, options->own_key, &cause))
        return config_report_damage(options->home, cause->message, error);
    if (options->site && strcmp(options->site, config->site) != 0)
        return error_set(error,
                         "the home %s belongs to site %s, not %s; leave out --site, "
                         "or give another --home",
                         options->home, config->site, options->site);
    for (guint i = 0; i < config->stores->len; i++)
        if (!config_check_apart_from_home(config->stores->pdata[i], options->home, error))
            return false;
    return true;
}

static bool load(struct settings *settings, GError **error)
{
    const char *site = settings->options.site ? settings->options.site : g_get_host_name();

    if (!config_load(settings->options.home, &settings->config, error))
        return false;
    settings->remembered = settings->config != NULL;
    if (settings->remembered)
        return check_loaded(settings, error);
    if (settings->options.needs_site && !settings->options.site)
        return error_set(error, "--cluster needs --site at the first start, with the same name on "
                                "every member");

    settings->config = config_new(site);
    if (config_check_name("site", site, error))
        return true;
    g_prefix_error(error, "give another --site: ");
    return false;
}

struct settings *settings_open(const struct settings_options *options, GError **error)
{
    struct settings *settings = g_new0(struct settings, 1);

    settings->options = *options;
    settings->admissions = g_ptr_array_new();
    if (load(settings, error))
        return settings;
    settings_free(settings);
    return NULL;
}

bool settings_remember(struct settings *settings, GError **error)
{
    if (!settings->remembered)
        settings->remembered = config_save(settings->options.home, settings->config, NULL, error);
    return settings->remembered;
}

const struct config *settings_config(const struct settings *settings)
{
    return settings->config;
}

void settings_share(struct settings *settings, const struct settings_sharing *sharing)
{
    settings->sharing = *sharing;
}

static bool check(const struct settings *settings, const struct config *candidate, GError **error)
{
    const struct settings_sharing *sharing = &settings->sharing;

    if (!config_validate(candidate, settings->options.own_key, error))
        return false;
    return !sharing->share || (config_check_for_cluster(candidate, error) &&
                               sharing->may_change(sharing->context, error));
}

static bool check_size(const struct settings *settings, const struct config *candidate,
                       GError **error)
{
    if (!settings->sharing.share)
        return config_check_size(candidate, error);

    g_autoptr(owned_record) record =
        shared_record_found(candidate, settings->options.own_key, error);
    return record != NULL;
}

bool settings_rehearse(const struct settings *settings, const struct config *candidate,
                       GError **error)
{
    return config_validate_and_blame(candidate, settings->options.own_key, error) &&
           check(settings, candidate, error) && check_size(settings, candidate, error);
}

bool settings_check_addition(const struct settings *settings, const struct entry_kind *kind,
                             void *entry, GError **error)
{
    if (!config_normalize(kind, entry, settings->config, error))
        return false;

    g_autoptr(owned_config) candidate = config_copy(settings->config);
    g_ptr_array_add(entry_list(kind, candidate), entry_copy(kind, entry));
    return check(settings, candidate, error) && check_size(settings, candidate, error);
}

static void save_copy(const struct settings *settings, const struct config *shared)
{
    g_autoptr(GError) error = NULL;

    if (!config_save(settings->options.home, shared, settings->config, &error))
        log_warning("the site's configuration has changed, but not its copy: %s", error->message);
}

static bool make_durable(const struct settings *settings, const struct config *candidate,
                         GError **error)
{
    const struct settings_sharing *sharing = &settings->sharing;

    if (!sharing->share)
        return config_save(settings->options.home, candidate, settings->config, error);
    if (!sharing->share(sharing->context, candidate, error))
        return false;
    save_copy(settings, candidate);
    return true;
}

/* Takes `config`. */
static void announce(struct settings *settings, struct config *config)
{
    config_free(settings->config);
    settings->config = config;
    settings->revision++;
    settings->options.changed(settings->options.context, config);
}

bool settings_commit(struct settings *settings, struct config *candidate, GError **error)
{
    if (!check(settings, candidate, error) || !make_durable(settings, candidate, error)) {
        config_free(candidate);
        return false;
    }
    announce(settings, candidate);
    return true;
}

void settings_adopt(struct settings *settings, const struct config *shared)
{
    struct config *config = config_copy(shared);

    config_restore_tokens(config, settings->config);
    save_copy(settings, config);
    announce(settings, config);
}

/* Takes `entry`. */
static bool commit_addition(struct settings *settings, const struct entry_kind *kind, void *entry,
                            GError **error)
{
    struct config *candidate = config_copy(settings->config);

    g_ptr_array_add(entry_list(kind, candidate), entry);
    if (!settings_commit(settings, candidate, error))
        return false;
    log_info("added %s %s", kind->noun, entry_name(entry));
    return true;
}

/* NULL if it was removed or reset since, or has got another identity by being demoted. */
static struct store_config *find_original(const struct admission *admission,
                                          const struct config *config)
{
    struct store_config *store = config_find(config->stores, admission->store->name);

    bool is_same = store && store->id == admission->store->id &&
                   strcmp(store->identity, admission->store->identity) == 0;

    return is_same ? store : NULL;
}

static void place_in(const struct admission *admission, struct config *config)
{
    struct store_config *original = find_original(admission, config);

    if (admission->purpose == ADDING) {
        g_ptr_array_add(config->stores, entry_copy(&store_entries, admission->store));
    } else if (original && admission->purpose == REDIRECTING) {
        guint index;

        g_ptr_array_find(config->stores, original, &index);
        config->stores->pdata[index] = entry_copy(&store_entries, admission->store);
        store_entries.free(original);
    } else if (original) {
        g_free(original->location);
        original->location = g_strdup(admission->store->location);
    }
}

/* The configuration as it will be with this store, and with all that are approved. */
static struct config *anticipate(const struct admission *admission)
{
    const struct settings *settings = admission->settings;
    struct config *future = config_copy(settings->config);

    for (guint i = 0; i < settings->admissions->len; i++) {
        const struct admission *other = settings->admissions->pdata[i];
        if (other->approved || other == admission)
            place_in(other, future);
    }
    return future;
}

static bool check_admission(struct admission *admission, bool resolved)
{
    const struct settings_options *options = &admission->settings->options;
    g_autoptr(owned_config) future = anticipate(admission);

    if (admission->purpose != ADDING && !find_original(admission, future))
        return error_set(&admission->error,
                         "store %s was removed, reset or demoted by another command",
                         admission->store->name);
    if (!check(admission->settings, future, &admission->error))
        return false;
    return !resolved ||
           (config_check_apart_from_home(admission->store, options->home, &admission->error) &&
            config_check_apart_from_stores(admission->store, future, &admission->error));
}

static void *look_at_location(void *context)
{
    struct admission *admission = context;
    struct location_visit visit = {admission->future, admission->settings->options.home,
                                   &admission->cancelled, admission->purpose == RESETTING};

    if (admission->opened)
        location_try_way(admission->opened, &admission->sample, &admission->error);
    else if (admission->approved)
        location_ready(admission->store, &visit, &admission->location, &admission->identity,
                       &admission->error);
    else
        admission->location = location_resolve(admission->store->location, &admission->error);
    event_active(admission->step_ended, 0, 0);
    return NULL;
}

static bool start_step(struct admission *admission)
{
    admission->thread =
        g_thread_try_new("store-add", look_at_location, admission, &admission->error);
    return admission->thread != NULL;
}

static void end_admission(struct admission *admission)
{
    struct settings *settings = admission->settings;
    const void *added =
        admission->error ? NULL : config_find(settings->config->stores, admission->store->name);

    g_ptr_array_remove(settings->admissions, admission);
    admission->done(admission->context, added, admission->error);
    event_free(admission->step_ended);
    if (admission->opened)
        admission->opened->calls->close(admission->opened);
    g_clear_pointer(&admission->before, store_entries.free);
    sample_clear(&admission->sample);
    config_free(admission->future);
    store_entries.free(admission->store);
    g_free(admission->location);
    g_free(admission->identity);
    g_clear_error(&admission->error);
    g_free(admission);
}

static void take_text(char **field, char **text)
{
    g_free(*field);
    *field = g_steal_pointer(text);
}

/* The options are those of now: they may have been set while the thread was at work. */
static void commit_reset(struct admission *admission)
{
    struct config *candidate = config_copy(admission->settings->config);
    struct store_config *store = find_original(admission, candidate);

    place_in(admission, candidate);
    take_text(&store->identity, &admission->identity);
    store->id = entry_random_id();
    store->discarding = false;
    store->size = admission->store->size;
    if (settings_commit(admission->settings, candidate, &admission->error))
        log_info("reset store %s", admission->store->name);
}

static void commit_redirection(struct admission *admission)
{
    struct settings *settings = admission->settings;

    if (!check_admission(admission, true))
        return;
    if (entry_equal(&store_entries, admission->before, find_original(admission, settings->config)))
        settings_replace(settings, &store_entries, entry_copy(&store_entries, admission->store),
                         &admission->error);
    else
        error_set(&admission->error, "store %s was changed by another command; try again",
                  admission->store->name);
}

/* Returns whether another step has started. */
static bool advance(struct admission *admission)
{
    if (admission->purpose == REDIRECTING) {
        commit_redirection(admission);
        return false;
    }
    take_text(&admission->store->location, &admission->location);
    if (!check_admission(admission, true))
        return false;
    if (!admission->approved) {
        admission->approved = true;
        admission->future = anticipate(admission);
        return start_step(admission);
    }
    admission->store->overwrite = false;
    if (admission->purpose == RESETTING) {
        commit_reset(admission);
        return false;
    }
    take_text(&admission->store->identity, &admission->identity);
    commit_addition(admission->settings, &store_entries,
                    entry_copy(&store_entries, admission->store), &admission->error);
    return false;
}

static void on_step_ended(evutil_socket_t unused, short events, void *context)
{
    struct admission *admission = context;

    (void)unused;
    (void)events;
    g_thread_join(g_steal_pointer(&admission->thread));
    if (admission->error || !advance(admission))
        end_admission(admission);
}

/* Nothing marks a source, and what another bucket lacks would be deleted at every target. */
bool settings_sample(const struct settings *settings, const struct store_config *store,
                     struct sample *sample, GError **error)
{
    return store->accept[0] ||
           settings->options.sample(settings->options.context, store->name, sample, error);
}

static bool take_sample(struct admission *admission, const struct sample *given)
{
    for (size_t i = 0; given && i < given->count; i++)
        sample_add(&admission->sample, given->keys[i], &given->items[i]);
    return given || settings_sample(admission->settings, admission->store, &admission->sample,
                                    &admission->error);
}

static bool begin(struct admission *admission, const struct sample *sample)
{
    if (!check_admission(admission, admission->purpose == REDIRECTING))
        return false;
    if (admission->purpose == REDIRECTING) {
        struct store_options options = config_store_options(admission->store);

        if (!take_sample(admission, sample))
            return false;
        admission->before =
            entry_copy(&store_entries, find_original(admission, admission->settings->config));
        admission->opened = store_open(&options);
    }
    return start_step(admission);
}

static void admit(struct settings *settings, struct store_config *store, enum purpose purpose,
                  const struct sample *sample, settings_added_fn *done, void *context)
{
    struct admission *admission = g_new(struct admission, 1);

    *admission = (struct admission){
        .settings = settings,
        .store = store,
        .purpose = purpose,
        .done = done,
        .context = context,
        .step_ended = event_new(settings->options.base, -1, 0, on_step_ended, admission),
    };
    g_ptr_array_add(settings->admissions, admission);
    if (settings->application)
        error_set(&admission->error, "a configuration is being applied; try again");
    else if (settings->admissions->len > ADMISSIONS_MAX)
        error_set(&admission->error, "%d stores are being added or reset already; try again later",
                  ADMISSIONS_MAX);
    if (admission->error || !begin(admission, sample))
        end_admission(admission);
}

/* A store that has a webhook already stays usable in a daemon without --http. */
bool settings_check_webhook(const struct settings *settings, const struct store_config *store,
                            GError **error)
{
    const struct store_config *before = config_find(settings->config->stores, store->name);

    return store->feed != FEED_WEBHOOK || settings->options.has_http ||
           !store_is_bucket(store->location) || (before && before->feed == FEED_WEBHOOK) ||
           error_set(error, "--feed webhook needs a daemon that takes webhooks; start spated with "
                            "--http HOST:PORT");
}

/* Only `promote` makes a volume writable: it has one primary at a time. */
static bool check_new_role(const struct store_config *store, GError **error)
{
    return !(store->writable && store_is_volume(store->location)) ||
           error_set(error, "--writable is not for volumes, which have one primary at a time; add "
                            "a replica, and `spate promote` it to fail over");
}

void settings_add(struct settings *settings, const struct entry_kind *kind, void *entry,
                  settings_added_fn *done, void *context)
{
    g_autoptr(GError) error = NULL;

    if (kind == &store_entries && settings_check_webhook(settings, entry, &error) &&
        check_new_role(entry, &error)) {
        admit(settings, entry, ADDING, NULL, done, context);
        return;
    }
    if (kind == &task_entries)
        ((struct task_config *)entry)->started_ns = (uint64_t)g_get_real_time() * 1000;
    if (!error && config_normalize(kind, entry, settings->config, &error))
        commit_addition(settings, kind, entry, &error);
    else
        kind->free(entry);
    done(context, error ? NULL : entry, error);
}

void settings_reset_store(struct settings *settings, const struct store_config *store,
                          settings_added_fn *done, void *context)
{
    admit(settings, entry_copy(&store_entries, store), RESETTING, NULL, done, context);
}

/* A copy of the configuration without `entry`, and the place where that was. */
static struct config *copy_without(const struct settings *settings, const struct entry_kind *kind,
                                   const void *entry, guint *index)
{
    struct config *candidate = config_copy(settings->config);

    g_ptr_array_find(entry_list(kind, settings->config), entry, index);
    g_ptr_array_remove_index(entry_list(kind, candidate), *index);
    return candidate;
}

/* A copy in which `entry`, which it takes, stands for the one of its name. */
static struct config *copy_with(const struct settings *settings, const struct entry_kind *kind,
                                void *entry)
{
    const void *before = config_find(entry_list(kind, settings->config), entry_name(entry));
    guint index;
    struct config *candidate = copy_without(settings, kind, before, &index);

    g_ptr_array_insert(entry_list(kind, candidate), (gint)index, entry);
    return candidate;
}

const void *settings_replace(struct settings *settings, const struct entry_kind *kind, void *entry,
                             GError **error)
{
    const void *before = config_require(kind, settings->config, entry_name(entry), error);

    if (!before || !config_normalize(kind, entry, settings->config, error) ||
        !config_check_change(kind, settings->config, before, entry, error)) {
        kind->free(entry);
        return NULL;
    }
    if (!settings_commit(settings, copy_with(settings, kind, entry), error))
        return NULL;
    log_info("changed %s %s", kind->noun, entry_name(entry));
    return entry;
}

void settings_set(struct settings *settings, const struct entry_kind *kind, void *entry,
                  const struct sample *sample, settings_added_fn *done, void *context)
{
    const struct config *config = settings->config;
    const void *before = config_find(entry_list(kind, config), entry_name(entry));
    g_autoptr(GError) error = NULL;
    const void *after = NULL;
    bool is_store = before && kind == &store_entries;

    if (is_store && !(settings_check_webhook(settings, entry, &error) &&
                      config_check_change(kind, config, before, entry, &error))) {
        kind->free(entry);
    } else if (is_store && !config_same_access(before, entry)) {
        admit(settings, entry, REDIRECTING, sample, done, context);
        return;
    } else {
        after = settings_replace(settings, kind, entry, &error);
    }
    done(context, after, error);
}

bool settings_change_role(struct settings *settings, struct store_config *store, GError **error)
{
    return settings_commit(settings, copy_with(settings, &store_entries, store), error);
}

bool settings_check_role(const struct settings *settings, const struct store_config *store,
                         GError **error)
{
    g_autoptr(owned_config) candidate =
        copy_with(settings, &store_entries, entry_copy(&store_entries, store));

    return config_validate(candidate, settings->options.own_key, error);
}

bool settings_remove(struct settings *settings, const struct entry_kind *kind, const char *name,
                     GError **error)
{
    const void *entry = config_require(kind, settings->config, name, error);
    guint index;

    if (!entry || !config_check_removal(kind, settings->config, name, error) ||
        !settings_commit(settings, copy_without(settings, kind, entry, &index), error))
        return false;
    log_info("removed %s %s", kind->noun, name);
    return true;
}

static void cancel(void *data, void *unused)
{
    struct admission *admission = data;

    (void)unused;
    admission->cancelled = true;
    if (admission->opened && admission->opened->calls->interrupt)
        admission->opened->calls->interrupt(admission->opened);
}

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    g_ptr_array_foreach(settings->admissions, cancel, NULL);
    if (settings->application)
        application_abort(settings->application);
    for (guint i = settings->admissions->len; i-- > 0;) {
        struct admission *admission = settings->admissions->pdata[i];

        g_thread_join(admission->thread);
        if (!admission->error)
            error_set(&admission->error, "the daemon is stopping; start it, and try again");
        end_admission(admission);
    }
    g_ptr_array_unref(settings->admissions);
    config_free(settings->config);
    g_free(settings);
}
