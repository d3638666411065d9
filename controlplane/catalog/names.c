#include "controlplane/catalog/names.h"

#include "controlplane/overwrite/message.h"

static void move_row(struct row *row, const struct catalog *catalog, const char *key)
{
    row_begin(row, catalog->store, TABLE_MOVES);
    row_add_text(row, key);
}

/* Newest first, so that a file that has all the names it can take gives way to its copy. */
static void link_row(struct row *row, const struct catalog *catalog, const struct link_mark *link,
                     uint64_t number)
{
    row_begin(row, catalog->store, TABLE_LINKS);
    row_add_number(row, link->group);
    row_add_number(row, link->state);
    row_add_number(row, UINT64_MAX - number);
}

static bool take_first_sibling(void *context, struct decoder *name, struct decoder *value)
{
    struct sibling *sibling = context;

    (void)name;
    sibling->fingerprint = item_decode(value).fingerprint;
    sibling->dropped = (unsigned)decode_number(value);
    sibling->key = g_strdup(decode_string(value, KEY_MAX));
    return false;
}

struct sibling catalog_find_sibling(struct catalog *catalog, const struct link_mark *link)
{
    struct sibling sibling = {0};
    struct row row;

    link_row(&row, catalog, link, UINT64_MAX);
    if (catalog_may_know(catalog, link->state))
        catalog_visit_rows(catalog, &row, row.length - sizeof(uint64_t), take_first_sibling,
                           &sibling);
    return sibling;
}

static bool is_indexed(const struct catalog *catalog, const struct record *record)
{
    return record->link.group != 0 && (catalog->indexes & INDEX_LINKS);
}

void catalog_put_sibling(struct catalog *catalog, const char *key, const struct record *record)
{
    uint8_t buffer[RECORD_ENCODED_MAX + KEY_MAX + 1];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    if (!is_indexed(catalog, record))
        return;
    catalog_note(catalog, record->link.state);
    link_row(&row, catalog, &record->link, record->number);
    item_encode(&value, &record->item);
    encode_number(&value, record->dropped);
    encode_string(&value, key);
    batch_put(catalog->batch, &row, &value);
}

void catalog_drop_sibling(struct catalog *catalog, const struct record *record)
{
    struct row row;

    if (!is_indexed(catalog, record))
        return;
    link_row(&row, catalog, &record->link, record->number);
    batch_delete(catalog->batch, &row);
}

void catalog_set_move(struct catalog *catalog, const char *key, const struct move *move)
{
    uint8_t buffer[KEY_MAX + 1 + PEDIGREE_ENCODED_MAX + 1];
    struct encoder value = encoder_over(buffer, sizeof(buffer));
    struct row row;

    move_encode(&value, move);
    move_row(&row, catalog, key);
    batch_put(catalog->batch, &row, &value);
}

static void read_move(void *context, struct decoder *value)
{
    struct move *move = context;

    *move = move_decode(value);
    move->from = g_strdup(move->from);
}

struct move catalog_move(struct catalog *catalog, const char *key)
{
    struct move move = {0};
    struct row row;

    move_row(&row, catalog, key);
    catalog_read_row(catalog, &row, read_move, &move);
    return move;
}

void catalog_delete_move(struct catalog *catalog, const char *key)
{
    struct row row;

    move_row(&row, catalog, key);
    batch_delete(catalog->batch, &row);
}
