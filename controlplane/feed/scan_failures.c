#include "controlplane/feed/scan_failures.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/store/key_sets.h"

static const struct scan_failure *failure_at(const GArray *failures, guint index)
{
    return &g_array_index(failures, struct scan_failure, index);
}

static const struct scan_failure *find(const GArray *failures, const char *key)
{
    for (guint i = 0; i < failures->len; i++) {
        if (strcmp(failure_at(failures, i)->key, key) == 0)
            return failure_at(failures, i);
    }
    return NULL;
}

static uint64_t failing_since(const struct scanner *scanner, const struct scan_failure *failure)
{
    const struct scan_failure *known = find(scanner->failures, failure->key);

    if (known)
        return known->since;

    g_autofree char *key = text_escape(failure->key);

    log_warning("store %s: cannot scan /%s: %s", scanner->steward->name, key,
                store_strerror(failure->error));
    return loop_wall_clock_seconds();
}

static void add(struct scanner *scanner, GArray *failures, const struct scan_failure *failure)
{
    if (failures->len == SCAN_FAILURES_MAX) {
        scanner->failures_cut++;
        return;
    }

    struct scan_failure copy = {g_strdup(failure->key), failure->error,
                                failing_since(scanner, failure)};

    g_array_append_val(failures, copy);
}

/* A listing fails at the root whatever its range, so that failure stays while any range has one. */
static bool stays(const struct scanner *scanner, const GArray *new, const char *key)
{
    if (key[0] != '\0')
        return key_ranges_have(scanner->failed, key);
    return scanner->failed->len > 0 && !(new &&find(new, key));
}

void scan_failures_replace(struct scanner *scanner, const GArray *keys,
                           const struct scan_result *result)
{
    const GArray *new = result ? result->failures : NULL;
    GArray *failures = scan_failures_new();

    key_sets_subtract(scanner->failed, keys);
    if (scanner->failed->len == 0)
        scanner->failures_cut = 0;
    for (guint i = 0; i < scanner->failures->len; i++) {
        if (stays(scanner, new, failure_at(scanner->failures, i)->key))
            add(scanner, failures, failure_at(scanner->failures, i));
    }
    if (new &&new->len > 0) {
        key_sets_unite(scanner->failed, keys);
        scanner->failures_cut += result->failures_cut;
        for (guint i = 0; i < new->len; i++)
            add(scanner, failures, failure_at(new, i));
    }
    g_array_unref(scanner->failures);
    scanner->failures = failures;
}
