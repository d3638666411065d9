#include "controlplane/replica/landed.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/steward/events.h"

static void forget_key(void *context, const char *key)
{
    struct catalog *catalog = context;
    struct record record = catalog_get(catalog, key);

    catalog_forget(catalog, key, &record);
}

/* A file that stays, and had other names, may yet be given one by an offer that is under way. */
static bool may_still_be_linked_to(const struct store_op *op)
{
    return (op->kind == STORE_ADOPT && op->expected.fingerprint.changed_ns == 0) ||
           (op->kind == STORE_MOVE && op->link_fingerprint.changed_ns == 0);
}

static void log_old_name(struct steward *steward, const char *key)
{
    struct record before = catalog_get(steward->catalog, key);
    struct record after = {.logged_at = loop_wall_clock_seconds(), .pedigree = before.pedigree};

    if (before.item.type != ITEM_ABSENT)
        catalog_log(steward->catalog, key, &before, &after, NULL);
}

static void emit_landed(struct steward *steward, const struct store_op *op)
{
    if (op->kind == STORE_MOVE)
        event_emit(steward, &(struct event_fields){"moved", op->key, .from = op->link_key});
    else if (op->kind == STORE_REMOVE)
        event_emit(steward, &(struct event_fields){"deleted", .key = op->key});
    else if (op->attributes.type != ITEM_ABSENT)
        event_emit(steward, &(struct event_fields){"received", .key = op->key});
}

void landed_log(struct steward *steward, const struct change *change)
{
    struct catalog *catalog = steward->catalog;
    const struct store_op *op = &change->op;
    struct record before = catalog_get(catalog, op->key);
    struct record after = {
        .logged_at = loop_wall_clock_seconds(),
        .pedigree = change->pedigree,
        .item = op->landed,
        .link = change->link,
        .dropped = op->dropped,
        .flags = before.item.type == ITEM_DIRECTORY && op->landed.type == ITEM_ABSENT
                     ? RECORD_WAS_DIRECTORY
                     : 0,
        .mode = op->attributes.mode,
        .modified = op->attributes.modified,
    };

    if (before.item.type == ITEM_DIRECTORY && after.item.type != ITEM_DIRECTORY)
        catalog_change_beneath(catalog, op->key, forget_key, catalog);
    /* Landing or replacing another of its names will move the ctime. */
    if (after.link.group != 0 || may_still_be_linked_to(op))
        after.item.fingerprint.changed_ns = 0;
    catalog_log(catalog, op->key, &before, &after, change->lineage);
    if (op->kind == STORE_MOVE)
        log_old_name(steward, op->link_key);
    emit_landed(steward, op);
    steward->last_received = after.logged_at;
}

void landed_log_conflict(struct steward *steward, const struct change *change)
{
    const struct store_op *op = &change->op;

    if (!op->kept_as)
        return;

    enum conflict_cause unforeseen = op->clear_path ? CONFLICT_IN_THE_WAY : CONFLICT_FOREIGN;
    struct conflict conflict = {op->key, op->kept_as,
                                change->conflict != CONFLICT_NONE ? change->conflict : unforeseen,
                                loop_wall_clock_seconds()};
    g_autofree char *kept_as = text_escape(op->kept_as);

    conflict_add(steward->catalog, &conflict);
    event_emit(steward, &(struct event_fields){"conflict", op->key,
                                               .reason = conflict_cause_text(conflict.cause),
                                               .kept_as = op->kept_as});
    log_warning("store %s: kept aside %s: %s", steward->name, kept_as,
                conflict_cause_text(conflict.cause));
}
