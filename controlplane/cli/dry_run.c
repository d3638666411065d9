#include "controlplane/cli/dry_run.h"

#include "controlplane/base/text.h"
#include "controlplane/base/units.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/json_stream.h"

static void print_found(const json_t *found)
{
    g_autofree char *key = text_printable(text_of(found, "key"));

    if (*text_of(found, "error"))
        printf("%10s  %s  (%s)\n", "unreadable", key, text_of(found, "error"));
    else if (has_text(found, "type", "file"))
        printf("%10s  %s\n", units_size(number_of(found, "size")).text, key);
    else
        printf("%10s  %s\n", text_of(found, "type"), key);
}

static void print_totals(const json_t *result)
{
    const json_t *task = json_object_get(result, "task");
    const json_t *target;

    printf("Task %s would send ", text_of(task, "name"));
    /* A volume has bytes, but no keys. */
    if (number_of(result, "keys") > 0 || number_of(result, "bytes") == 0)
        printf("%s, ", count_of(number_of(result, "keys"), "key").text);
    printf("%s to ", units_size(number_of(result, "bytes")).text);
    for (size_t i = 0; (target = element_of(task, "targets", i)); i++)
        printf("%s%s", i > 0 ? ", " : "", json_string_value(target));
    puts(", less what is there already. Nothing was changed.");
    if (number_of(result, "skipped") > 0)
        printf("Devices and sockets are not copied: %.0f.\n", number_of(result, "skipped"));
    if (*text_of(result, "notice"))
        printf("If it is added: %s\n", text_of(result, "notice"));
}

/* Returns the answer that follows the batches. `stream` is NULL for text. */
static json_t *print_batches(struct client *client, struct json_stream *stream, GError **error)
{
    while (flush_output(error)) {
        bool is_answer = false;
        json_auto_t *message = client_next_message(client, &is_answer, error);
        const json_t *found;

        if (!message || is_answer)
            return json_incref(message);
        for (size_t i = 0; (found = element_of(message, "found", i)); i++) {
            if (stream)
                json_stream_add(stream, found);
            else
                print_found(found);
        }
    }
    return NULL;
}

static void run_dry(const struct invocation *invocation, GError **error)
{
    g_autoptr(owned_client) client = client_connect(invocation->home, error);
    struct json_stream stream = {"found", 0};
    json_auto_t *result = client && client_send(client, "task.add", invocation->parameters, error)
                              ? print_batches(client, invocation->json ? &stream : NULL, error)
                              : NULL;

    if (!result)
        return;
    if (invocation->json)
        json_stream_end(&stream, result);
    else
        print_totals(result);
    if (flush_output(error) && number_of(result, "unreadable") > 0)
        fail(error, EXIT_FAILED,
             "the count is not complete: %s could not be read; mend that, or use --exclude",
             count_of(number_of(result, "unreadable"), "key").text);
}

json_t *add_task(const struct invocation *invocation, GError **error)
{
    if (!flag_of(invocation->parameters, "dry_run"))
        return client_call(invocation->home, "task.add", invocation->parameters, NO_DEADLINE,
                           error);
    run_dry(invocation, error);
    return NULL;
}
