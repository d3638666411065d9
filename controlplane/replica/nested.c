#include "controlplane/replica/nested.h"

/* The name that an arrival vacates is about to go. */
static bool stays(const struct arrival *arrival, const char *key)
{
    bool vacates = arrival->vacates || arrival->step == STEP_MOVE;

    return !vacates || strcmp(key, arrival->offer.move.from) != 0;
}

static bool stays_beneath(void *arrival, const char *key, const struct record *record)
{
    (void)record;
    return stays(arrival, key);
}

static bool is_or_will_be_there(const struct inflow *inflow, const char *key)
{
    const struct arrival *holder = g_hash_table_lookup(inflow->key_holders, key);

    if (holder && holder->offer.attributes.type != ITEM_ABSENT &&
        strcmp(holder->offer.key, key) == 0)
        return true;
    return catalog_get(inflow->steward->catalog, key).item.type != ITEM_ABSENT;
}

bool nested_would_hide(const struct arrival *arrival)
{
    const struct inflow *inflow = arrival->slave->inflow;
    const struct store_op *op = &arrival->change.op;

    if (!inflow->steward->store->hides_nested || op->expected.type != ITEM_ABSENT ||
        (arrival->step != STEP_TRANSFER && arrival->step != STEP_MOVE &&
         arrival->step != STEP_COPY_OLD_NAME))
        return false;

    g_autofree char *above = g_strdup(op->key);

    while (key_to_parent(above) && above[0] != '\0') {
        if (stays(arrival, above) && is_or_will_be_there(inflow, above))
            return true;
    }
    return catalog_any_beneath(inflow->steward->catalog, op->key, stays_beneath, (void *)arrival);
}
