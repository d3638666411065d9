#include "controlplane/cli/complete/values.h"

#include "controlplane/cli/client.h"
#include "controlplane/cli/fields.h"
#include "controlplane/config/config.h"

#include <string.h>

static json_t *ask(const struct offer *offer, const char *method)
{
    json_auto_t *parameters = json_object();
    g_autoptr(GError) error = NULL;

    return client_call(offer->home, method, parameters, NO_DEADLINE, &error);
}

/* `kind` is peer, store or task. */
static void offer_names(struct offer *offer, const char *kind, const char *suffix)
{
    g_autofree char *method = g_strconcat(kind, ".list", NULL);
    json_auto_t *entries = ask(offer, method);
    const json_t *entry;

    for (size_t i = 0; (entry = json_array_get(entries, i)); i++) {
        g_autofree char *word = g_strconcat(text_of(entry, "name"), suffix, NULL);

        offer_word(offer, word, kind);
    }
}

static void offer_sites(struct offer *offer)
{
    json_auto_t *id = ask(offer, "id");

    offer_word(offer, text_of(id, "site"), "this site");
    offer_names(offer, "peer", "");
}

static void offer_replicas(struct offer *offer)
{
    json_auto_t *stores = ask(offer, "store.list");
    const json_t *store;

    for (size_t i = 0; (store = json_array_get(stores, i)); i++)
        if (element_of(store, "accept", 0))
            offer_word(offer, text_of(store, "name"), "store");
}

/* A peer does not tell what stores it has, so these are the ones that tasks go to. */
static void offer_stores_of_peers(struct offer *offer)
{
    json_auto_t *tasks = ask(offer, "task.list");
    const json_t *task;
    const json_t *target;

    for (size_t i = 0; (task = json_array_get(tasks, i)); i++)
        for (size_t j = 0; json_is_string(target = element_of(task, "targets", j)); j++)
            offer_word(offer, json_string_value(target), "target");
}

static void offer_targets(struct offer *offer)
{
    if (strchr(offer->rest, ':')) {
        offer_stores_of_peers(offer);
        return;
    }
    offer_names(offer, "peer", ":");
    offer_replicas(offer);
}

static void offer_locations(struct offer *offer)
{
    if (offer_skip(offer, STORE_VOLUME_PREFIX)) {
        offer->kind = "files";
        return;
    }
    if (*offer->rest) {
        offer_word(offer, STORE_VOLUME_PREFIX, "a raw image or a block device");
        offer_word(offer, "s3://", "a bucket");
    }
    if (offer->lines->len == 0 && !strstr(offer->rest, "://"))
        offer->kind = "directories";
}

/* The words in lower case between a placeholder's bars stand for themselves. */
static void offer_choices(struct offer *offer, const char *placeholder)
{
    g_auto(GStrv) choices = g_strsplit(placeholder, "|", -1);

    for (GStrv choice = choices; *choice; choice++)
        if (g_ascii_islower(**choice))
            offer_word(offer, *choice, "");
}

static bool is(const struct argument *argument, const char *placeholder)
{
    return strcmp(argument->placeholder, placeholder) == 0;
}

/* In `store set NAME`, that is `store`. The name that `add` takes is a new one. */
static void offer_names_of_group(struct offer *offer, const struct command *command)
{
    g_auto(GStrv) words = g_strsplit(command->name, " ", 2);

    if (words[1] && strcmp(words[1], "add") != 0)
        offer_names(offer, words[0], "");
}

void offer_values(struct offer *offer, const struct command *command,
                  const struct argument *argument)
{
    if (is(argument, "NAME"))
        offer_names_of_group(offer, command);
    else if (is(argument, "TASK"))
        offer_names(offer, "task", "");
    else if (is(argument, "STORE") || is(argument, "SOURCE"))
        offer_names(offer, "store", "");
    else if (is(argument, "PEER"))
        offer_names(offer, "peer", "");
    else if (is(argument, "SITE"))
        offer_sites(offer);
    else if (is(argument, "TARGET"))
        offer_targets(offer);
    else if (argument->type == VALUE_LOCATION)
        offer_locations(offer);
    else if (is(argument, "DIR") || is(argument, "PATH"))
        offer->kind = "directories";
    else if (is(argument, "FILE") || (argument->type == VALUE_PATTERNS && offer_skip(offer, "@")))
        offer->kind = "files";
    else
        offer_choices(offer, argument->type == VALUE_WORKERS ? "auto" : argument->placeholder);
}
