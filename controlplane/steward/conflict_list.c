#include "controlplane/steward/conflict_list.h"

#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/steward/fields.h"
#include "controlplane/store/key.h"

struct listing {
    struct steward *steward;
    const char *location;
    uint64_t left;
    json_t *page;
};

static bool list_one(void *context, const struct conflict *conflict)
{
    struct listing *listing = context;
    g_autofree char *path = g_build_filename(listing->location, conflict->kept_as, NULL);
    json_t *conflicts = json_object_get(listing->page, "conflicts");
    json_t *entry = json_object();

    field_key(entry, "key", conflict->key);
    field_key(entry, "path", path);
    field_key(entry, "kept_as", conflict->kept_as);
    field_text(entry, "why", conflict_cause_text(conflict->cause));
    field_time(entry, "time", conflict->time);
    json_array_append_new(conflicts, entry);
    return json_array_size(conflicts) < CONFLICT_PAGE;
}

static void fill_page(void *context)
{
    struct listing *listing = context;
    struct catalog *catalog = listing->steward->catalog;
    uint64_t left = MIN(listing->left, catalog->totals.conflicts);

    conflicts_visit_first(catalog, left, list_one, listing);
    field_number(listing->page, "left", left - MIN(left, CONFLICT_PAGE));
}

json_t *conflict_list_page(struct steward *steward, const char *location, uint64_t left)
{
    json_t *page = json_pack("{ss s[]}", "store", steward->name, "conflicts");

    loop_call(steward->loop, fill_page, &(struct listing){steward, location, left, page});
    return page;
}

static void clear(void *context)
{
    struct listing *listing = context;

    listing->left = listing->steward->catalog->totals.conflicts;
    conflicts_clear(listing->steward->catalog);
    inflow_report(listing->steward->inflow);
}

uint64_t conflict_list_clear(struct steward *steward)
{
    struct listing listing = {.steward = steward};

    loop_call(steward->loop, clear, &listing);
    return listing.left;
}

char *conflict_list_folder(const char *location)
{
    g_autofree char *folder = g_build_filename(location, KEY_RESERVED, "conflicts", NULL);

    return text_escape(folder);
}
