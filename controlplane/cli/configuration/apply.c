#include "controlplane/cli/configuration/apply.h"

#include "controlplane/base/text.h"
#include "controlplane/cli/client.h"
#include "controlplane/cli/configuration/blame.h"
#include "controlplane/cli/configuration/diff.h"
#include "controlplane/cli/configuration/parameters.h"
#include "controlplane/cli/fields.h"

#include <string.h>

static void locate_refusal(const char *path, const struct node *root, GError **error)
{
    unsigned line = blame_line(root, (*error)->message);

    if (line != 0)
        g_prefix_error(error, "%s:%u: ", path, line);
    else
        g_prefix_error(error, "%s: ", path);
}

json_t *apply_file(const struct invocation *invocation, GError **error)
{
    g_autofree char *given = text_unescape(text_of(invocation->parameters, "file"));
    const char *path = strcmp(given, "-") == 0 ? "/dev/stdin" : given;
    g_autoptr(owned_node) root = tree_read(path, error);

    if (!root)
        return NULL;

    json_auto_t *parameters = parameters_of(root, error);
    if (!parameters) {
        g_prefix_error(error, "%s:", path);
        return NULL;
    }
    json_object_set_new(parameters, "dry_run",
                        json_boolean(flag_of(invocation->parameters, "dry_run")));

    json_t *result = client_call(invocation->home, "apply", parameters, NO_DEADLINE, error);
    if (!result && (*error)->code == EXIT_FAILED)
        locate_refusal(path, root, error);
    return result;
}

void print_applied(const json_t *result)
{
    const json_t *changes = json_object_get(result, "changes");
    struct count_text count = count_of((double)json_array_size(changes), "change");
    const json_t *notice;

    print_diff(changes);
    if (json_array_size(changes) == 0)
        puts("Nothing to change.");
    else if (flag_of(result, "dry_run"))
        printf("Would make %s.\n", count.text);
    else
        printf("Made %s.\n", count.text);
    for (size_t i = 0; (notice = element_of(result, "notices", i)); i++)
        puts(json_string_value(notice));
}
