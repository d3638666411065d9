#include "controlplane/config/admission.h"

#include "controlplane/base/error.h"
#include "controlplane/base/log.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/locations.h"
#include "controlplane/config/overlap.h"
#include "controlplane/config/settings_state.h"
#include "controlplane/store/sample.h"
#include "controlplane/store/store.h"

#include <string.h>

enum {
    ADMISSIONS_MAX = 64
};

struct admission {
    struct settings *settings;
    struct store_config *store; /* the thread only reads it */
    bool approved;              /* its name and its place are taken */
    enum admission_purpose purpose;
    struct store_config *before; /* redirecting: what it is to replace */
    struct store *opened;        /* redirecting: for the thread to check */
    struct sample sample;        /* redirecting a source: what must be found there */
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

    if (admission->purpose == ADMISSION_ADDING) {
        g_ptr_array_add(config->stores, entry_copy(&store_entries, admission->store));
    } else if (original && admission->purpose == ADMISSION_REDIRECTING) {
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
        if (other->approved && other != admission)
            place_in(other, future);
    }
    place_in(admission, future);
    return future;
}

static bool check_admission(struct admission *admission, bool resolved)
{
    const struct settings_options *options = &admission->settings->options;
    g_autoptr(owned_config) future = anticipate(admission);

    if (admission->purpose != ADMISSION_ADDING && !find_original(admission, future))
        return error_set(&admission->error,
                         "store %s was removed, reset or demoted by another command",
                         admission->store->name);
    if (!settings_check(admission->settings, future, &admission->error))
        return false;
    if (!resolved)
        return true;

    g_autoptr(owned_places) places = places_read();
    g_autoptr(GHashTable) overlaps = config_find_overlaps(future, places);
    return config_check_apart_from_home(admission->store, options->home, &admission->error) &&
           config_check_apart_from_stores(admission->store, overlaps, &admission->error);
}

static void *look_at_location(void *context)
{
    struct admission *admission = context;
    struct location_visit visit = {admission->future, admission->settings->options.home,
                                   &admission->cancelled,
                                   admission->purpose == ADMISSION_RESETTING};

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
    if (admission->purpose == ADMISSION_REDIRECTING) {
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
    if (admission->purpose == ADMISSION_RESETTING) {
        commit_reset(admission);
        return false;
    }
    take_text(&admission->store->identity, &admission->identity);
    settings_commit_addition(admission->settings, &store_entries,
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

static bool take_sample(struct admission *admission, const struct sample *given)
{
    for (size_t i = 0; given && i < given->count; i++)
        sample_add(&admission->sample, given->keys[i], &given->items[i]);
    return given || settings_sample(admission->settings, admission->store, &admission->sample,
                                    &admission->error);
}

static bool begin(struct admission *admission, const struct sample *sample)
{
    if (!check_admission(admission, admission->purpose == ADMISSION_REDIRECTING))
        return false;
    if (admission->purpose == ADMISSION_REDIRECTING) {
        struct store_options options = config_store_options(admission->store);

        if (!take_sample(admission, sample))
            return false;
        admission->before =
            entry_copy(&store_entries, find_original(admission, admission->settings->config));
        admission->opened = store_open(&options);
    }
    return start_step(admission);
}

void admission_start(struct settings *settings, struct store_config *store,
                     enum admission_purpose purpose, const struct sample *sample,
                     settings_added_fn *done, void *context)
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

void admissions_interrupt(struct settings *settings)
{
    for (guint i = 0; i < settings->admissions->len; i++) {
        struct admission *admission = settings->admissions->pdata[i];

        admission->cancelled = true;
        if (admission->opened && admission->opened->calls->interrupt)
            admission->opened->calls->interrupt(admission->opened);
    }
}

void admissions_abort(struct settings *settings)
{
    for (guint i = settings->admissions->len; i-- > 0;) {
        struct admission *admission = settings->admissions->pdata[i];

        g_thread_join(admission->thread);
        if (!admission->error)
            error_set(&admission->error, "the daemon is stopping; start it, and try again");
        end_admission(admission);
    }
}
