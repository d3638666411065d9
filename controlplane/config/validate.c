#include "controlplane/config/validate.h"

#include "controlplane/base/error.h"
#include "controlplane/base/path.h"
#include "controlplane/base/schedule.h"
#include "controlplane/base/suggest.h"
#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/config/address.h"
#include "controlplane/config/buckets.h"
#include "controlplane/config/pattern.h"
#include "controlplane/config/volumes.h"
#include "crypto/site_key.h"

#include <string.h>

bool config_check_name(const char *noun, const char *name, GError **error)
{
    size_t length = strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-");

    if (g_ascii_isalnum(name[0]) && !name[length] && length <= CONFIG_NAME_MAX)
        return true;
    return error_set(error,
                     "\"%.80s\" cannot name a %s; use up to %d ASCII letters, digits, dots, dashes "
                     "and underscores, starting with a letter or digit",
                     name, noun, CONFIG_NAME_MAX);
}

static const char *nearest_name(const GPtrArray *entries, const char *name)
{
    g_autoptr(GPtrArray) names = g_ptr_array_new();

    for (guint i = 0; i < entries->len; i++)
        g_ptr_array_add(names, (char *)entry_name(entries->pdata[i]));
    return suggest_nearest(name, names);
}

void *config_require(const struct entry_kind *kind, const struct config *config, const char *name,
                     GError **error)
{
    void *entry = config_find(entry_list(kind, config), name);
    const char *meant = entry ? NULL : nearest_name(entry_list(kind, config), name);

    if (meant)
        error_set(error, "there is no %s named \"%.80s\"; did you mean %s?", kind->noun, name,
                  meant);
    else if (!entry)
        error_set(error, "there is no %s named \"%.80s\"; see `spate %s list`", kind->noun, name,
                  kind->noun);
    return entry;
}

static bool contains(GStrv texts, const char *text)
{
    return g_strv_contains((const char *const *)texts, text);
}

static const char *first_repeated(GStrv texts)
{
    for (; *texts; texts++)
        if (contains(texts + 1, *texts))
            return *texts;
    return NULL;
}

static bool check_limit(const char *limit, GError **error)
{
    struct schedule schedule;

    return schedule_parse(limit, &schedule, error);
}

static bool check_peer(const struct peer_config *peer, const struct config *config,
                       const char *own_key, GError **error)
{
    struct public_key parsed;
    const char *fault = public_key_parse(peer->key, &parsed);

    if (strcmp(peer->name, config->site) == 0)
        return error_set(error, "%s is this site's own name; give the name of the other site",
                         peer->name);
    if (fault)
        return error_set(error, "cannot use that key for peer %s: %s", peer->name, fault);
    if (strcmp(peer->key, own_key) == 0)
        return error_set(error, "that is this site's own key; give what `spate id` prints at %s",
                         peer->name);
    for (guint i = 0; i < config->peers->len && config->peers->pdata[i] != peer; i++) {
        const struct peer_config *other = config->peers->pdata[i];
        if (strcmp(peer->key, other->key) == 0)
            return error_set(error,
                             "peers %s and %s cannot have the same key; "
                             "give what `spate id` prints at each",
                             other->name, peer->name);
    }

    g_autofree char *address = peer->address ? config_peer_address(peer->address, error) : NULL;
    return (address || !peer->address) && check_limit(peer->limit, error);
}

bool config_check_location(const struct store_config *store, GError **error)
{
    const char *location = store->location;

    if (strlen(location) > CONFIG_PATH_MAX)
        return error_set(error, "a location may have at most %d bytes", CONFIG_PATH_MAX);
    if (store_is_volume(location))
        return config_check_volume(store, error);
    if (!config_check_no_volume_option(store, error))
        return false;
    if (store_is_bucket(location))
        return config_check_bucket(store, error);
    /* It is not repeated, since it may hold a password. */
    if (location[0] != '/' && strstr(location, "://"))
        return error_set(error, "that URL is no store's location; write a bucket as "
                                "s3://BUCKET[/PREFIX], and give its server with --endpoint");
    if (location[0] != '/')
        return error_set(error, "the location \"%.300s\" must be an absolute path", location);
    return config_check_no_bucket_option(store, error);
}

static bool check_duration(const char *option, uint64_t seconds, GError **error)
{
    return seconds <= (uint64_t)CONFIG_DAYS_MAX * 86400 ||
           error_set(error, "--%s may be at most %dd", option, CONFIG_DAYS_MAX);
}

static bool check_source(const struct store_config *store, GError **error)
{
    if (store->writable)
        return error_set(error,
                         "--writable needs --accept, with the sites that may write to store %s "
                         "too; a source needs neither",
                         store->name);
    if (store->keep_seconds || store->keep_every_seconds)
        return error_set(error,
                         "store %s is a source, in which nothing is written; "
                         "give --keep and --keep-every to its replica",
                         store->name);
    return true;
}

static bool check_history(const struct store_config *store, GError **error)
{
    uint64_t keep = store->keep_seconds;
    uint64_t every =
        store->keep_every_seconds ? store->keep_every_seconds : CONFIG_KEEP_EVERY_SECONDS;

    if (!keep)
        return !store->keep_every_seconds ||
               error_set(error, "--keep-every needs --keep, which says for how long");
    if (!check_duration("keep", keep, error))
        return false;
    if (every > keep)
        return error_set(error,
                         "store %s would keep a moment every %s, but only for %s; "
                         "give a longer --keep or a shorter --keep-every",
                         store->name, units_exact_time(every).text, units_exact_time(keep).text);
    if (keep > every * CONFIG_PERIODS_MAX)
        return error_set(error,
                         "a store may keep at most %d moments; give a shorter --keep, or a "
                         "--keep-every of at least %s",
                         CONFIG_PERIODS_MAX,
                         units_exact_time((keep - 1) / CONFIG_PERIODS_MAX + 1).text);
    return true;
}

static bool check_accepting(const struct store_config *store, GError **error)
{
    if (config_is_replica(store) && store->feed != FEED_AUTO)
        return error_set(error,
                         "store %s is a replica, whose own changes do not travel; "
                         "give --feed to its source",
                         store->name);
    return check_history(store, error);
}

static bool check_store(const struct store_config *store, GError **error)
{
    if (g_strv_length(store->accept) > CONFIG_PEERS_MAX)
        return error_set(error, "a store may accept at most %d sites", CONFIG_PEERS_MAX);
    for (GStrv site = store->accept; *site; site++)
        if (!config_check_name("site", *site, error))
            return false;

    const char *repeated = first_repeated(store->accept);
    if (store->discarding && !config_is_replica(store))
        return error_set(error, "store %s is discarding, which only a replica can be", store->name);
    if (repeated)
        return error_set(error, "store %s accepts %s twice; name it once", store->name, repeated);
    return config_check_location(store, error) &&
           check_duration("scan", store->scan_seconds, error) &&
           (store->accept[0] ? check_accepting(store, error) : check_source(store, error));
}

/* The PEER of PEER:STORE, or NULL for a store on this site. */
static char *peer_of(const char *target)
{
    const char *colon = strchr(target, ':');

    return colon ? g_strndup(target, colon - target) : NULL;
}

static bool check_local_target(const struct task_config *task, const char *target,
                               const struct config *config, GError **error)
{
    const struct store_config *store = config_find(config->stores, target);

    if (!store && config_find(config->peers, target))
        return error_set(error, "the target %s is a peer; write %s:STORE", target, target);
    if (!store)
        return config_require(&store_entries, config, target, error);
    if (strcmp(target, task->source) == 0)
        return error_set(error, "task %s has %s as both source and target; choose another target",
                         task->name, target);
    if (!store->accept[0])
        return error_set(error,
                         "the target %s is a source, in which nothing is written; check the order "
                         "of the arguments, or run `spate demote %s --accept %s`",
                         target, target, config->site);
    if (!contains(store->accept, config->site))
        return error_set(error,
                         "store %s must accept this site to be a target of task %s; "
                         "have --accept %s among the options of `spate store set %s`",
                         target, task->name, config->site, target);
    return true;
}

static bool check_target(const struct task_config *task, const char *target,
                         const struct config *config, GError **error)
{
    g_autofree char *peer = peer_of(target);

    if (!peer)
        return check_local_target(task, target, config, error);

    const char *store = target + strlen(peer) + 1;
    if (!config_check_name("store", store, error))
        return false;
    if (strcmp(peer, config->site) == 0)
        return error_set(error, "%s is this site; write the target as just %s", peer, store);
    return config_require(&peer_entries, config, peer, error);
}

static bool check_targets(const struct task_config *task, const struct config *config,
                          GError **error)
{
    if (!task->targets[0] || g_strv_length(task->targets) > CONFIG_TARGETS_MAX)
        return error_set(error, "a task needs from 1 to %d targets", CONFIG_TARGETS_MAX);
    for (GStrv target = task->targets; *target; target++)
        if (!check_target(task, *target, config, error))
            return false;

    const char *repeated = first_repeated(task->targets);
    if (repeated)
        return error_set(error, "task %s has the target %s twice; name it once", task->name,
                         repeated);
    return true;
}

static bool check_patterns(GStrv texts, const char *option, GError **error)
{
    size_t wildcard_bytes = 0;

    if (g_strv_length(texts) > CONFIG_PATTERNS_MAX)
        return error_set(error, "a task may %s at most %d patterns", option, CONFIG_PATTERNS_MAX);
    for (; *texts; texts++) {
        if (strlen(*texts) > CONFIG_PATH_MAX)
            return error_set(error, "a pattern may have at most %d bytes", CONFIG_PATH_MAX);

        const char *fault = pattern_fault(*texts);
        if (fault)
            return error_set(error, "the pattern \"%.300s\" %s", *texts, fault);

        struct pattern pattern = pattern_parse(*texts);
        wildcard_bytes += pattern.literal ? 0 : strlen(*texts);
        g_free(pattern.body);
    }
    if (wildcard_bytes > CONFIG_WILDCARD_BYTES_MAX)
        return error_set(error,
                         "a task may %s at most %d bytes of patterns with wildcards; "
                         "use fewer, or plain names",
                         option, CONFIG_WILDCARD_BYTES_MAX);
    return true;
}

static bool check_task(const struct task_config *task, const struct config *config, GError **error)
{
    if (task->workers > CONFIG_WORKERS_MAX)
        return error_set(error, "a task may have at most %d workers", CONFIG_WORKERS_MAX);
    if (strlen(task->prefix) > CONFIG_PATH_MAX)
        return error_set(error, "a prefix may have at most %d bytes", CONFIG_PATH_MAX);
    if (path_climbs(task->prefix))
        return error_set(error,
                         "the prefix \"%.300s\" has .. in it; write it from the store's root",
                         task->prefix);
    return config_require(&store_entries, config, task->source, error) &&
           check_targets(task, config, error) && config_check_volume_task(task, config, error) &&
           check_patterns(task->include, "include", error) &&
           check_patterns(task->exclude, "exclude", error) && check_limit(task->limit, error);
}

struct culprit {
    const struct entry_kind *kind; /* NULL if no one entry is at fault */
    const void *entry;
};

static bool check_names(const struct entry_kind *kind, const struct config *config,
                        struct culprit *culprit, GError **error)
{
    const GPtrArray *entries = entry_list(kind, config);
    g_autoptr(GHashTable) firsts = entry_index(kind, config);

    *culprit = (struct culprit){0};
    if (entries->len > kind->limit)
        return error_set(error, "a site may have at most %u %s; remove one first", kind->limit,
                         kind->plural);
    for (guint i = 0; i < entries->len; i++) {
        const char *name = entry_name(entries->pdata[i]);

        *culprit = (struct culprit){kind, entries->pdata[i]};
        if (!config_check_name(kind->noun, name, error))
            return false;
        if (g_hash_table_lookup(firsts, name) != entries->pdata[i])
            return error_set(error,
                             "there is already a %s named %s; choose another name, "
                             "or change it with `spate %s set`",
                             kind->noun, name, kind->noun);
    }
    return true;
}

static bool check_entries(const struct entry_kind *kind, const struct config *config,
                          const char *own_key, struct culprit *culprit, GError **error)
{
    const GPtrArray *entries = entry_list(kind, config);
    bool valid = true;

    for (guint i = 0; valid && i < entries->len; i++) {
        *culprit = (struct culprit){kind, entries->pdata[i]};
        if (kind == &peer_entries)
            valid = check_peer(culprit->entry, config, own_key, error);
        else if (kind == &store_entries)
            valid = check_store(culprit->entry, error);
        else
            valid = check_task(culprit->entry, config, error);
    }
    return valid;
}

static bool validate(const struct config *config, const char *own_key, struct culprit *culprit,
                     GError **error)
{
    bool valid = config_check_name("site", config->site, error);

    for (size_t k = 0; valid && k < ENTRY_KINDS; k++)
        valid = check_names(entry_kinds[k], config, culprit, error);
    for (size_t k = 0; valid && k < ENTRY_KINDS; k++)
        valid = check_entries(entry_kinds[k], config, own_key, culprit, error);
    return valid;
}

bool config_validate(const struct config *config, const char *own_key, GError **error)
{
    return validate(config, own_key, &(struct culprit){0}, error);
}

bool config_blame(const struct entry_kind *kind, const void *entry, GError **error)
{
    g_autofree char *name = text_escape(entry_name(entry) ? entry_name(entry) : "");
    g_autofree char *subject = g_strdup_printf("%s %.80s ", kind->noun, name);

    if (!g_str_has_prefix((*error)->message, subject))
        g_prefix_error(error, "%s %.80s: ", kind->noun, name);
    return false;
}

bool config_validate_and_blame(const struct config *config, const char *own_key, GError **error)
{
    struct culprit culprit = {0};

    return validate(config, own_key, &culprit, error) ||
           (culprit.kind && config_blame(culprit.kind, culprit.entry, error));
}

static bool normalize_peer(struct peer_config *peer, GError **error)
{
    g_strstrip(peer->key);
    if (!peer->address)
        return true;

    g_autofree char *given = peer->address;
    peer->address = config_peer_address(given, error);
    return peer->address != NULL;
}

/* A shell completes whole paths, which as filters would match nothing, in silence. */
static bool check_from_root(const char *filter, const struct store_config *source, GError **error)
{
    const char *rest = source ? path_beneath(filter, source->location) : NULL;

    if (!rest)
        return true;
    return error_set(error,
                     "\"%.300s\" starts with the location of store %s, but filters start at its "
                     "root; write \"/%.300s\", or put a dot in front if that is what you mean",
                     filter, source->name, rest);
}

/* Tidied, it would match other objects than those that it spells. */
static bool check_fits_bucket(const char *filter, const struct store_config *source, GError **error)
{
    if (!source || !store_is_bucket(source->location) ||
        !(strstr(filter, "//") || strstr(filter, "/./")))
        return true;
    return error_set(error,
                     "\"%.300s\" has an empty part or a dot for a part, which a filter cannot "
                     "spell; start at the store's root, and match such a part with * in a pattern",
                     filter);
}

static bool check_filter(const char *filter, const struct store_config *source, GError **error)
{
    return check_from_root(filter, source, error) && check_fits_bucket(filter, source, error);
}

static bool normalize_task(struct task_config *task, const struct config *config, GError **error)
{
    const struct store_config *source = config_find(config->stores, task->source);
    g_autofree char *given = task->prefix;

    task->prefix = path_tidy(given);
    bool valid = check_filter(given, source, error);
    for (GStrv pattern = task->include; valid && *pattern; pattern++)
        valid = check_filter(*pattern, source, error);
    for (GStrv pattern = task->exclude; valid && *pattern; pattern++)
        valid = check_filter(*pattern, source, error);
    return valid;
}

bool config_normalize(const struct entry_kind *kind, void *entry, const struct config *config,
                      GError **error)
{
    if (kind == &peer_entries)
        return normalize_peer(entry, error);
    return kind != &task_entries || normalize_task(entry, config, error);
}

bool config_check_not_discarding(const struct store_config *store, GError **error)
{
    return !store->discarding ||
           error_set(error,
                     "store %s is still discarding what it had not sent; wait for that with "
                     "`spate demote %s --discard`",
                     store->name, store->name);
}

/* Its progress is what tells a store that is discarding which changes were sent. */
bool config_check_task_is_free(const struct task_config *task, const struct config *config,
                               GError **error)
{
    return config_check_not_discarding(config_find(config->stores, task->source), error);
}

bool config_check_change(const struct entry_kind *kind, const struct config *config,
                         const void *before, const void *after, GError **error)
{
    if (kind == &task_entries)
        return config_check_task_is_free(before, config, error);
    if (kind != &store_entries)
        return true;

    const struct store_config *old = before;
    const struct store_config *changed = after;
    if (!old->accept[0] && changed->accept[0])
        return error_set(error,
                         "store %s is a source; to make it a replica, run "
                         "`spate demote %s --accept %.80s`",
                         old->name, old->name, changed->accept[0]);
    if (old->accept[0] && old->writable != changed->writable)
        return error_set(error,
                         "only `promote` and `demote` change a store's role; run `spate %s %s`",
                         changed->writable ? "promote" : "demote", old->name);
    if (old->accept[0] && !changed->accept[0])
        return error_set(error,
                         "store %s is %s, and must accept some site; "
                         "to stop receiving, remove it",
                         old->name, old->writable ? "writable" : "a replica");
    return true;
}

static bool task_uses(const struct task_config *task, const struct entry_kind *kind,
                      const char *name)
{
    if (kind == &store_entries)
        return strcmp(task->source, name) == 0 || contains(task->targets, name);
    for (GStrv target = task->targets; kind == &peer_entries && *target; target++) {
        g_autofree char *peer = peer_of(*target);
        if (g_strcmp0(peer, name) == 0)
            return true;
    }
    return false;
}

bool config_check_removal(const struct entry_kind *kind, const struct config *config,
                          const char *name, GError **error)
{
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];
        if (kind == &task_entries && strcmp(task->name, name) == 0)
            return config_check_task_is_free(task, config, error);
        if (task_uses(task, kind, name))
            return error_set(error, "%s %s is used by task %s; remove or change the task first",
                             kind->noun, name, task->name);
    }
    return true;
}
