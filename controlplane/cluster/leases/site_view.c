#include "controlplane/cluster/leases/site_view.h"

#include "controlplane/base/log.h"

static void forget_map(struct source *source)
{
    g_clear_pointer(&source->map, range_map_free);
    g_clear_pointer(&source->proposal, range_map_free);
    g_clear_pointer(&source->trouble, g_free);
    source->revision = 0;
}

static void free_source(void *source)
{
    forget_map(source);
    g_free(source);
}

struct site_view site_view_new(const struct hub *hub, int64_t lease_ms)
{
    return (struct site_view){
        .hub = hub,
        .lease_ms = lease_ms,
        .roster = roster_empty(hub),
        .sources = g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, free_source)};
}

void site_view_free(struct site_view *view)
{
    g_hash_table_unref(view->sources);
    roster_clear(&view->roster);
}

struct source *site_view_source(struct site_view *view, uint64_t id)
{
    struct source *source = g_hash_table_lookup(view->sources, &id);

    if (!source) {
        source = g_new0(struct source, 1);
        source->id = id;
        g_hash_table_insert(view->sources, &source->id, source);
    }
    return source;
}

GList *site_view_sources(const struct site_view *view)
{
    return g_hash_table_get_values(view->sources);
}

static void let_go_of_map(struct source *source)
{
    if (source->map)
        source->mapped_ms = seat_clock_ms();
    forget_map(source);
}

void site_view_forget(struct site_view *view)
{
    g_autoptr(GList) sources = site_view_sources(view);

    for (GList *each = sources; each; each = each->next) {
        let_go_of_map(each->data);
        ((struct source *)each->data)->read_ms = 0;
    }
    roster_clear(&view->roster);
    view->roster = roster_empty(view->hub);
}

static void hear_map(const struct site_view *view, struct source *source,
                     const struct ledger_entry *stored)
{
    g_autoptr(GError) error = NULL;

    if (stored->revision <= source->revision)
        return;
    let_go_of_map(source);
    source->revision = stored->revision;
    if (!stored->value || (source->map = range_map_decode(stored->value, &error)))
        return;

    g_autofree char *key = ledger_describe(view->hub, stored->key);

    source->trouble = g_strdup_printf("cannot use %s: %s", key, error->message);
    log_warning("%s", source->trouble);
}

void site_view_hear(struct site_view *view, const struct ledger_entry *stored)
{
    if (stored->key.kind == LEDGER_MEMBER)
        roster_hear(&view->roster, stored);
    else
        hear_map(view, site_view_source(view, stored->key.id), stored);
}

bool site_view_read(struct site_view *view, struct source *source, GError **error)
{
    g_auto(owned_entry) stored = {0};

    if (!ledger_read(view->hub, (struct ledger_key){LEDGER_RANGES, source->id}, &stored, error))
        return false;
    /* It has been removed outright. */
    if (!stored.revision)
        let_go_of_map(source);
    hear_map(view, source, &stored);
    ledger_sweep(view->hub, &stored);
    source->read_ms = seat_clock_ms();
    return true;
}

bool site_view_survey(struct site_view *view, GError **error)
{
    g_autoptr(GArray) keys = ledger_list(view->hub, error);

    for (guint i = 0; keys && i < keys->len; i++) {
        struct ledger_key key = g_array_index(keys, struct ledger_key, i);

        if (key.kind == LEDGER_RANGES)
            site_view_source(view, key.id);
        else if (roster_is_overdue(&view->roster, key.id) &&
                 !roster_read(&view->roster, key.id, error))
            return false;
    }
    return keys != NULL;
}

enum ledger_outcome site_view_write(struct site_view *view, struct source *source,
                                    struct range_map *map, GError **error)
{
    g_auto(owned_entry) stored = {.key = {LEDGER_RANGES, source->id},
                                  .revision = source->revision,
                                  .value = map ? range_map_encode(map) : NULL};
    enum ledger_outcome outcome =
        ledger_swap(view->hub, stored.key, stored.value, &stored.revision, error);

    range_map_free(map);
    if (outcome == LEDGER_WRITTEN) {
        hear_map(view, source, &stored);
        return outcome;
    }
    source->read_ms = 0;
    return outcome == LEDGER_OUTDATED && site_view_read(view, source, error) ? outcome
                                                                             : LEDGER_FAILED;
}
