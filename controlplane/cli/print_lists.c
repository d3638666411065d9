#include "controlplane/base/units.h"
#include "controlplane/cli/fields.h"
#include "controlplane/cli/print.h"
#include "controlplane/cli/table.h"
#include "controlplane/store/store.h"

#include <string.h>

enum {
    PATTERNS_SHOWN = 10
};

void print_id(const json_t *id)
{
    puts(text_of(id, "key"));
}

void print_token(const json_t *result)
{
    puts(text_of(result, "token"));
}

void print_notice(const json_t *task)
{
    if (*text_of(task, "notice"))
        puts(text_of(task, "notice"));
}

/* The first `limit` strings of an array, and how many more it has. */
static char *join(const json_t *object, const char *name, size_t limit)
{
    const json_t *array = json_object_get(object, name);
    size_t count = json_array_size(array);
    GString *joined = g_string_new(NULL);

    for (size_t i = 0; i < MIN(count, limit); i++)
        g_string_append_printf(joined, "%s%s", i > 0 ? ", " : "",
                               json_string_value(json_array_get(array, i)));
    if (count > limit)
        g_string_append_printf(joined, " and %zu more", count - limit);
    return g_string_free(joined, FALSE);
}

static void note_choice(struct table *table, const json_t *entry, const char *name,
                        const char *usual)
{
    if (strcmp(text_of(entry, name), usual) != 0)
        table_note(table, "%s: %s", name, text_of(entry, name));
}

void print_peers(const json_t *peers)
{
    struct table *table = table_new("PEER\tADDRESS\tKEY");
    const json_t *peer;

    for (size_t i = 0; (peer = json_array_get(peers, i)); i++) {
        const char *address = text_of(peer, "address");
        table_row(table, "%s\t%s\t%s", text_of(peer, "name"), *address ? address : "-",
                  text_of(peer, "key"));
        note_choice(table, peer, "limit", "");
    }
    table_print(table);
}

static void note_seconds(struct table *table, const json_t *store, const char *name,
                         const char *label)
{
    if (number_of(store, name) > 0)
        table_note(table, "%s: %s", label, units_exact_time((uint64_t)number_of(store, name)).text);
}

static const char *role_of(const json_t *store)
{
    bool accepts = element_of(store, "accept", 0);

    if (accepts && !flag_of(store, "writable"))
        return "replica";
    if (g_str_has_prefix(text_of(store, "location"), STORE_VOLUME_PREFIX))
        return "primary";
    return accepts ? "writable" : "source";
}

void print_stores(const json_t *stores)
{
    struct table *table = table_new("STORE\tROLE\tACCEPTS\tLOCATION");
    const json_t *store;

    for (size_t i = 0; (store = json_array_get(stores, i)); i++) {
        g_autofree char *accepted = join(store, "accept", G_MAXSIZE);

        table_row(table, "%s\t%s\t%s\t%s", text_of(store, "name"), role_of(store),
                  *accepted ? accepted : "-", text_of(store, "location"));
        if (flag_of(store, "discarding"))
            table_note(table, "discarding what it had not sent; its tasks wait for that");
        if (flag_of(store, "privileged"))
            table_note(table, "privileged");
        note_choice(table, store, "endpoint", "");
        note_choice(table, store, "region", "");
        note_choice(table, store, "profile", "");
        if (*text_of(store, "ca_file"))
            table_note(table, "ca: %s", text_of(store, "ca_file"));
        note_choice(table, store, "feed", "auto");
        note_seconds(table, store, "scan_seconds", "scan");
        note_seconds(table, store, "keep_seconds", "keep");
        note_seconds(table, store, "keep_every_seconds", "keep every");
    }
    table_print(table);
}

static void note_patterns(struct table *table, const json_t *task, const char *name)
{
    g_autofree char *patterns = join(task, name, PATTERNS_SHOWN);

    if (*patterns)
        table_note(table, "%s: %s", name, patterns);
}

void print_tasks(const json_t *tasks)
{
    struct table *table = table_new("TASK\tSOURCE\tTARGETS");
    const json_t *task;

    for (size_t i = 0; (task = json_array_get(tasks, i)); i++) {
        g_autofree char *targets = join(task, "targets", G_MAXSIZE);

        table_row(table, "%s\t%s\t%s", text_of(task, "name"), text_of(task, "source"), targets);
        if (*text_of(task, "prefix"))
            table_note(table, "prefix: %s", text_of(task, "prefix"));
        note_patterns(table, task, "include");
        note_patterns(table, task, "exclude");
        if (number_of(task, "workers") > 0)
            table_note(table, "workers: %.0f", number_of(task, "workers"));
        note_choice(table, task, "limit", "");
        note_choice(table, task, "only", "all");
        note_choice(table, task, "compress", "auto");
        if (flag_of(task, "deletes"))
            table_note(table, "deletes");
        if (flag_of(task, "async"))
            table_note(table, "async");
        if (number_of(task, "min_copies") > 0)
            table_note(table, "min copies: %.0f", number_of(task, "min_copies"));
        if (flag_of(task, "paused"))
            table_note(table, "paused");
    }
    table_print(table);
}
