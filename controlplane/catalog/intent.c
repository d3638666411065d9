#include "controlplane/catalog/intent.h"

#include "controlplane/overwrite/message.h"

enum {
    CHANGE_ENCODED_MAX = 3 * (KEY_MAX + 1) + LINEAGE_ENCODED_MAX + 768
};

static void encode_change(struct encoder *out, const struct change *change)
{
    const struct store_op *op = &change->op;

    encode_string(out, op->key);
    encode_number(out, op->kind);
    attributes_encode(out, &op->attributes);
    item_encode(out, &op->expected);
    item_encode(out, &op->landed);
    encode_number(out, op->dropped);
    if (op->kind == STORE_LINK || op->kind == STORE_MOVE) {
        encode_string(out, op->link_key);
        item_encode(out, &(struct item){.type = ITEM_FILE, .fingerprint = op->link_fingerprint});
    }
    pedigree_encode(out, &change->pedigree);
    link_mark_encode(out, &change->link);
    move_encode(out, &change->move);
    appearance_encode(out, &change->appearance);
    encode_number(out, change->flags);
    encode_number(out, change->dropped_before);
    encode_number(out, change->conflict);
    encode_number(out, op->deletes_displaced);
    encode_number(out, change->lineage != NULL);
    if (change->lineage)
        lineage_encode(out, change->lineage);
}

static struct change *decode_change(struct decoder *in)
{
    struct change *change = g_new0(struct change, 1);
    struct store_op *op = &change->op;

    op->key = g_strdup(decode_string(in, KEY_MAX));
    op->kind = decode_at_most(in, STORE_REMOVE);
    op->attributes = attributes_decode(in);
    op->expected = item_decode(in);
    op->landed = item_decode(in);
    op->dropped = (unsigned)decode_number(in);
    if (op->kind == STORE_LINK || op->kind == STORE_MOVE) {
        op->link_key = g_strdup(decode_string(in, KEY_MAX));
        op->link_fingerprint = item_decode(in).fingerprint;
    }
    change->pedigree = pedigree_decode(in);
    op->edition = version_edition(&change->pedigree.version);
    change->link = link_mark_decode(in);
    change->move = move_decode(in);
    change->move.from = g_strdup(change->move.from);
    change->appearance = appearance_decode(in);
    change->flags = (unsigned)decode_number(in);
    change->dropped_before = (unsigned)decode_number(in);
    change->conflict = decode_at_most(in, CONFLICT_CAUSES - 1);
    change->is_recovered = true;
    op->deletes_displaced = decode_at_most(in, 1);
    op->keep_displaced = change->conflict != CONFLICT_NONE;
    if (decode_at_most(in, 1)) {
        change->lineage = g_new(struct lineage, 1);
        lineage_decode(in, change->lineage);
    }
    return change;
}

static void free_loaded_change(void *data)
{
    struct change *change = data;

    g_free((char *)change->op.key);
    g_free((char *)change->op.link_key);
    g_free((char *)change->move.from);
    g_free(change->op.kept_as);
    g_free(change->lineage);
    g_free(change);
}

static void intent_row(struct row *row, const struct catalog *catalog, uint64_t landing)
{
    row_begin(row, catalog->store, TABLE_INTENTS);
    row_add_number(row, landing);
}

void intent_save(struct catalog *catalog, uint64_t landing, struct change *const *changes,
                 size_t count)
{
    g_autoptr(GByteArray) all = g_byte_array_new();
    struct row row;

    for (size_t i = 0; i < count; i++) {
        uint8_t buffer[CHANGE_ENCODED_MAX];
        struct encoder one = encoder_over(buffer, sizeof(buffer));

        encode_change(&one, changes[i]);
        g_byte_array_append(all, buffer, (guint)encoded_length(&one));
    }

    struct encoder value = {all->data, all->data + all->len, all->data + all->len};

    intent_row(&row, catalog, landing);
    batch_put(catalog->batch, &row, &value);
}

void intent_drop(struct catalog *catalog, uint64_t landing)
{
    struct row row;

    intent_row(&row, catalog, landing);
    batch_delete(catalog->batch, &row);
}

static bool load_intent_row(void *context, struct decoder *name, struct decoder *value)
{
    (void)name;
    while (decoder_has_more(value))
        g_ptr_array_add(context, decode_change(value));
    return true;
}

GPtrArray *intents_load(struct catalog *catalog)
{
    GPtrArray *changes = g_ptr_array_new_with_free_func(free_loaded_change);
    struct row row;

    row_begin(&row, catalog->store, TABLE_INTENTS);
    catalog_visit_rows(catalog, &row, row.length, load_intent_row, changes);
    return changes;
}

void intents_drop(struct catalog *catalog)
{
    struct row row;

    row_begin(&row, catalog->store, TABLE_INTENTS);
    catalog_delete_rows(catalog, &row);
}
