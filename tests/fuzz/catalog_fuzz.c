/* The catalog's rows. An input is a table, a field with a row's name, and its value. */
#include "controlplane/catalog/bookmark.h"
#include "controlplane/catalog/catalog.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/catalog/hints.h"
#include "controlplane/catalog/intent.h"
#include "controlplane/catalog/names.h"
#include "controlplane/catalog/nodes.h"
#include "controlplane/catalog/progress.h"
#include "controlplane/catalog/tenures.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/one_row.h"
#include "tests/fuzz/samples.h"

static const struct link_mark LINK = {11, 12};

static void ignore_change(void *context, const char *key, const struct record *before,
                          const struct record *after)
{
    (void)context;
    (void)key;
    (void)before;
    (void)after;
}

static struct catalog *open_catalog(void)
{
    struct catalog *catalog = catalog_open(NULL, 1, &(struct origin){5, 6}, ignore_change, NULL);

    catalog_keep_indexes(catalog, INDEX_NODES | INDEX_LINKS);
    catalog_note(catalog, key_hash("a/b"));
    catalog_note(catalog, LINK.state);
    catalog_note(catalog, SAMPLE_ITEM.fingerprint.id);
    return catalog;
}

static bool visit_record(void *context, const char *key, const struct record *record)
{
    (void)context;
    return strlen(key) <= KEY_MAX && record->item.type < ITEM_TYPES;
}

static bool visit_conflict(void *context, const struct conflict *conflict)
{
    (void)context;
    return conflict_cause_text(conflict->cause) && strlen(conflict->kept_as) > 0;
}

static bool visit_member(void *context, const struct key_set_member *member)
{
    (void)context;
    return strlen(member->key) + strlen(member->reason) > 0;
}

static void load_keys(struct catalog *catalog)
{
    struct record record = {.pedigree = SAMPLE_PEDIGREE};
    struct lineage lineage;

    catalog_get(catalog, "a/b");
    catalog_lineage(catalog, "a/b", &record, &lineage);
    catalog_visit_oplog(catalog, 1, visit_record, NULL);
    g_ptr_array_unref(catalog_list(catalog, "", NULL, 10));
    catalog_shared_history(catalog, &(struct origin){1, 2});
    g_free(catalog_find_sibling(catalog, &LINK).key);
    g_free((char *)catalog_move(catalog, "a/b").from);
    g_free(nodes_last_key(catalog, SAMPLE_ITEM.fingerprint.id));
    g_ptr_array_unref(nodes_names(catalog, SAMPLE_ITEM.fingerprint.id, 10));
}

static void load_progress(struct catalog *catalog)
{
    struct positions positions;
    struct bounds bounds;
    struct key_set parked;

    cursor_load(catalog, 7);
    bounds_load(catalog, 7, &bounds);
    positions_load(catalog, "tokyo", 7, &positions);
    positions_advance(catalog, "tokyo", 7, &positions, &(struct position){{1, 2}, 3});
    key_set_open(&parked, catalog, TABLE_PARKED, 7);
    key_set_visit(&parked, NULL, visit_member, NULL);
    key_set_add(&parked, &(struct key_set_member){"a/b", 1, 2, "it is unreadable"});
    g_free(key_set_reason(&parked, "a/b"));
}

static void load_feed(struct catalog *catalog)
{
    struct hints hints;
    struct bundle bundle;
    uint64_t last_scan;

    g_array_unref(bookmark_read_scans(catalog, &last_scan));
    g_array_unref(tenures_load(catalog));
    hints_open(&hints, catalog);
    /* The one row cannot be both the counts and a bundle that they count. */
    hints.untaken = 1;
    hints.next = 2;
    if (hints_take(&hints, &bundle)) {
        hints_remove(&hints, &bundle);
        g_ptr_array_unref(bundle.keys);
    }
}

static bool read_row(struct bytes input, struct encoder *again)
{
    struct decoder in = fuzz_decoder(input);

    (void)again;
    one_row = (struct one_row){.table = decode_byte(&in)};
    one_row.name = fuzz_take_field(&in);
    one_row.value = (struct bytes){in.at, in.end - in.at};

    struct catalog *catalog = open_catalog();

    load_keys(catalog);
    load_progress(catalog);
    load_feed(catalog);
    conflicts_visit_first(catalog, 1, visit_conflict, NULL);
    g_ptr_array_unref(intents_load(catalog));
    catalog_close(catalog);
    return one_row.is_read && !one_row.is_damaged;
}

static void save_keys(struct catalog *catalog)
{
    struct record record = {.pedigree = SAMPLE_PEDIGREE, .item = SAMPLE_ITEM, .link = LINK};
    struct change change = {
        {STORE_MOVE, .key = "a/b", .attributes = SAMPLE_ATTRIBUTES, .link_key = "a/old"},
        SAMPLE_PEDIGREE,
        (struct lineage *)&SAMPLE_LINEAGE,
    };

    catalog_set_move(catalog, "a/b", &(struct move){"a/old", .tombstone = SAMPLE_PEDIGREE});
    catalog_log(catalog, "a/b", &(struct record){0}, &record, &SAMPLE_LINEAGE);
    intent_save(catalog, 1, &(struct change *){&change}, 1);
    conflict_add(catalog, &(struct conflict){"a/b", "aside/b", CONFLICT_EXTRA, 9});
}

static void save_progress(struct catalog *catalog)
{
    g_autoptr(GArray) keys = key_ranges_all();
    g_autoptr(GArray) tenures = tenures_new();
    g_autoptr(GPtrArray) named = g_ptr_array_new();
    struct hints hints;

    load_progress(catalog);
    cursor_save(catalog, 7, 1);
    bounds_save(catalog, 7, &(struct bounds){1, 2, 3});
    bookmark_put_scans(catalog, keys, 9);
    tenures_put(tenures, &(struct tenure){{.keys = {"a", "m"}}, TENURE_SCANNED});
    tenures_save(catalog, tenures);
    g_ptr_array_add(named, "a/b");
    hints_open(&hints, catalog);
    hints_add(&hints, named, false, 9);
}

static void sow_row(struct encoder *out)
{
    static const enum table tables[] = {
        TABLE_TOTALS, TABLE_KEYS,      TABLE_OPLOG,   TABLE_LINEAGES,  TABLE_LINKS,   TABLE_CURSORS,
        TABLE_PARKED, TABLE_POSITIONS, TABLE_INTENTS, TABLE_CONFLICTS, TABLE_MOVES,   TABLE_NODES,
        TABLE_NAMES,  TABLE_BOUNDS,    TABLE_FEED,    TABLE_TENURES,   TABLE_BUNDLES,
    };

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        struct encoder row = encoder_over(out->start + 1, out->end - out->start - 1);

        one_row = (struct one_row){tables[i], .puts = &row};

        struct catalog *catalog = open_catalog();

        save_keys(catalog);
        save_progress(catalog);
        catalog_commit(catalog);
        catalog_close(catalog);
        out->start[0] = tables[i];
        fuzz_seed(out->start, 1 + encoded_length(&row));
    }
}

static bool read_record(struct bytes input, struct encoder *again)
{
    struct decoder in = fuzz_decoder(input);
    struct record record = record_decode(&in);

    if (in.failed)
        return false;
    record_encode(again, &record);
    g_assert(encoded_length(again) <= RECORD_ENCODED_MAX);
    return true;
}

static void sow_record(struct encoder *out)
{
    record_encode(out,
                  &(struct record){1, 2, SAMPLE_PEDIGREE, SAMPLE_ITEM, LINK, 1, RECORD_GROWING, 7});
    fuzz_seed_encoded(out);
}

const struct fuzz_parser fuzz_parsers[] = {
    {"row", read_row, sow_row},
    {"record", read_record, sow_record},
    {0},
};
