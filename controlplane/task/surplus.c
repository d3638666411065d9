#include "controlplane/task/surplus.h"

#include "controlplane/feed/look.h"
#include "controlplane/steward/losses.h"
#include "controlplane/task/target.h"

void surplus_open(struct surplus *surplus, struct target *target)
{
    *surplus = (struct surplus){.target = target};
    key_set_open(&surplus->keys, target->steward->catalog, TABLE_SURPLUS, target->route);
}

void surplus_empty(struct surplus *surplus)
{
    g_clear_pointer(&surplus->look, look_cancel);
    g_clear_pointer(&surplus->page, g_ptr_array_unref);
    if (surplus->keys.count > 0)
        key_set_empty(&surplus->keys);
    surplus->held = surplus->named = 0;
    surplus->error = 0;
}

static bool is_held(const struct surplus *surplus, const struct record *record)
{
    return (record->flags & RECORD_HELD) && record->number > surplus->target->bounds.confirmed;
}

/* A key whose delete was settled before has been brought back by a late write. */
void surplus_consider(struct surplus *surplus, const char *key, uint64_t settled)
{
    const struct target *target = surplus->target;
    struct record record = catalog_get(target->steward->catalog, key);

    if (!filter_passes(target->task->filter, key, false))
        return;
    surplus->named++;
    if (!record_is_tombstone(&record))
        return;
    if (is_held(surplus, &record))
        surplus->held++;
    else if (record.number <= settled)
        key_set_add(&surplus->keys, &(struct key_set_member){key, .reason = ""});
}

static bool needs_version(void *context, const struct sighting *sighting,
                          const struct record *known)
{
    struct surplus *surplus = context;

    if (sighting->error && sighting->error != -STORE_ENAME)
        surplus->error = sighting->error;
    return record_is_tombstone(known) && !is_held(surplus, known);
}

static void look_at_next_page(void *context)
{
    struct surplus *surplus = context;
    g_autoptr(GPtrArray) last = g_steal_pointer(&surplus->page);

    surplus->look = NULL;
    surplus->page = key_set_page(&surplus->keys, last ? last->pdata[last->len - 1] : NULL);
    if (surplus->page->len == 0 || surplus->error == -STORE_EUNREACHABLE) {
        surplus->done(surplus->context, surplus->error);
        return;
    }
    surplus->look = look_start(surplus->target->steward, surplus->page,
                               (struct look_plan){RECORD_HELD, .consider = needs_version,
                                                  .done = look_at_next_page, .context = surplus,
                                                  .is_forced = true});
}

void surplus_delete(struct surplus *surplus, void (*done)(void *context, int error), void *context)
{
    uint64_t gone = surplus->keys.count + surplus->held;

    losses_note_stock(surplus->target->steward->losses, gone, surplus->named);
    surplus->done = done;
    surplus->context = context;
    look_at_next_page(surplus);
}
