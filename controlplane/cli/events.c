#include "controlplane/cli/events.h"

#include "controlplane/base/text.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"

#include <string.h>

/* In the order in which they are shown. */
static const struct {
    const char *name;
    const char *lead;
} details[] = {
    {"store", " "},           {"key", " "},       {"peer", " "},
    {"from", " from "},       {"target", " to "}, {"task", " by task "},
    {"kept_as", " kept as "},
};

static void describe(const json_t *event, GString *line)
{
    const char *kind = text_of(event, "event");
    const char *reason = text_of(event, "reason");

    g_string_printf(line, "%s ", text_of(event, "time"));
    if (*text_of(event, "member"))
        g_string_append_printf(line, "%s ", text_of(event, "member"));
    g_string_append_printf(line, "%-8s", kind);
    for (size_t i = 0; i < G_N_ELEMENTS(details); i++)
        if (json_is_string(json_object_get(event, details[i].name)))
            g_string_append_printf(line, "%s%s", details[i].lead, key_of(event, details[i].name));
    if (strcmp(kind, "link") == 0)
        g_string_append(line, *reason ? " is down" : " is up");
    else if (strcmp(kind, "member") == 0)
        g_string_append(line, *reason ? " is not heard" : " is heard");
    else if (strcmp(kind, "state") == 0)
        g_string_append(line, *reason ? " stopped" : " is back");
    else if (strcmp(kind, "dropped") == 0)
        g_string_append_printf(line, " %s", count_of(number_of(event, "count"), "event").text);
    if (*reason)
        g_string_append_printf(line, ": %s", reason);
}

static char *line_for(const json_t *event, bool as_json)
{
    if (as_json)
        return json_dumps(event, JSON_COMPACT | JSON_ENCODE_ANY);

    g_autoptr(GString) line = g_string_new(NULL);
    describe(event, line);
    return text_printable(line->str);
}

json_t *follow_events(const struct invocation *invocation, GError **error)
{
    g_autoptr(owned_client) client = client_connect(invocation->home, error);
    bool going = client && client_send(client, "events", invocation->parameters, error);

    while (going) {
        bool is_answer;
        json_auto_t *event = client_next_message(client, &is_answer, error);
        g_autofree char *line = event && !is_answer ? line_for(event, invocation->json) : NULL;

        if (line)
            puts(line);
        going = event && flush_output(error);
    }
    return NULL;
}
