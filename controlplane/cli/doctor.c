#include "controlplane/cli/doctor.h"

#include "controlplane/base/checkup/machine.h"
#include "controlplane/base/checkup/space.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/table.h"

#include <string.h>

static json_t *examine_machine(const char *home, const GError *absence)
{
    json_t *list = json_array();
    struct gauge *gauge = gauge_start(home);
    int64_t deadline = g_get_monotonic_time() + GAUGE_PATIENCE;
    json_t *finding =
        checklist_add((struct topic){list, "daemon", NULL}, GRADE_FAILURE, "%s", absence->message);

    checklist_fix(finding, NULL, "systemctl start spated || journalctl -u spated -n 5");
    check_socket_buffers(list, NULL);
    check_clock_source(list);
    while (!gauge_is_done(gauge) && g_get_monotonic_time() < deadline)
        g_usleep(G_TIME_SPAN_MILLISECOND);
    check_space((struct topic){list, "home", NULL}, gauge, SPACE_OF_HOME);
    gauge_free(gauge);
    return json_pack("{sn so}", "site", "findings", list);
}

static unsigned count_findings(const json_t *report, const char *state)
{
    const json_t *finding;
    unsigned count = 0;

    for (size_t i = 0; (finding = element_of(report, "findings", i)); i++)
        count += has_text(finding, "state", state);
    return count;
}

json_t *ask_doctor(const struct invocation *invocation, GError **error)
{
    json_t *report = client_call(invocation->home, "doctor", invocation->parameters,
                                 client_question_deadline(), error);
    unsigned failures = count_findings(report, "failure");

    if (!report && (*error)->code == EXIT_NO_DAEMON)
        return examine_machine(invocation->home, *error);
    if (failures > 0)
        fail(error, EXIT_FAILED, "replication is stopped or in danger: %s",
             count_of(failures, "failure").text);
    return report;
}

static void note_fix(struct table *table, const json_t *finding)
{
    const char *site = NULL;
    const json_t *step;

    for (size_t i = 0; (step = element_of(finding, "fix", i)); i++) {
        const char *at = text_of(step, "at");

        if (g_strcmp0(at, site) != 0)
            table_note(table, "%s%s:", *at ? "At " : "Here", at);
        site = at;
        table_note(table, "  %s", text_of(step, "command"));
    }
}

void print_findings(const json_t *report)
{
    /* What needs attention comes last, where it stays on the screen. */
    static const char *const STATES[][2] = {
        {"skipped", "-"}, {"ok", "ok"}, {"warning", "WARN"}, {"failure", "FAIL"}};
    struct table *table = table_new("STATE\tCHECK\tFINDING");
    const json_t *finding;

    for (size_t state = 0; state < G_N_ELEMENTS(STATES); state++) {
        for (size_t i = 0; (finding = element_of(report, "findings", i)); i++) {
            const char *subject = text_of(finding, "subject");

            if (!has_text(finding, "state", STATES[state][0]))
                continue;
            table_row(table, "%s\t%s%s%s\t%s", STATES[state][1], text_of(finding, "check"),
                      *subject ? " " : "", subject, text_of(finding, "detail"));
            note_fix(table, finding);
        }
    }
    table_print(table);
}

static void add_direction(struct table *table, const char *word, const char *peer,
                          const json_t *figures)
{
    const char *limit = text_of(figures, "limited_by");

    if (json_is_object(figures))
        table_row(table, "%s %s\t%s\t%.2f ms\t%.2f%%\t%s", word, peer,
                  units_rate(number_of(figures, "bits_per_second")).text,
                  number_of(figures, "rtt_ms"), 100 * number_of(figures, "loss"),
                  *limit ? limit : "-");
}

void print_bench(const json_t *result)
{
    struct table *table = table_new("DIRECTION\tRATE\tROUND TRIP\tLOSS\tLIMITED BY");
    const char *peer = text_of(result, "peer");

    add_direction(table, "to", peer, json_object_get(result, "send"));
    add_direction(table, "from", peer, json_object_get(result, "receive"));
    table_print(table);
    printf("Least round trip %.2f ms, datagrams of %.0f bytes, %s\n", number_of(result, "rtt_ms"),
           number_of(result, "packet_size"),
           count_of(number_of(result, "connections"), "connection").text);
}
