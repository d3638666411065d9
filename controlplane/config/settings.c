#include "controlplane/config/settings_state.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/config/admission.h"
#include "controlplane/config/application.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/clustered.h"
#include "controlplane/config/file.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/shared_record.h"
#include "controlplane/config/tokens.h"
#include "controlplane/config/validate.h"
#include "controlplane/store/store.h"

#include <string.h>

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

bool settings_check(const struct settings *settings, const struct config *candidate, GError **error)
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
           settings_check(settings, candidate, error) && check_size(settings, candidate, error);
}

bool settings_check_addition(const struct settings *settings, const struct entry_kind *kind,
                             void *entry, GError **error)
{
    if (!config_normalize(kind, entry, settings->config, error))
        return false;

    g_autoptr(owned_config) candidate = config_copy(settings->config);
    g_ptr_array_add(entry_list(kind, candidate), entry_copy(kind, entry));
    return settings_check(settings, candidate, error) && check_size(settings, candidate, error);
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
    if (!settings_check(settings, candidate, error) || !make_durable(settings, candidate, error)) {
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

bool settings_commit_addition(struct settings *settings, const struct entry_kind *kind, void *entry,
                              GError **error)
{
    struct config *candidate = config_copy(settings->config);

    g_ptr_array_add(entry_list(kind, candidate), entry);
    if (!settings_commit(settings, candidate, error))
        return false;
    log_info("added %s %s", kind->noun, entry_name(entry));
    return true;
}

/* Nothing marks a source, and what another bucket lacks would be deleted at every target. */
bool settings_sample(const struct settings *settings, const struct store_config *store,
                     struct sample *sample, GError **error)
{
    return store->accept[0] ||
           settings->options.sample(settings->options.context, store->name, sample, error);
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
        admission_start(settings, entry, ADMISSION_ADDING, NULL, done, context);
        return;
    }
    if (kind == &task_entries)
        ((struct task_config *)entry)->started_ns = (uint64_t)g_get_real_time() * 1000;
    if (!error && config_normalize(kind, entry, settings->config, &error))
        settings_commit_addition(settings, kind, entry, &error);
    else
        kind->free(entry);
    done(context, error ? NULL : entry, error);
}

void settings_reset_store(struct settings *settings, const struct store_config *store,
                          settings_added_fn *done, void *context)
{
    admission_start(settings, entry_copy(&store_entries, store), ADMISSION_RESETTING, NULL, done,
                    context);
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
        admission_start(settings, entry, ADMISSION_REDIRECTING, sample, done, context);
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

void settings_free(struct settings *settings)
{
    if (!settings)
        return;
    admissions_interrupt(settings);
    if (settings->application)
        application_abort(settings->application);
    admissions_abort(settings);
    g_ptr_array_unref(settings->admissions);
    config_free(settings->config);
    g_free(settings);
}
