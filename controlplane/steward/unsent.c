#include "controlplane/steward/unsent.h"

#include "controlplane/task/target.h"

enum {
    SLICE = 2048
};

struct slice {
    const struct outflow *outflow;
    uint64_t next;
    size_t seen;
    unsent_visitor_fn *visit;
    void *context;
};

static void term_row(struct row *row, const struct catalog *catalog)
{
    row_begin(row, catalog->store, TABLE_TOTALS);
    row_add_text(row, "promoted");
}

void unsent_begin_term(struct catalog *catalog)
{
    struct row row;

    term_row(&row, catalog);
    catalog_put_number(catalog, &row, catalog->totals.head);
}

static bool has_settled(const struct target *target, const char *key, const struct record *record)
{
    return record->number <= target->lanes[target_lane_for(target, record)].subtask.cursor &&
           !key_set_has(&target->parked, key) && !key_set_has(&target->held, key);
}

static bool withholds(const struct target *target, const char *key, const struct record *record)
{
    return record->item.type == ITEM_ABSENT && !target->task->deletes &&
           filter_passes(target->task->filter, key, record->flags & RECORD_WAS_DIRECTORY);
}

static enum delivery delivery_of(const struct slice *slice, const char *key,
                                 const struct record *record)
{
    const GPtrArray *targets = slice->outflow->targets;
    bool is_pending = false;
    bool is_withheld = false;

    if (!(record->flags & RECORD_OWN))
        return DELIVERY_NONE_DUE;
    for (guint i = 0; i < targets->len; i++) {
        const struct target *target = targets->pdata[i];

        if (!target_carries(target, key, record))
            is_withheld |= withholds(target, key, record);
        else if (has_settled(target, key, record))
            return DELIVERY_NONE_DUE;
        else
            is_pending = true;
    }
    if (is_pending)
        return DELIVERY_PENDING;
    return is_withheld ? DELIVERY_WITHHELD : DELIVERY_STRANDED;
}

static bool visit_record(void *context, const char *key, const struct record *record)
{
    struct slice *slice = context;
    enum delivery delivery = delivery_of(slice, key, record);

    if (delivery != DELIVERY_NONE_DUE)
        slice->visit(slice->context, key, record, delivery);
    slice->next = record->number + 1;
    return ++slice->seen < SLICE;
}

bool unsent_visit_slice(struct steward *steward, uint64_t *next, unsent_visitor_fn *visit,
                        void *context)
{
    struct slice slice = {steward->outflow, .visit = visit, .context = context};
    struct row row;

    term_row(&row, steward->catalog);
    slice.next = MAX(*next, catalog_read_number(steward->catalog, &row) + 1);
    catalog_visit_oplog(steward->catalog, slice.next, visit_record, &slice);
    *next = slice.next;
    return slice.seen == SLICE;
}
