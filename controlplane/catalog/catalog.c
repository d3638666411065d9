#include "controlplane/catalog/catalog.h"

#include "controlplane/catalog/names.h"
#include "controlplane/catalog/nodes.h"
#include "dataplane/checksum.h"

enum {
    PAGE = 1024,
    EVER_LOGGED_BITS = 1 << 25,
    LAST_CHANGED_SLOTS = 1 << 18,
};

/* A CRC is linear, so sums of similar keys' CRCs could cancel; the multiplications prevent it. */
uint64_t key_hash(const char *key)
{
    uint64_t hash = checksum(0, key, strlen(key));

    hash = (hash ^ hash >> 31) * UINT64_C(0x9e3779b97f4a7c15);
    hash = (hash ^ hash >> 29) * UINT64_C(0xd6e8feb86659fd93);
    return hash ^ hash >> 32;
}

static void key_row(struct row *row, const struct catalog *catalog, enum table table,
                    const char *key)
{
    row_begin(row, catalog->store, table);
    row_add_text(row, key);
}

static void number_row(struct row *row, const struct catalog *catalog, enum table table,
                       uint64_t number)
{
    row_begin(row, catalog->store, table);
    row_add_number(row, number);
}

static void origin_row(struct row *row, const struct catalog *catalog, const struct origin *origin)
{
    number_row(row, catalog, TABLE_ORIGINS, origin->opened_ns);
    row_add_number(row, origin->random);
}

static void read_totals(void *context, struct decoder *value)
{
    struct catalog *catalog = context;
    struct catalog_totals *totals = &catalog->totals;

    catalog->origin = origin_decode(value);
    totals->head = decode_number(value);
    totals->keys = decode_number(value);
    totals->bytes = decode_number(value);
    totals->key_sum = decode_number(value);
    totals->conflicts = decode_number(value);
    totals->first_loss = decode_number(value);
    totals->scanned = decode_at_most(value, 1);
    totals->holding = decode_at_most(value, 1);
    totals->whole = decode_at_most(value, 1);
    totals->indexes = (unsigned)decode_number(value);
    totals->last_received = decode_number(value);
    totals->last_heard = decode_number(value);
    for (size_t kind = 0; kind < DROPPED_KINDS; kind++)
        totals->dropped[kind] = decode_number(value);
}

static void put_totals(struct catalog *catalog)
{
    const struct catalog_totals *totals = &catalog->totals;
    uint8_t buffer[sizeof(struct origin) + 2 * sizeof(*totals)];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    origin_encode(&value, &catalog->origin);
    encode_number(&value, totals->head);
    encode_number(&value, totals->keys);
    encode_number(&value, totals->bytes);
    encode_number(&value, totals->key_sum);
    encode_number(&value, totals->conflicts);
    encode_number(&value, totals->first_loss);
    encode_number(&value, totals->scanned);
    encode_number(&value, totals->holding);
    encode_number(&value, totals->whole);
    encode_number(&value, totals->indexes);
    encode_number(&value, totals->last_received);
    encode_number(&value, totals->last_heard);
    for (size_t kind = 0; kind < DROPPED_KINDS; kind++)
        encode_number(&value, totals->dropped[kind]);
    row_begin(&row, catalog->store, TABLE_TOTALS);
    batch_put(catalog->batch, &row, &value);
}

struct catalog *catalog_open(struct database *database, uint64_t store, const struct origin *origin,
                             catalog_observer_fn *observe, void *observer)
{
    struct catalog *catalog = g_new0(struct catalog, 1);
    struct row row;

    catalog->database = database;
    catalog->store = store;
    catalog->batch = batch_new(database);
    catalog->observe = observe;
    catalog->observer = observer;

    row_begin(&row, store, TABLE_TOTALS);
    if (database_read(database, &row, read_totals, catalog)) {
        origin_row(&row, catalog, &catalog->origin);
        catalog_put_number(catalog, &row, catalog->totals.head);
    }
    if (catalog->totals.head == 0)
        catalog->ever_logged = g_malloc0(EVER_LOGGED_BITS / 8);
    catalog->clock = 1;
    catalog->last_changed = g_new0(uint32_t, LAST_CHANGED_SLOTS);
    catalog->last_read.key = g_string_new(NULL);
    catalog->retired = g_array_new(false, false, sizeof(uint64_t));
    catalog->origin = *origin;
    catalog->totals_changed = true;
    catalog_commit(catalog);
    return catalog;
}

void catalog_close(struct catalog *catalog)
{
    catalog_commit(catalog);
    batch_free(catalog->batch);
    g_free((void *)catalog->ever_logged);
    g_free(catalog->last_changed);
    g_string_free(catalog->last_read.key, true);
    peek_clear(&catalog->last_read.peek);
    g_array_unref(catalog->retired);
    g_free(catalog);
}

static int compare_numbers(const void *a, const void *b)
{
    uint64_t left = *(const uint64_t *)a;
    uint64_t right = *(const uint64_t *)b;

    return (left > right) - (left < right);
}

/* RocksDB seeks a row's place from its table's last, so these must not alternate with puts. */
static void delete_retired(struct catalog *catalog)
{
    struct row row;

    g_array_sort(catalog->retired, compare_numbers);
    for (guint i = 0; i < catalog->retired->len; i++) {
        number_row(&row, catalog, TABLE_OPLOG, g_array_index(catalog->retired, uint64_t, i));
        batch_delete(catalog->batch, &row);
    }
    g_array_set_size(catalog->retired, 0);
}

void catalog_commit(struct catalog *catalog)
{
    if (catalog->retired->len > 0)
        delete_retired(catalog);
    if (catalog->totals_changed)
        put_totals(catalog);
    catalog->totals_changed = false;
    if (!batch_is_empty(catalog->batch))
        batch_commit(catalog->batch);
    catalog->committed_clock = catalog->clock;
}

bool catalog_read_row(struct catalog *catalog, const struct row *row, row_reader_fn *read,
                      void *context)
{
    if (batch_touches(catalog->batch, row))
        catalog_commit(catalog);
    return database_read(catalog->database, row, read, context);
}

void catalog_visit_rows(struct catalog *catalog, const struct row *from, size_t prefix_length,
                        row_visitor_fn *visit, void *context)
{
    catalog_commit(catalog);
    database_visit(catalog->database, from, prefix_length, visit, context);
}

struct deletion {
    struct catalog *catalog;
    const struct row *prefix;
    size_t count;
};

static bool delete_row(void *context, struct decoder *name, struct decoder *value)
{
    struct deletion *deletion = context;
    struct row row = *deletion->prefix;

    (void)value;
    memcpy(row.bytes + row.length, name->at, decoder_left(name));
    row.length += decoder_left(name);
    batch_delete(deletion->catalog->batch, &row);
    if (++deletion->count % PAGE == 0)
        catalog_commit(deletion->catalog);
    return true;
}

void catalog_delete_rows(struct catalog *catalog, const struct row *prefix)
{
    catalog_visit_rows(catalog, prefix, prefix->length, delete_row,
                       &(struct deletion){catalog, prefix, 0});
}

static void read_number(void *context, struct decoder *value)
{
    *(uint64_t *)context = decode_number(value);
}

uint64_t catalog_read_number(struct catalog *catalog, const struct row *row)
{
    uint64_t number = 0;

    catalog_read_row(catalog, row, read_number, &number);
    return number;
}

void catalog_put_number(struct catalog *catalog, const struct row *row, uint64_t number)
{
    uint8_t buffer[CODEC_NUMBER_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));

    encode_number(&value, number);
    batch_put(catalog->batch, row, &value);
}

void catalog_decode_key(struct decoder *name, char *key)
{
    size_t length = MIN(decoder_left(name), KEY_MAX);

    decode_raw(name, key, length);
    key[length] = '\0';
}

static void read_record(void *context, struct decoder *value)
{
    *(struct record *)context = record_decode(value);
}

bool catalog_may_know(const struct catalog *catalog, uint64_t hash)
{
    uint64_t bit = hash % EVER_LOGGED_BITS;

    return !catalog->ever_logged || (catalog->ever_logged[bit / 8] >> bit % 8 & 1);
}

void catalog_note(struct catalog *catalog, uint64_t hash)
{
    uint64_t bit = hash % EVER_LOGGED_BITS;

    if (catalog->ever_logged)
        catalog->ever_logged[bit / 8] |= (uint8_t)(1U << bit % 8);
}

struct peek peek_of(const struct record *record, uint64_t clock)
{
    return (struct peek){clock, record->number != 0 ? g_memdup2(record, sizeof(*record)) : NULL};
}

void peek_clear(struct peek *peek)
{
    g_free(peek->record);
    *peek = (struct peek){0};
}

static struct record record_in(const struct peek *peek)
{
    return peek->record ? *peek->record : (struct record){0};
}

static void note_change(struct catalog *catalog, uint64_t hash)
{
    catalog->last_changed[hash % LAST_CHANGED_SLOTS] = (uint32_t)++catalog->clock;
}

/* A change so old that the clock has wrapped around passes for a recent one, which costs a read. */
static bool is_still_true(const struct catalog *catalog, uint64_t hash, const struct peek *peek)
{
    uint32_t age = (uint32_t)catalog->clock - catalog->last_changed[hash % LAST_CHANGED_SLOTS];

    return peek->clock != 0 && age >= catalog->clock - peek->clock;
}

struct record catalog_get(struct catalog *catalog, const char *key)
{
    struct peek *last = &catalog->last_read.peek;
    uint64_t hash = key_hash(key);
    struct record record = {0};
    struct row row;

    if (!catalog_may_know(catalog, hash))
        return record;
    if (strcmp(key, catalog->last_read.key->str) == 0 && is_still_true(catalog, hash, last))
        return record_in(last);
    key_row(&row, catalog, TABLE_KEYS, key);
    catalog_read_row(catalog, &row, read_record, &record);
    g_string_assign(catalog->last_read.key, key);
    peek_clear(last);
    *last = peek_of(&record, catalog->clock);
    return record;
}

struct record catalog_get_again(struct catalog *catalog, const char *key, const struct peek *peek)
{
    return is_still_true(catalog, key_hash(key), peek) ? record_in(peek)
                                                       : catalog_get(catalog, key);
}

struct record catalog_peek(const struct catalog *catalog, const char *key)
{
    struct record record = {0};
    struct row row;

    key_row(&row, catalog, TABLE_KEYS, key);
    if (catalog_may_know(catalog, key_hash(key)))
        database_read(catalog->database, &row, read_record, &record);
    return record;
}

struct record catalog_peek_next(const struct catalog *catalog, struct reader *reader,
                                const char *key)
{
    struct record record = {0};
    struct row row;

    key_row(&row, catalog, TABLE_KEYS, key);
    if (catalog_may_know(catalog, key_hash(key)))
        reader_read(reader, &row, read_record, &record);
    return record;
}

/* `sign` is 1, or -1 to take the record out again. */
static void count(struct catalog *catalog, const char *key, const struct record *record, int sign)
{
    struct catalog_totals *totals = &catalog->totals;

    catalog->totals_changed = true;
    for (size_t kind = 0; record->dropped >> kind != 0 && kind < DROPPED_KINDS; kind++)
        totals->dropped[kind] += (uint64_t)sign * (record->dropped >> kind & 1);
    if (record->item.type == ITEM_ABSENT || key[0] == '\0')
        return;
    totals->keys += (uint64_t)sign;
    totals->bytes += (uint64_t)sign * item_bytes(&record->item);
    totals->key_sum += (uint64_t)sign * key_hash(key);
}

/* Takes a record out of everything but the table of keys. */
static void retire(struct catalog *catalog, const char *key, const struct record *record)
{
    struct row row;

    if (record->number == 0)
        return;
    count(catalog, key, record, -1);
    catalog_drop_sibling(catalog, record);
    g_array_append_val(catalog->retired, record->number);
    if (!record->pedigree.solo) {
        key_row(&row, catalog, TABLE_LINEAGES, key);
        batch_delete(catalog->batch, &row);
    }
}

static void read_lineage(void *context, struct decoder *value)
{
    lineage_decode(value, context);
}

void catalog_lineage(struct catalog *catalog, const char *key, const struct record *record,
                     struct lineage *lineage)
{
    struct row row;

    lineage->count = 0;
    if (!version_exists(&record->pedigree.version))
        return;
    key_row(&row, catalog, TABLE_LINEAGES, key);
    if (!record->pedigree.solo)
        catalog_read_row(catalog, &row, read_lineage, lineage);
    lineage_add(lineage, &record->pedigree.version);
}

static void put_lineage(struct catalog *catalog, const char *key, const struct lineage *lineage)
{
    uint8_t buffer[LINEAGE_ENCODED_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    lineage_encode(&value, lineage);
    key_row(&row, catalog, TABLE_LINEAGES, key);
    batch_put(catalog->batch, &row, &value);
}

/* The oplog repeats the record, so that a task reads it in order and looks nothing up. */
static void put_record(struct catalog *catalog, const char *key, const struct record *record)
{
    uint8_t buffer[RECORD_ENCODED_MAX + KEY_MAX + 1];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    record_encode(&value, record);
    key_row(&row, catalog, TABLE_KEYS, key);
    batch_put(catalog->batch, &row, &value);
    encode_string(&value, key);
    number_row(&row, catalog, TABLE_OPLOG, record->number);
    batch_put(catalog->batch, &row, &value);
}

/* This reads, and so may commit: it comes before the writes that must stay together. */
static void unlink_names(struct catalog *catalog, const char *key, const struct record *before,
                         struct record *after)
{
    if ((catalog->indexes & INDEX_NODES) && nodes_update(catalog, key, &before->item, &after->item))
        after->flags |= RECORD_FIRST_NAME;
    if (before->flags & ~after->flags & RECORD_MOVED)
        catalog_delete_move(catalog, key);
}

static void enter(struct catalog *catalog, const char *key, const struct record *before,
                  struct record *after)
{
    if (after->item.type != ITEM_DIRECTORY && after->item.type != ITEM_ABSENT)
        after->flags |= before->flags & RECORD_UPROOTED;

    count(catalog, key, after, 1);
    put_record(catalog, key, after);
    catalog_put_sibling(catalog, key, after);
}

void catalog_log(struct catalog *catalog, const char *key, const struct record *before,
                 struct record *after, const struct lineage *lineage)
{
    struct lineage inherited;
    uint64_t hash = key_hash(key);

    if (!after->pedigree.solo && !lineage) {
        catalog_lineage(catalog, key, before, &inherited);
        lineage_add(&inherited, &after->pedigree.version);
        lineage = &inherited;
    }
    unlink_names(catalog, key, before, after);
    retire(catalog, key, before);
    after->number = ++catalog->totals.head;
    catalog_note(catalog, hash);
    note_change(catalog, hash);
    enter(catalog, key, before, after);
    if (!after->pedigree.solo)
        put_lineage(catalog, key, lineage);
    catalog->observe(catalog->observer, key, before, after);
}

void catalog_amend(struct catalog *catalog, const char *key, const struct record *before,
                   struct record *after)
{
    unlink_names(catalog, key, before, after);
    count(catalog, key, before, -1);
    catalog_drop_sibling(catalog, before);
    after->number = before->number;
    note_change(catalog, key_hash(key));
    enter(catalog, key, before, after);
    catalog->observe(catalog->observer, key, before, after);
}

void catalog_forget(struct catalog *catalog, const char *key, const struct record *before)
{
    struct row row;

    unlink_names(catalog, key, before, &(struct record){0});
    retire(catalog, key, before);
    note_change(catalog, key_hash(key));
    key_row(&row, catalog, TABLE_KEYS, key);
    batch_delete(catalog->batch, &row);
    catalog->observe(catalog->observer, key, before, NULL);
}

struct oplog_visit {
    record_visitor_fn *visit;
    void *context;
};

static bool visit_oplog_row(void *context, struct decoder *name, struct decoder *value)
{
    const struct oplog_visit *oplog = context;
    struct record record = record_decode(value);
    const char *key = decode_string(value, KEY_MAX);

    (void)name;
    return !value->failed && oplog->visit(oplog->context, key, &record);
}

void catalog_visit_oplog(struct catalog *catalog, uint64_t number, record_visitor_fn *visit,
                         void *context)
{
    struct oplog_visit oplog = {visit, context};
    struct row row;

    number_row(&row, catalog, TABLE_OPLOG, number);
    catalog_visit_rows(catalog, &row, row.length - sizeof(number), visit_oplog_row, &oplog);
}

uint64_t catalog_shared_history(struct catalog *catalog, const struct origin *origin)
{
    struct row row;

    if (origin_equal(origin, &catalog->origin))
        return catalog->totals.head;
    origin_row(&row, catalog, origin);
    return catalog_read_number(catalog, &row);
}
