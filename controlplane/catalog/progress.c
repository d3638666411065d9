#include "controlplane/catalog/progress.h"

#include "controlplane/store/key.h"

static void route_row(struct row *row, const struct catalog *catalog, enum table table,
                      uint64_t route, const char *text)
{
    row_begin(row, catalog->store, table);
    row_add_number(row, route);
    row_add_text(row, text);
}

static void sums_row(struct row *row, const struct catalog *catalog, enum table table,
                     uint64_t route)
{
    route_row(row, catalog, TABLE_SET_SUMS, route, "");
    row_add_number(row, table);
}

/* The sums go first, since a crash may come between two pages of rows. */
static void delete_route_rows(struct catalog *catalog, enum table table, uint64_t route)
{
    struct row row;

    sums_row(&row, catalog, table, route);
    if (catalog_read_row(catalog, &row, NULL, NULL))
        batch_delete(catalog->batch, &row);
    route_row(&row, catalog, table, route, "");
    catalog_delete_rows(catalog, &row);
}

uint64_t cursor_load(struct catalog *catalog, uint64_t route)
{
    struct row row;

    route_row(&row, catalog, TABLE_CURSORS, route, "");
    return catalog_read_number(catalog, &row);
}

void cursor_save(struct catalog *catalog, uint64_t route, uint64_t number)
{
    struct row row;

    route_row(&row, catalog, TABLE_CURSORS, route, "");
    catalog_put_number(catalog, &row, number);
}

uint64_t cursor_shared_with(struct catalog *catalog, const struct positions *positions)
{
    uint64_t shared = 0;

    for (size_t i = 0; i < positions->count; i++) {
        const struct position *position = &positions->list[i];
        uint64_t common = catalog_shared_history(catalog, &position->origin);

        shared = MAX(shared, MIN(position->number, common));
    }
    return shared;
}

void route_forget(struct catalog *catalog, uint64_t route)
{
    static const enum table tables[] = {TABLE_CURSORS, TABLE_PARKED, TABLE_SUPERSEDED, TABLE_HELD};

    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        delete_route_rows(catalog, tables[i], route);
}

static void read_bounds(void *context, struct decoder *value)
{
    struct bounds *bounds = context;

    bounds->start = decode_number(value);
    bounds->started_ns = decode_number(value);
    bounds->route = decode_number(value);
    bounds->end = decode_number(value);
    bounds->first_held = decode_number(value);
    bounds->confirmed = decode_number(value);
}

bool bounds_load(struct catalog *catalog, uint64_t id, struct bounds *bounds)
{
    struct row row;

    route_row(&row, catalog, TABLE_BOUNDS, id, "");
    return catalog_read_row(catalog, &row, read_bounds, bounds);
}

void bounds_save(struct catalog *catalog, uint64_t id, const struct bounds *bounds)
{
    uint8_t buffer[2 * sizeof(*bounds)];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    encode_number(&value, bounds->start);
    encode_number(&value, bounds->started_ns);
    encode_number(&value, bounds->route);
    encode_number(&value, bounds->end);
    encode_number(&value, bounds->first_held);
    encode_number(&value, bounds->confirmed);
    route_row(&row, catalog, TABLE_BOUNDS, id, "");
    batch_put(catalog->batch, &row, &value);
}

void bounds_forget(struct catalog *catalog, uint64_t id)
{
    struct row row;

    route_row(&row, catalog, TABLE_BOUNDS, id, "");
    batch_delete(catalog->batch, &row);
}

void positions_forget_all(struct catalog *catalog)
{
    struct row row;

    row_begin(&row, catalog->store, TABLE_POSITIONS);
    catalog_delete_rows(catalog, &row);
}

static void read_positions(void *context, struct decoder *value)
{
    positions_decode(value, context);
}

void positions_load(struct catalog *catalog, const char *sender, uint64_t route,
                    struct positions *positions)
{
    struct row row;

    positions->count = 0;
    route_row(&row, catalog, TABLE_POSITIONS, route, sender);
    catalog_read_row(catalog, &row, read_positions, positions);
}

void positions_advance(struct catalog *catalog, const char *sender, uint64_t route,
                       struct positions *positions, const struct position *declared)
{
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct position *list = positions->list;
    struct row row;

    /* The newest comes first, and the oldest falls off the end. */
    if (positions->count == 0 || !origin_equal(&list[0].origin, &declared->origin)) {
        positions->count = MIN(positions->count + 1, POSITIONS_MAX);
        memmove(list + 1, list, (positions->count - 1) * sizeof(*list));
    }
    list[0] = *declared;
    positions_encode(&value, positions);
    route_row(&row, catalog, TABLE_POSITIONS, route, sender);
    batch_put(catalog->batch, &row, &value);
}

/* The reason is valid only as long as the value. */
static void read_member(void *context, struct decoder *value)
{
    struct key_set_member *member = context;

    member->since = decode_number(value);
    member->bytes = decode_number(value);
    member->reason = decode_string(value, NOTE_ENCODED_MAX);
}

static bool count_member(void *context, const struct key_set_member *member)
{
    struct key_set *set = context;

    set->oldest = set->count == 0 ? member->since : MIN(set->oldest, member->since);
    set->count++;
    set->bytes += member->bytes;
    return true;
}

static void read_sums(void *context, struct decoder *value)
{
    struct key_set *set = context;

    set->count = decode_number(value);
    set->bytes = decode_number(value);
    set->oldest = decode_number(value);
}

/* In the batch of the change that they follow. */
static void save_sums(const struct key_set *set)
{
    uint8_t buffer[3 * CODEC_NUMBER_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    sums_row(&row, set->catalog, set->table, set->route);
    encode_number(&value, set->count);
    encode_number(&value, set->bytes);
    encode_number(&value, set->oldest);
    if (set->count >= KEY_SET_LARGE)
        batch_put(set->catalog->batch, &row, &value);
    else if (set->count == KEY_SET_LARGE - 1)
        batch_delete(set->catalog->batch, &row);
}

void key_set_open(struct key_set *set, struct catalog *catalog, enum table table, uint64_t route)
{
    struct row row;

    *set = (struct key_set){.catalog = catalog, .table = table, .route = route};
    sums_row(&row, catalog, table, route);
    if (!catalog_read_row(catalog, &row, read_sums, set))
        key_set_visit(set, NULL, count_member, set);
}

/* Takes a key out of the sums, if it is in them. */
static bool uncount(struct key_set *set, const struct row *row, struct key_set_member *member)
{
    if (set->count == 0 || !catalog_read_row(set->catalog, row, read_member, member))
        return false;
    set->count--;
    set->bytes -= member->bytes;
    return true;
}

bool key_set_add(struct key_set *set, const struct key_set_member *member)
{
    uint8_t buffer[NOTE_ENCODED_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct key_set_member added = *member;
    struct key_set_member earlier;
    struct row row;

    route_row(&row, set->catalog, set->table, set->route, member->key);

    bool was_member = uncount(set, &row, &earlier);

    if (was_member)
        added.since = earlier.since;
    count_member(set, &added);
    encode_number(&value, added.since);
    encode_number(&value, added.bytes);
    encode_string(&value, added.reason);
    batch_put(set->catalog->batch, &row, &value);
    save_sums(set);
    return !was_member;
}

void key_set_remove(struct key_set *set, const char *key)
{
    struct key_set_member member;
    struct row row;

    if (set->count == 0)
        return;
    route_row(&row, set->catalog, set->table, set->route, key);
    if (!uncount(set, &row, &member))
        return;
    batch_delete(set->catalog->batch, &row);
    save_sums(set);
}

static void read_reason(void *context, struct decoder *value)
{
    struct key_set_member member;

    read_member(&member, value);
    *(char **)context = g_strdup(member.reason);
}

char *key_set_reason(const struct key_set *set, const char *key)
{
    char *reason = NULL;
    struct row row;

    if (set->count == 0)
        return NULL;
    route_row(&row, set->catalog, set->table, set->route, key);
    catalog_read_row(set->catalog, &row, read_reason, &reason);
    return reason;
}

bool key_set_has(const struct key_set *set, const char *key)
{
    struct row row;

    if (set->count == 0)
        return false;
    route_row(&row, set->catalog, set->table, set->route, key);
    return catalog_read_row(set->catalog, &row, NULL, NULL);
}

void key_set_empty(struct key_set *set)
{
    delete_route_rows(set->catalog, set->table, set->route);
    set->count = set->bytes = 0;
}

struct set_visit {
    const char *after;
    member_visitor_fn *visit;
    void *context;
};

static bool visit_member_row(void *context, struct decoder *name, struct decoder *value)
{
    const struct set_visit *set = context;
    char key[KEY_MAX + 1];
    struct key_set_member member = {.key = key};

    catalog_decode_key(name, key);
    read_member(&member, value);
    return g_strcmp0(key, set->after) == 0 || set->visit(set->context, &member);
}

void key_set_visit(const struct key_set *set, const char *after, member_visitor_fn *visit,
                   void *context)
{
    struct set_visit set_visit = {after, visit, context};
    struct row row;

    route_row(&row, set->catalog, set->table, set->route, "");

    size_t prefix_length = row.length;

    row_add_text(&row, after ? after : "");
    catalog_visit_rows(set->catalog, &row, prefix_length, visit_member_row, &set_visit);
}

struct search {
    const char *directory;
    bool found;
};

static bool check_first(void *context, const struct key_set_member *member)
{
    struct search *search = context;

    search->found = key_is_beneath(member->key, search->directory);
    return false;
}

bool key_set_has_beneath(const struct key_set *set, const char *directory)
{
    g_autofree char *prefix = g_strconcat(directory, "/", NULL);
    struct search search = {directory, false};

    key_set_visit(set, prefix, check_first, &search);
    return search.found;
}

static bool add_to_page(void *context, const struct key_set_member *member)
{
    GPtrArray *page = context;

    g_ptr_array_add(page, g_strdup(member->key));
    return page->len < KEY_SET_PAGE;
}

GPtrArray *key_set_page(const struct key_set *set, const char *after)
{
    GPtrArray *page = g_ptr_array_new_with_free_func(g_free);

    key_set_visit(set, after, add_to_page, page);
    return page;
}
