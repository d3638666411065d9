#include "controlplane/doctor/store_checks.h"

#include "controlplane/base/checkup/machine.h"
#include "controlplane/base/json_fields.h"
#include "controlplane/task/trouble.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <unistd.h>

#define WATCHES "fs.inotify.max_user_watches"
#define INSTANCES "fs.inotify.max_user_instances"

enum {
    /* The catalog, batches of files and buckets' connections each size themselves by the limit. */
    DESCRIPTORS_WANTED = 4096,
    DESCRIPTORS_ADVISED = 524288,
    RAISE_FACTOR = 4,
    WATCHES_ADVISED = 1 << 20,
};

/* `limit` if not even one more can be opened. */
static uint64_t count_descriptors(uint64_t limit)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GDir) directory = g_dir_open("/proc/self/fd", 0, &error);
    uint64_t count = 0;

    while (directory && g_dir_read_name(directory))
        count++;
    return g_error_matches(error, G_FILE_ERROR, G_FILE_ERROR_MFILE) ? limit : count;
}

void check_descriptors(const struct chart *chart)
{
    const struct topic topic = {chart->list, "descriptors", NULL};
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);

    uint64_t limit = files.rlim_cur;
    uint64_t used = count_descriptors(limit);
    bool is_exhausted = used >= limit - limit / 20;
    g_autofree char *counts = g_strdup_printf("%" PRIu64 " of %" PRIu64 " in use", used, limit);

    if (!is_exhausted && limit >= DESCRIPTORS_WANTED) {
        checklist_add(topic, GRADE_OK, "%s", counts);
        return;
    }
    checklist_fix(
        checklist_add(topic, is_exhausted ? GRADE_FAILURE : GRADE_WARNING,
                      "%s, %s; raise the limit, and also where spated is started", counts,
                      is_exhausted ? "so files and connections fail" : "which keeps batches small"),
        NULL, "prlimit --pid %d --nofile=%" PRIu64, getpid(),
        MAX(2 * limit, (uint64_t)DESCRIPTORS_ADVISED));
}

static void advise_raising(json_t *finding, const char *sysctl, int64_t least)
{
    checklist_fix_sysctl(finding, sysctl,
                         (uint64_t)CLAMP(RAISE_FACTOR * sysctl_number(sysctl), least, G_MAXINT));
}

static void check_watches(const struct chart *chart, const char *name, const json_t *store)
{
    const struct topic topic = {chart->list, "watches", name};
    const char *feed = text_of(store, "feed");
    const char *reason = text_of(store, "feed_reason");
    json_int_t overflows = json_integer_value(json_object_get(store, "overflows"));
    json_t *finding;

    if (strstr(reason, WATCHES)) {
        finding = checklist_add(topic, GRADE_WARNING,
                                "too few for every directory, so some changes wait for a scan");
        advise_raising(finding, WATCHES, WATCHES_ADVISED);
        checklist_fix(finding, NULL, "%s store rescan %s", chart->spate, name);
    } else if (strstr(reason, INSTANCES)) {
        finding =
            checklist_add(topic, GRADE_WARNING, "inotify cannot start, so changes wait for a scan");
        advise_raising(finding, INSTANCES, CONFIG_STORES_MAX);
    } else if (overflows > 0 && g_str_has_suffix(feed, "notify")) {
        g_autofree char *queue = g_strdup_printf("fs.%s.max_queued_events", feed);

        finding = checklist_add(topic, GRADE_WARNING,
                                "overflows of %s's queue, each of which cost a scan: %lld", feed,
                                overflows);
        advise_raising(finding, queue, UINT16_MAX + 1);
        checklist_fix_restart(finding);
    } else if (*reason || !g_str_has_suffix(feed, "notify")) {
        checklist_add(topic, GRADE_SKIPPED, "%s", *reason ? reason : "its feed has not begun");
    } else {
        checklist_add(topic, GRADE_OK, "%s sees every change", feed);
    }
}

void check_store(const struct chart *chart, const struct store_config *store)
{
    const json_t *status = chart_entry(chart, "stores", store->name);
    const char *state = text_of(status, "state");

    if (strcmp(state, "missing") == 0 || strcmp(state, "blocked") == 0)
        checklist_add((struct topic){chart->list, "store", store->name}, GRADE_FAILURE, "%s: %s",
                      state, text_of(status, "reason"));
    else if (!config_is_replica(store) && !store_is_bucket(store->location) &&
             !store_is_volume(store->location))
        check_watches(chart, store->name, status);
}

static void check_target(const struct chart *chart, const char *task, const json_t *target)
{
    g_autofree char *heading =
        trouble_heading((uint64_t)json_integer_value(json_object_get(target, "parked")));
    /* Only then have all the other keys arrived: a target that refuses may have parked ones too. */
    bool is_by_keys = g_str_has_prefix(text_of(target, "reason"), heading);

    if (strcmp(text_of(target, "state"), "blocked") == 0)
        checklist_fix(checklist_add((struct topic){chart->list, "task", task},
                                    is_by_keys ? GRADE_WARNING : GRADE_FAILURE, "%s is blocked: %s",
                                    text_of(target, "target"), text_of(target, "reason")),
                      NULL, "%s status %s", chart->spate, task);
}

void check_targets(const struct chart *chart)
{
    const json_t *tasks = json_object_get(chart->status, "tasks");

    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *task = json_array_get(tasks, i);
        const json_t *targets = json_object_get(task, "targets");

        for (size_t j = 0; j < json_array_size(targets); j++)
            check_target(chart, text_of(task, "name"), json_array_get(targets, j));
    }
}
