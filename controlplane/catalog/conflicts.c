#include "controlplane/catalog/conflicts.h"

enum {
    KEPT_AS_MAX = 2 * KEY_MAX
};

static void conflict_row(struct row *row, const struct catalog *catalog, uint64_t number)
{
    row_begin(row, catalog->store, TABLE_CONFLICTS);
    row_add_number(row, UINT64_MAX - (number - 1));
}

void conflict_add(struct catalog *catalog, const struct conflict *conflict)
{
    uint8_t buffer[KEY_MAX + KEPT_AS_MAX + 4 * CODEC_NUMBER_MAX];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    encode_string(&value, conflict->key);
    encode_string(&value, conflict->kept_as);
    encode_number(&value, conflict->cause);
    encode_number(&value, conflict->time);
    conflict_row(&row, catalog, ++catalog->totals.conflicts);
    catalog->totals_changed = true;
    batch_put(catalog->batch, &row, &value);
}

struct conflict_visit {
    bool (*visit)(void *context, const struct conflict *conflict);
    void *context;
};

static bool visit_conflict_row(void *context, struct decoder *name, struct decoder *value)
{
    const struct conflict_visit *conflicts = context;
    struct conflict conflict;

    (void)name;
    conflict.key = decode_string(value, KEY_MAX);
    conflict.kept_as = decode_string(value, KEPT_AS_MAX);
    conflict.cause = decode_at_most(value, CONFLICT_CAUSES - 1);
    conflict.time = decode_number(value);
    return conflicts->visit(conflicts->context, &conflict);
}

void conflicts_visit_first(struct catalog *catalog, uint64_t count,
                           bool (*visit)(void *context, const struct conflict *conflict),
                           void *context)
{
    struct conflict_visit conflicts = {visit, context};
    struct row row;

    if (count == 0)
        return;
    conflict_row(&row, catalog, count);
    catalog_visit_rows(catalog, &row, row.length - sizeof(uint64_t), visit_conflict_row,
                       &conflicts);
}

void conflicts_visit(struct catalog *catalog,
                     bool (*visit)(void *context, const struct conflict *conflict), void *context)
{
    conflicts_visit_first(catalog, catalog->totals.conflicts, visit, context);
}

/* The count goes first: rows beyond it, which a crash may leave, are never visited. */
void conflicts_clear(struct catalog *catalog)
{
    struct row row;

    catalog->totals.conflicts = 0;
    catalog->totals_changed = true;
    row_begin(&row, catalog->store, TABLE_CONFLICTS);
    catalog_delete_rows(catalog, &row);
    catalog_commit(catalog);
}

const char *conflict_cause_text(enum conflict_cause cause)
{
    switch (cause) {
    case CONFLICT_NO_ANCESTOR:
        return "the version that replaced it did not descend from it";
    case CONFLICT_IN_THE_WAY:
        return "a directory and something else needed the same name";
    case CONFLICT_EXTRA:
        return "the source did not have it, and `verify` was asked to move extras";
    case CONFLICT_DISCARDED:
        return "it had not been sent, and `demote` was asked to discard it";
    default:
        return "it was made or changed here, by something other than Spate";
    }
}
