#include "controlplane/cli/wait.h"

#include "controlplane/base/units.h"
#include "controlplane/cli/check.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/progress.h"

#include <string.h>

enum {
    REDRAW_MICROSECONDS = 200 * 1000,
    LAST_STATUS_MICROSECONDS = 2 * G_USEC_PER_SEC,
    TARGETS_NAMED = 3,
};

/* Asks for status on a second connection, and never makes the wait itself wait. */
struct watcher {
    struct client *client; /* NULL without a progress bar */
    int64_t next_request;
    struct progress progress;
};

static void describe_target(GString *text, const json_t *task, const json_t *target)
{
    const json_t *parked = element_of(target, "parked_keys", 0);

    g_string_append_printf(text, "%s to %s is %s", text_of(task, "name"), text_of(target, "target"),
                           text_of(target, "state"));
    if (*text_of(target, "reason"))
        g_string_append_printf(text, " (%s)", text_of(target, "reason"));
    g_string_append_printf(text, " with %s pending",
                           amount_of(target, "pending_keys", "pending_bytes").text);
    if (parked)
        g_string_append_printf(text, " and %.0f parked, such as \"%s\" (%s)",
                               number_of(target, "parked"), text_of(parked, "key"),
                               text_of(parked, "reason"));
    g_string_append(text, "; ");
}

static void describe_lagging(GString *text, const json_t *task, const json_t *target)
{
    if (strcmp(text_of(target, "state"), "in-sync") != 0)
        describe_target(text, task, target);
    if (*text_of(target, "beyond"))
        g_string_append_printf(text, "beyond %s, %s; ", text_of(target, "target"),
                               text_of(target, "beyond"));
}

static bool is_lagging(const json_t *target)
{
    return strcmp(text_of(target, "state"), "in-sync") != 0 || *text_of(target, "beyond");
}

static void describe_outstanding(GString *text, const json_t *status)
{
    const json_t *task;
    const json_t *target;
    unsigned count = 0;

    for (size_t i = 0; (task = element_of(status, "tasks", i)); i++)
        for (size_t j = 0; (target = element_of(task, "targets", j)); j++)
            if (is_lagging(target) && count++ < TARGETS_NAMED)
                describe_lagging(text, task, target);
    if (count > TARGETS_NAMED)
        g_string_append_printf(text, "and %u more; ", count - TARGETS_NAMED);
    if (count == 0)
        g_string_append(text, "no change is known to be pending; ");
    g_string_append(text, "the work goes on, see `spate status`");
}

/* What lags beyond a target is known only while the wait's connection is open. */
static bool fail_in_time(const struct invocation *invocation, GError **error)
{
    g_autoptr(GString) text = g_string_new(NULL);
    g_autoptr(GError) cause = NULL;
    json_auto_t *parameters = status_parameters(invocation);
    json_auto_t *status = client_call(invocation->home, "status", parameters,
                                      g_get_monotonic_time() + LAST_STATUS_MICROSECONDS, &cause);

    if (status)
        describe_outstanding(text, status);
    return fail(error, EXIT_FAILED, "timed out after %s: %s",
                units_time((double)invocation->timeout_microseconds / G_USEC_PER_SEC).text,
                status ? text->str : cause->message);
}

static void request_status(struct watcher *watcher, const struct invocation *invocation)
{
    json_auto_t *parameters = status_parameters(invocation);

    client_send(watcher->client, "status", parameters, NULL);
    watcher->next_request = NO_DEADLINE;
}

/* A failure here is the wait's to report. */
static void read_status(struct watcher *watcher)
{
    json_auto_t *status = NULL;

    if (!client_read(watcher->client, &status, NULL)) {
        g_clear_pointer(&watcher->client, client_free);
        watcher->next_request = NO_DEADLINE;
    } else if (status) {
        progress_show(&watcher->progress, status);
        watcher->next_request = g_get_monotonic_time() + REDRAW_MICROSECONDS;
    }
}

static json_t *await_answer(const struct invocation *invocation, struct client *client,
                            struct watcher *watcher, GError **error)
{
    int64_t timeout = (int64_t)invocation->timeout_microseconds;
    int64_t deadline = timeout > 0 ? g_get_monotonic_time() + timeout : NO_DEADLINE;
    json_t *result = NULL;
    bool going = true;

    while (going && !result) {
        struct client *ready =
            client_poll(client, watcher->client, MIN(deadline, watcher->next_request));

        if (ready == client)
            going = client_read(client, &result, error);
        else if (g_get_monotonic_time() >= deadline)
            going = fail_in_time(invocation, error);
        else if (ready)
            read_status(watcher);
        else
            request_status(watcher, invocation);
    }
    return result;
}

json_t *wait_for_targets(const struct invocation *invocation, GError **error)
{
    g_autoptr(owned_client) client = client_connect(invocation->home, error);
    struct watcher watcher = {0};

    if (!client || !client_send(client, "wait", invocation->parameters, error))
        return NULL;
    if (!invocation->json && progress_is_wanted())
        watcher.client = client_connect(invocation->home, NULL);
    watcher.next_request = watcher.client ? 0 : NO_DEADLINE;

    json_t *result = await_answer(invocation, client, &watcher, error);
    if (watcher.progress.drawn)
        progress_erase();
    client_free(watcher.client);
    return result;
}
