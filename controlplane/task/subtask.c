#include "controlplane/task/subtask.h"

#include "controlplane/task/lane.h"

/* Records gone through in one turn, so that a long stretch that is filtered out holds up nothing.
 */
enum {
    SLICE = 4096
};

struct walk {
    struct subtask *subtask;
    size_t steps;
    size_t wanted;
    uint64_t reached;
    void (*take)(void *context, const char *key, const struct record *record);
    void *context;
};

static void count(struct subtask *subtask, const char *key, const struct record *record, int sign)
{
    if (!lane_carries(subtask->lane, key, record))
        return;
    if (sign > 0 && (subtask->backlog_keys == 0 || record->number < subtask->backlog_start))
        subtask->backlog_start = record->number;
    subtask->backlog_keys += (uint64_t)sign * key_tally(key);
    subtask->backlog_bytes += (uint64_t)sign * item_bytes(&record->item);
}

static bool count_record(void *context, const char *key, const struct record *record)
{
    struct walk *walk = context;

    if (walk->steps++ == SLICE) {
        walk->reached = record->number;
        return false;
    }
    count(walk->subtask, key, record, 1);
    return true;
}

static void count_slice(void *context)
{
    struct subtask *subtask = context;
    struct catalog *catalog = subtask->steward->catalog;
    struct walk walk = {subtask, .reached = catalog->totals.head + 1};

    catalog_visit_oplog(catalog, subtask->counted, count_record, &walk);
    subtask->counted = walk.reached;
    if (subtask->counted <= catalog->totals.head)
        timer_start(&subtask->counter, 0);
}

void subtask_rewind(struct subtask *subtask)
{
    if (subtask->next == subtask->cursor + 1)
        return;
    subtask->next = subtask->counted = subtask->cursor + 1;
    subtask->backlog_keys = subtask->backlog_bytes = 0;
    count_slice(subtask);
}

void subtask_open(struct subtask *subtask, struct steward *steward, const struct lane *lane,
                  uint64_t route)
{
    *subtask =
        (struct subtask){steward, lane, route, .cursor = cursor_load(steward->catalog, route)};
    timer_init(&subtask->counter, steward->loop, count_slice, subtask);
    subtask_rewind(subtask);
}

void subtask_close(struct subtask *subtask)
{
    timer_stop(&subtask->counter);
}

static bool take_record(void *context, const char *key, const struct record *record)
{
    struct walk *walk = context;
    struct subtask *subtask = walk->subtask;

    if (record->number >= walk->reached || walk->wanted == 0 || walk->steps++ == SLICE) {
        walk->reached = MIN(walk->reached, record->number);
        return false;
    }
    if (!lane_carries(subtask->lane, key, record))
        return true;
    if (record->number < subtask->counted) {
        subtask->backlog_keys -= key_tally(key);
        subtask->backlog_bytes -= item_bytes(&record->item);
    }
    walk->wanted--;
    walk->take(walk->context, key, record);
    return true;
}

bool subtask_take(struct subtask *subtask, size_t most,
                  void (*take)(void *context, const char *key, const struct record *record),
                  void *context)
{
    struct steward *steward = subtask->steward;
    struct walk walk = {subtask, 0, most, steward->durable + 1, take, context};

    if (subtask->next > steward->durable)
        return false;
    catalog_visit_oplog(steward->catalog, subtask->next, take_record, &walk);
    /* A walk that was cut short by a failure must not pass for a complete one. */
    if (database_failure(steward->host.database))
        return false;
    subtask->next = walk.reached;
    subtask->counted = MAX(subtask->counted, subtask->next);
    return subtask->next <= steward->durable;
}

bool subtask_set_cursor(struct subtask *subtask, uint64_t cursor)
{
    if (cursor == subtask->cursor)
        return false;
    subtask->cursor = cursor;
    cursor_save(subtask->steward->catalog, subtask->route, cursor);
    return true;
}

void subtask_inherit_age(struct subtask *subtask, uint64_t since, uint64_t number)
{
    if (subtask->overwritten_until > subtask->cursor && subtask->overwritten_since <= since) {
        /* A key that never rests must not keep an old age alive once data flows. */
        if (subtask->overwritten_until >= subtask->next)
            subtask->overwritten_until = number;
        return;
    }
    subtask->overwritten_since = since;
    subtask->overwritten_until = number;
}

void subtask_observe(struct subtask *subtask, const char *key, const struct record *before,
                     const struct record *after)
{
    if (before->number >= subtask->next && before->number < subtask->counted) {
        count(subtask, key, before, -1);
        if (after && after->number == before->number)
            count(subtask, key, after, 1);
    } else if (after && after->number == before->number) {
        return;
    }
    if (after && after->number == subtask->counted) {
        count(subtask, key, after, 1);
        subtask->counted++;
    }
}

static bool find_oldest(void *context, const char *key, const struct record *record)
{
    struct walk *walk = context;

    walk->reached = record->logged_at;
    walk->subtask->backlog_start = record->number;
    return walk->steps++ < SLICE && !lane_carries(walk->subtask->lane, key, record);
}

uint64_t subtask_backlog_since(struct subtask *subtask)
{
    struct walk walk = {.subtask = subtask};

    if (subtask->backlog_keys > 0)
        catalog_visit_oplog(subtask->steward->catalog, MAX(subtask->next, subtask->backlog_start),
                            find_oldest, &walk);
    return walk.reached;
}

uint64_t subtask_overwritten_since(const struct subtask *subtask)
{
    return subtask->overwritten_until > subtask->cursor ? subtask->overwritten_since : 0;
}
