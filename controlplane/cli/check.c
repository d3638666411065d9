#include "controlplane/cli/check.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"

enum {
    FAULTS_NAMED = 3
};

struct faults {
    GString *text;
    unsigned count;
};

G_GNUC_PRINTF(2, 3) static void add_fault(struct faults *faults, const char *format, ...)
{
    va_list arguments;

    if (faults->count++ >= FAULTS_NAMED)
        return;
    va_start(arguments, format);
    g_string_append_vprintf(faults->text, format, arguments);
    va_end(arguments);
    g_string_append(faults->text, "; ");
}

static void check_volume(struct faults *faults, const char *name, const json_t *volume)
{
    if (!has_text(volume, "role", "primary") && !has_text(volume, "role", "replica"))
        add_fault(faults, "volume %s is %s", name, text_of(volume, "role"));
    else if (flag_of(volume, "writes_wait"))
        add_fault(faults, "writes to volume %s wait for more copies", name);
    else if (!flag_of(volume, "consistent"))
        add_fault(faults, "volume %s is not consistent", name);
}

/* A webhook is silent while nothing changes, so it is known to be deaf only without a port. */
static bool is_deaf(const json_t *status, const json_t *store)
{
    if (has_text(store, "feed", "webhook"))
        return json_is_null(json_object_get(status, "http"));
    return !flag_of(store, "feed_live") &&
           (has_text(store, "feed", "minio") || has_text(store, "feed", "mongodb") ||
            has_text(store, "feed", "nats"));
}

static void check_store(struct faults *faults, const json_t *status, const json_t *store)
{
    const char *name = text_of(store, "name");

    if (has_text(store, "state", "opening"))
        return;
    if (has_text(store, "state", "missing") || has_text(store, "state", "blocked"))
        add_fault(faults, "store %s is %s", name, text_of(store, "state"));
    else if (volume_of(store))
        check_volume(faults, name, volume_of(store));
    else if (is_deaf(status, store))
        add_fault(faults, "the %s feed of store %s is not heard", text_of(store, "feed"), name);
    else if (number_of(store, "conflicts") > 0)
        add_fault(faults, "store %s has %s", name,
                  count_of(number_of(store, "conflicts"), "conflict").text);
}

static void check_member(struct faults *faults, const json_t *member)
{
    if (!has_text(member, "state", "working"))
        add_fault(faults, "member %s is %s", text_of(member, "name"), text_of(member, "state"));
    else if (*text_of(member, "warning"))
        add_fault(faults, "member %s has a warning", text_of(member, "name"));
}

static void check_target(struct faults *faults, const json_t *task, const json_t *target,
                         double max_lag)
{
    g_autofree char *name =
        g_strdup_printf("%s to %s", text_of(task, "name"), text_of(target, "target"));

    if (is_dormant(target))
        return;
    if (number_of(target, "held_deletes") > 0)
        add_fault(faults, "%s holds %s", name,
                  count_of(number_of(target, "held_deletes"), "delete").text);
    else if (!has_text(target, "state", "in-sync") && !has_text(target, "state", "syncing"))
        add_fault(faults, "%s is %s", name, text_of(target, "state"));
    else if (flag_of(target, "unheld"))
        add_fault(faults, "%s has keys that no member holds", name);
    else if (number_of(target, "parked") > 0)
        add_fault(faults, "%s has %s parked", name,
                  count_of(number_of(target, "parked"), "key").text);
    else if (volume_of(target) && !flag_of(volume_of(target), "consistent"))
        add_fault(faults, "%s is not consistent", name);
    else if (max_lag > 0 && number_of(target, "lag_seconds") > max_lag)
        add_fault(faults, "%s lags by %s", name, units_time(number_of(target, "lag_seconds")).text);
    else if (number_of(target, "conflicts") > 0)
        add_fault(faults, "%s has %s", name,
                  count_of(number_of(target, "conflicts"), "conflict").text);
}

static void check_status(const json_t *status, const json_t *parameters, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct faults faults = {text, 0};
    bool is_of_site = !json_object_get(parameters, "task");
    const char *source = text_of(element_of(status, "tasks", 0), "source");
    const json_t *entry;
    const json_t *target;

    for (size_t i = 0; is_of_site && (entry = element_of(status, "members", i)); i++)
        check_member(&faults, entry);
    for (size_t i = 0; (entry = element_of(status, "stores", i)); i++)
        if (is_of_site || has_text(entry, "name", source))
            check_store(&faults, status, entry);
    for (size_t i = 0; (entry = element_of(status, "tasks", i)); i++)
        for (size_t j = 0; (target = element_of(entry, "targets", j)); j++)
            check_target(&faults, entry, target, number_of(parameters, "max_lag"));
    for (size_t i = 0; is_of_site && (entry = element_of(status, "peers", i)); i++)
        if (!has_text(entry, "state", "up"))
            add_fault(&faults, "peer %s is %s", text_of(entry, "name"), text_of(entry, "state"));
    if (faults.count > FAULTS_NAMED)
        g_string_append_printf(text, "and %u more; ", faults.count - FAULTS_NAMED);
    if (faults.count > 0)
        fail(error, EXIT_FAILED, "%s`spate status` says why", text->str);
}

json_t *status_parameters(const struct invocation *invocation)
{
    return json_pack("{sO*}", "task", json_object_get(invocation->parameters, "task"));
}

json_t *ask_status(const struct invocation *invocation, GError **error)
{
    const json_t *given = invocation->parameters;
    json_auto_t *parameters = status_parameters(invocation);
    json_t *status =
        client_call(invocation->home, "status", parameters, client_question_deadline(), error);

    if (status && (flag_of(given, "check") || json_object_get(given, "max_lag")))
        check_status(status, given, error);
    return status;
}
