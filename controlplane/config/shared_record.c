#include "controlplane/config/shared_record.h"

#include "controlplane/base/error.h"
#include "controlplane/config/clustered.h"
#include "controlplane/config/file.h"
#include "controlplane/config/tokens.h"
#include "controlplane/config/validate.h"

#include <string.h>

enum {
    UNTOUCHED = 1
};

/* JSON's readers agree on whole numbers up to here. */
#define NUMBER_MAX (((json_int_t)1 << 53) - 1)

static void clear(void *data)
{
    struct shared_record *record = data;

    config_free(record->config);
    g_free(record->text);
}

struct shared_record *shared_record_ref(struct shared_record *record)
{
    return g_atomic_rc_box_acquire(record);
}

void shared_record_unref(struct shared_record *record)
{
    if (record)
        g_atomic_rc_box_release_full(record, clear);
}

static struct shared_record *make(uint64_t lineage, uint64_t revision, const char *key,
                                  const struct config *config, GError **error)
{
    if (!config_validate(config, key, error) || !config_check_for_cluster(config, error))
        return NULL;

    g_autoptr(owned_record) record = g_atomic_rc_box_new0(struct shared_record);
    record->lineage = lineage;
    record->revision = revision;
    g_strlcpy(record->key, key, sizeof(record->key));
    record->config = config_copy(config);
    config_hide_tokens(record->config);

    json_auto_t *root = json_pack("{si sI sI ss so}", "format", CLUSTER_FORMAT, "lineage",
                                  (json_int_t)lineage, "revision", (json_int_t)revision, "key", key,
                                  "config", config_to_json(record->config));
    record->text = json_dumps(root, JSON_COMPACT);
    if (strlen(record->text) <= (size_t)SHARED_RECORD_KIB_MAX << 10)
        return g_steal_pointer(&record);
    error_set(error, "a cluster's configuration may have at most %d KiB; use fewer patterns",
              SHARED_RECORD_KIB_MAX);
    return NULL;
}

static uint64_t revision_after(uint64_t last)
{
    return MAX(last + 1, (uint64_t)g_get_real_time());
}

struct shared_record *shared_record_found(const struct config *config, const char *key,
                                          GError **error)
{
    bool is_empty = config->peers->len + config->stores->len + config->tasks->len == 0;

    return make(entry_random_id() % NUMBER_MAX + 1,
                is_empty ? UNTOUCHED : revision_after(UNTOUCHED), key, config, error);
}

struct shared_record *shared_record_follow(const struct shared_record *last,
                                           const struct config *config, GError **error)
{
    return make(last->lineage, revision_after(last->revision), last->key, config, error);
}

static bool is_count(json_int_t number)
{
    return number >= 1 && number <= NUMBER_MAX;
}

static struct shared_record *read_record(json_t *root, const char *site, GError **error)
{
    json_int_t format, lineage, revision;
    const char *key;
    json_t *settings;
    struct public_key parsed;

    if (json_unpack(root, "{sI sI sI ss so}", "format", &format, "lineage", &lineage, "revision",
                    &revision, "key", &key, "config", &settings) != 0 ||
        !is_count(format) || !is_count(lineage) || !is_count(revision) ||
        public_key_parse(key, &parsed)) {
        error_set(error, "it lacks a valid format, lineage, revision, key or config");
        return NULL;
    }

    g_autoptr(owned_config) config = config_from_json(settings, error);
    if (config && strcmp(config->site, site) != 0) {
        error_set(error, "it is of site %.80s", config->site);
        return NULL;
    }
    return config ? make(lineage, revision, key, config, error) : NULL;
}

struct shared_record *shared_record_parse(const char *text, size_t length, const char *site,
                                          bool *is_newer, GError **error)
{
    json_error_t syntax;
    json_auto_t *root = json_loadb(text, length, JSON_REJECT_DUPLICATES, &syntax);
    json_int_t format = json_integer_value(json_object_get(root, "format"));
    struct shared_record *record = NULL;

    *is_newer = format > CLUSTER_FORMAT;
    if (*is_newer) {
        error_set(error, "is of format %lld, and this spated reads format %d; run a newer spated",
                  format, CLUSTER_FORMAT);
        return NULL;
    }
    if (root)
        record = read_record(root, site, error);
    else
        error_set(error, "it is no JSON");
    g_prefix_error(error, "is damaged: ");
    return record;
}

static bool have_same_settings(const struct shared_record *one, const struct shared_record *other)
{
    json_auto_t *a = config_to_json(one->config);
    json_auto_t *b = config_to_json(other->config);

    return json_equal(a, b);
}

enum precedence shared_record_compare(const struct shared_record *own,
                                      const struct shared_record *shared)
{
    if (own->lineage == shared->lineage || own->revision == UNTOUCHED ||
        shared->revision == UNTOUCHED)
        return own->revision > shared->revision ? OWN_STANDS : SHARED_STANDS;
    return have_same_settings(own, shared) ? SHARED_STANDS : NEITHER_STANDS;
}
