#include "controlplane/cli/conflicts.h"

#include "controlplane/base/text.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/json_stream.h"

static void print_conflict(const json_t *conflict)
{
    g_autofree char *key = text_printable(key_of(conflict, "key"));
    g_autofree char *path = text_printable(text_of(conflict, "path"));

    printf("%s\n  kept as %s\n  at %s, because %s\n", key, path,
           local_time_of(conflict, "time").text, text_of(conflict, "why"));
}

static void print_page(const json_t *page, struct json_stream *stream, bool as_json)
{
    const json_t *conflict;

    for (size_t i = 0; (conflict = element_of(page, "conflicts", i)); i++) {
        if (as_json) {
            json_stream_add(stream, conflict);
        } else {
            print_conflict(conflict);
            stream->count++;
        }
    }
}

json_t *list_conflicts(const struct invocation *invocation, GError **error)
{
    json_auto_t *parameters = json_copy(invocation->parameters);
    struct json_stream stream = {"conflicts", 0};
    g_autofree char *failure = NULL; /* of a cluster's member */

    if (flag_of(parameters, "clear"))
        return client_call(invocation->home, "conflicts", parameters, NO_DEADLINE, error);
    do {
        json_auto_t *page = client_call(invocation->home, "conflicts", parameters,
                                        client_question_deadline(), error);

        print_page(page, &stream, invocation->json);
        if (!page || !flush_output(error))
            return NULL;
        json_object_set(parameters, "left", json_object_get(page, "left"));
        json_object_set(parameters, "members", json_object_get(page, "members"));
        if (!failure && *text_of(page, "failure"))
            failure = g_strdup(text_of(page, "failure"));
    } while (number_of(parameters, "left") > 0);

    json_object_del(parameters, "left");
    json_object_del(parameters, "members");
    if (invocation->json)
        json_stream_end(&stream, parameters);
    else if (stream.count == 0 && !failure)
        puts("No conflicts.");
    if (failure)
        fail(error, EXIT_FAILED, "the list is not complete: %s", failure);
    return NULL;
}

void print_cleared(const json_t *result)
{
    g_autofree char *folder = text_printable(text_of(result, "folder"));

    printf("Cleared %s from the list. What was kept aside stays in %s until you delete it.\n",
           count_of(number_of(result, "cleared"), "conflict").text, folder);
}
