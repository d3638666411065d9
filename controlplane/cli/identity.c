#include "controlplane/cli/identity.h"

#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"

/* On standard error, so that the output stays one word. */
static void print_next_step(const json_t *id)
{
    const json_t *peer;

    fputs("Links are down until this runs at ", stderr);
    for (size_t i = 0; (peer = element_of(id, "peers", i)); i++)
        fprintf(stderr, "%s%s", i > 0 ? ", " : "", json_string_value(peer));
    fprintf(stderr, ": spate peer set %s --key %s\n", text_of(id, "site"), text_of(id, "key"));
}

json_t *ask_id(const struct invocation *invocation, GError **error)
{
    bool is_change = flag_of(invocation->parameters, "rotate");
    json_t *id = client_call(invocation->home, "id", invocation->parameters,
                             is_change ? NO_DEADLINE : client_question_deadline(), error);

    if (!invocation->json && element_of(id, "peers", 0))
        print_next_step(id);
    return id;
}
