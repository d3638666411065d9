#include "controlplane/cli/verify.h"

#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/json_stream.h"
#include "controlplane/cli/progress.h"
#include "controlplane/cli/report_file.h"

#include <string.h>

static const struct {
    const char *name;
    const char *words;
    const char *remedy; /* NULL if nothing remains amiss */
    const char *option; /* that the remedy names; or NULL */
} kinds[] = {
    {"missing", "missing", "--repair mends what is missing or different", "repair"},
    {"different", "different", "--repair mends what is missing or different", "repair"},
    {"extra", "extra", "--repair --extras moves extras aside", "extras"},
    {"error", "unreadable", "mend the cause, and verify again", NULL},
    {"pending", "pending", "verify again once they have settled", NULL},
    {"repaired", "repaired", NULL, NULL},
    {"moved", "moved aside", NULL, NULL},
};

struct verification {
    const struct invocation *invocation;
    struct report_file *report; /* or NULL */
    struct json_stream findings;
    bool shows_progress;
    int64_t began;
};

static void print_line(const char *text)
{
    g_autofree char *line = text_printable(text);

    puts(line);
}

static void print_finding(const json_t *finding)
{
    const char *detail = text_of(finding, "detail");
    g_autofree char *line =
        g_strdup_printf("%-9s  %s  %s%s%s%s", text_of(finding, "kind"), text_of(finding, "target"),
                        key_of(finding, "key"), *detail ? "  (" : "", detail, *detail ? ")" : "");

    print_line(line);
}

static void print_summary(const json_t *target)
{
    g_autoptr(GString) line = g_string_new(text_of(target, "target"));
    bool is_equal = !*text_of(target, "failure");

    g_string_append_printf(line, ": %s compared", amount_of(target, "keys", "bytes").text);
    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        double count = number_of(target, kinds[i].name);

        if (count > 0)
            g_string_append_printf(line, "; %.0f %s", count, kinds[i].words);
        is_equal &= count == 0 || !kinds[i].remedy;
    }
    if (*text_of(target, "failure"))
        g_string_append(line, "; not finished");
    print_line(is_equal ? g_string_append(line, "; equal")->str : line->str);
}

static double sum_of(const json_t *batch, const char *name)
{
    const json_t *target;
    double sum = 0;

    for (size_t i = 0; (target = element_of(batch, "targets", i)); i++)
        sum += number_of(target, name);
    return sum;
}

static bool is_of_volume(const json_t *batch)
{
    return volume_of(element_of(batch, "targets", 0));
}

static void show_progress(const struct verification *verification, const json_t *batch)
{
    double seconds = (double)MAX(g_get_monotonic_time() - verification->began, 1) / G_USEC_PER_SEC;
    g_autoptr(GString) line = g_string_new("verifying: ");

    if (!is_of_volume(batch))
        g_string_append_printf(line, "%s, ", count_of(sum_of(batch, "keys"), "key").text);
    g_string_append_printf(line, "%s  %s/s", units_size(sum_of(batch, "bytes")).text,
                           units_size(sum_of(batch, "bytes") / seconds).text);
    progress_draw(line->str);
}

static bool take_batch(struct verification *verification, const json_t *batch, GError **error)
{
    const json_t *entry;

    for (size_t i = 0; (entry = element_of(batch, "findings", i)); i++) {
        if (verification->invocation->json)
            json_stream_add(&verification->findings, entry);
        else
            print_finding(entry);
    }
    for (size_t i = 0; verification->report && (entry = element_of(batch, "files", i)); i++)
        if (!report_file_add(verification->report, entry, error))
            return false;
    return flush_output(error);
}

/* Returns the last batch. */
static json_t *take_batches(struct verification *verification, struct client *client,
                            GError **error)
{
    json_t *batch = NULL;
    bool is_last = false;

    while (!is_last) {
        if (verification->shows_progress)
            show_progress(verification, batch);
        json_decref(batch);
        batch = client_next_message(client, &is_last, error);
        if (verification->shows_progress)
            progress_erase();
        if (!batch || !take_batch(verification, batch, error)) {
            json_decref(batch);
            return NULL;
        }
    }
    return batch;
}

static void print_outcome(const struct verification *verification, const json_t *last)
{
    const json_t *target;

    if (verification->invocation->json) {
        json_auto_t *rest =
            json_pack("{sO? sb sO?}", "targets", json_object_get(last, "targets"), "equal",
                      flag_of(last, "equal"), "failure", json_object_get(last, "failure"));

        json_stream_end(&verification->findings, rest);
        return;
    }
    for (size_t i = 0; (target = element_of(last, "targets", i)); i++)
        if (number_of(target, "keys") > 0 ||
            !(*text_of(target, "failure") || *text_of(last, "failure")))
            print_summary(target);
}

static bool check_finished(const struct verification *verification, const json_t *last,
                           GError **error)
{
    const char *task = text_of(verification->invocation->parameters, "task");
    const char *no_report = verification->report ? "; no report was written" : "";
    const json_t *target;

    if (*text_of(last, "failure"))
        return fail(error, EXIT_FAILED, "cannot verify task %s: %s%s", task,
                    text_of(last, "failure"), no_report);
    for (size_t i = 0; (target = element_of(last, "targets", i)); i++)
        if (*text_of(target, "failure"))
            return fail(error, EXIT_FAILED, "cannot verify task %s to %s: %s%s", task,
                        text_of(target, "target"), text_of(target, "failure"), no_report);
    return true;
}

static void fail_for_differences(const json_t *parameters, const json_t *last, GError **error)
{
    g_autoptr(GString) counts = g_string_new(NULL);
    const char *remedy = NULL;

    for (size_t i = 0; i < G_N_ELEMENTS(kinds); i++) {
        double count = sum_of(last, kinds[i].name);

        if (count == 0 || !kinds[i].remedy)
            continue;
        g_string_append_printf(counts, "%s%.0f %s", counts->len > 0 ? ", " : "", count,
                               kinds[i].words);
        if (!remedy && !(kinds[i].option && flag_of(parameters, kinds[i].option)))
            remedy = kinds[i].remedy;
    }
    if (is_of_volume(last) && flag_of(parameters, "repair"))
        remedy = "look at both copies, and if the primary is right, add --force";
    fail(error, EXIT_FAILED, "task %s has %s that are not equal: %s; %s",
         text_of(parameters, "task"), is_of_volume(last) ? "ranges" : "keys", counts->str,
         remedy ? remedy : "see `spate status`");
}

static void run(struct verification *verification, json_t *parameters, GError **error)
{
    g_autoptr(owned_client) client = client_connect(verification->invocation->home, error);
    json_auto_t *last = client && client_send(client, "verify", parameters, error)
                            ? take_batches(verification, client, error)
                            : NULL;

    if (!last)
        return;
    print_outcome(verification, last);
    if (flush_output(error) && check_finished(verification, last, error) &&
        (!verification->report || report_file_publish(verification->report, error)) &&
        !flag_of(last, "equal"))
        fail_for_differences(parameters, last, error);
}

json_t *verify_task(const struct invocation *invocation, GError **error)
{
    json_auto_t *parameters = json_copy(invocation->parameters);
    g_autofree char *path = text_unescape(text_of(parameters, "report"));
    g_autoptr(owned_report_file) report = NULL;

    if (flag_of(parameters, "extras") && !flag_of(parameters, "repair"))
        fail(error, EXIT_USAGE,
             "--extras moves files, and needs --repair; without both, extras are listed");
    else if (flag_of(parameters, "force") && !flag_of(parameters, "repair"))
        fail(error, EXIT_USAGE, "--force overwrites a volume's replica, and needs --repair");
    else if (json_object_get(parameters, "report") && !*path)
        fail(error, EXIT_USAGE, "--report is empty; give a file's name");
    else if (*path)
        report = report_file_open(path, error);
    if (*error)
        return NULL;
    json_object_set_new(parameters, "report", json_boolean(report));
    run(&(struct verification){invocation,
                               report,
                               {"findings", 0},
                               !invocation->json && progress_is_wanted(),
                               g_get_monotonic_time()},
        parameters, error);
    return NULL;
}
