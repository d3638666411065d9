#include "controlplane/metrics/subjects.h"

#include "controlplane/base/json_fields.h"
#include "controlplane/cluster/calls/key_sets.h"
#include "controlplane/config/config.h"
#include "controlplane/store/store.h"
#include "controlplane/task/trouble.h"

#include <string.h>

char *labels_with(const char *labels, const char *name, const char *value)
{
    GString *all = g_string_new(labels);

    g_string_append(all, *labels ? "," : "");
    g_string_append(all, name);
    g_string_append(all, "=\"");
    for (const char *at = value; *at; at++) {
        if (strchr("\\\"\n", *at))
            g_string_append_c(all, '\\');
        g_string_append_c(all, *at == '\n' ? 'n' : *at);
    }
    g_string_append_c(all, '"');
    return g_string_free(all, FALSE);
}

/* Takes `labels`, and returns them. */
static const char *add(struct subjects *subjects, enum subject_kind kind, const json_t *fields,
                       char *labels, unsigned traits)
{
    g_array_append_vals(subjects->of_kind[kind], &(struct subject){fields, labels, traits}, 1);
    return labels;
}

static bool speaks_for_site(const json_t *status, const json_t *store)
{
    const json_t *held = json_object_get(json_object_get(status, "held"), json_text(store, "name"));
    g_autoptr(GArray) keys = key_ranges_from_json(held);

    return !held || key_ranges_have(keys, "");
}

static unsigned traits_of(const json_t *status, const json_t *store)
{
    static const char *const OWN_FEEDS[] = {"fanotify", "inotify", "scan", NULL};
    const char *location = json_text(store, "location");
    const char *feed = json_text(store, "feed");

    return (store_is_volume(location) ? 0 : HAS_KEYS) | (store_is_bucket(location) ? 0 : HAS_DISK) |
           (feed ? HAS_FEED : 0) |
           (feed && !g_strv_contains(OWN_FEEDS, feed) ? HAS_OUTSIDE_FEED : 0) |
           (strcmp(json_text(store, "role"), "source") != 0 ? ACCEPTS : 0) |
           (speaks_for_site(status, store) ? SPEAKS_FOR_SITE : 0);
}

static void add_store(struct subjects *subjects, json_t *store, const char *site, unsigned traits)
{
    const char *kind = traits & HAS_DISK ? "directory" : "bucket";

    json_object_set_new(store, "kind", json_string(traits & HAS_KEYS ? kind : "volume"));
    /* A block device has no free space to run out of. */
    if (!(traits & HAS_KEYS) && g_str_has_prefix(json_text(store, "location"), "volume:/dev/"))
        traits &= ~HAS_DISK;
    add(subjects, OF_STORE, store, labels_with(site, "store", json_text(store, "name")), traits);
}

static bool lacks_only_parked_keys(const json_t *target)
{
    const char *reason = json_text(target, "reason");
    g_autofree char *heading =
        trouble_heading((uint64_t)json_integer_value(json_object_get(target, "parked")));

    return strcmp(json_text(target, "state"), "blocked") == 0 && reason &&
           g_str_has_prefix(reason, heading);
}

static void add_target(struct subjects *subjects, json_t *target, const char *task, unsigned traits)
{
    const char *name = json_text(target, "target");

    /* Nobody paused it, and it needs no alert: its volume is a replica. */
    if (!(traits & HAS_KEYS) && strcmp(json_text(target, "state"), "paused") == 0 &&
        json_text(target, "reason"))
        json_object_set_new(target, "state", json_string("dormant"));
    /* All else is copied, so it is less urgent than a target that takes nothing. */
    if (lacks_only_parked_keys(target))
        json_object_set_new(target, "state", json_string("parked"));
    /* Of a store on this site, each member knows its own part. */
    if (!strchr(name, ':'))
        traits |= SPEAKS_FOR_SITE;
    add(subjects, OF_TARGET, target, labels_with(task, "target", name), traits);
}

static void add_task(struct subjects *subjects, const json_t *status, const json_t *task,
                     const char *site)
{
    unsigned traits = traits_of(
        status, json_find(json_object_get(status, "stores"), "name", json_text(task, "source")));
    const char *labels =
        add(subjects, OF_TASK, task, labels_with(site, "task", json_text(task, "name")), traits);
    json_t *target;

    for (size_t i = 0; (target = json_array_get(json_object_get(task, "targets"), i)); i++)
        add_target(subjects, target, labels, traits);
}

struct subjects subjects_find(json_t *status)
{
    struct subjects subjects;
    json_t *entry;

    for (size_t kind = 0; kind < SUBJECT_KINDS; kind++)
        subjects.of_kind[kind] = g_array_new(FALSE, FALSE, sizeof(struct subject));

    const char *site =
        add(&subjects, OF_SITE, status, labels_with("", "site", json_text(status, "site")), 0);
    if ((entry = json_object_get(status, "member"))) {
        json_object_set_new(entry, "has_warning", json_boolean(json_text(entry, "warning")));
        add(&subjects, OF_MEMBER, entry, labels_with(site, "member", json_text(entry, "name")), 0);
    }
    for (size_t i = 0; (entry = json_array_get(json_object_get(status, "cores"), i)); i++) {
        g_autofree char *number = g_strdup_printf("%zu", i);

        add(&subjects, OF_CORE, entry, labels_with(site, "core", number), 0);
    }
    for (size_t i = 0; (entry = json_array_get(json_object_get(status, "peers"), i)); i++)
        add(&subjects, OF_PEER, entry, labels_with(site, "peer", json_text(entry, "name")), 0);
    for (size_t i = 0; (entry = json_array_get(json_object_get(status, "stores"), i)); i++)
        add_store(&subjects, entry, site, traits_of(status, entry));
    for (size_t i = 0; (entry = json_array_get(json_object_get(status, "tasks"), i)); i++)
        add_task(&subjects, status, entry, site);
    return subjects;
}

void subjects_clear(struct subjects *subjects)
{
    for (size_t kind = 0; kind < SUBJECT_KINDS; kind++) {
        for (guint i = 0; i < subjects->of_kind[kind]->len; i++)
            g_free(g_array_index(subjects->of_kind[kind], struct subject, i).labels);
        g_array_unref(subjects->of_kind[kind]);
    }
}
