#include "controlplane/replica/landed.h"

#include "controlplane/base/log.h"
#include "controlplane/base/text.h"
#include "controlplane/catalog/conflicts.h"
#include "controlplane/catalog/nodes.h"
#include "controlplane/feed/follower.h"
#include "controlplane/feed/revival.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/likeness.h"
#include "controlplane/replica/own_writes.h"
#include "controlplane/steward/events.h"
#include "controlplane/steward/renames.h"

enum {
    CONFLICT_LINES_A_SECOND = 100
};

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

static void log_old_name(struct steward *steward, const struct change *change)
{
    const char *key = change->op.link_key;
    struct record before = catalog_get(steward->catalog, key);
    struct record after = {.logged_at = loop_wall_clock_seconds(),
                           .pedigree = change->move.tombstone,
                           .flags = change->flags & RECORD_LIVE};

    if (version_compare(&after.pedigree.version, &before.pedigree.version) > 0)
        catalog_log(steward->catalog, key, &before, &after, NULL);
}

/*
 * Keys that went with their directory are as if never heard of. In a writable store any others that
 * are gone were deleted by a user. Returns whether there were any.
 */
static bool forget_displaced_keys(struct steward *steward, const struct change *change,
                                  const struct record *before)
{
    const struct store_op *op = &change->op;
    bool was_directory = before->item.type == ITEM_DIRECTORY || op->expected.type == ITEM_DIRECTORY;
    bool was_kept = op->kept_as || (was_directory && change->is_recovered && op->keep_displaced);
    /* Its keys' own deletes came first, and to look beneath each level would cost the square. */
    bool was_emptied = op->kind == STORE_REMOVE && op->deletes_displaced;
    bool went_whole = was_directory && !steward->mints && !was_emptied;
    uint64_t keys = steward->catalog->totals.keys;

    if (steward->store->is_flat || op->landed.type == ITEM_DIRECTORY || !(was_kept || went_whole))
        return false;
    catalog_change_beneath(steward->catalog, op->key, forget_key, steward->catalog);
    steward->inflow->mending.has_forgotten |= steward->catalog->totals.keys < keys;
    return steward->catalog->totals.keys < keys;
}

static unsigned pass_on_rename(struct steward *steward, const struct change *change,
                               const struct record *before)
{
    unsigned flags = RECORD_MOVED;

    if (!change->move.from)
        return change->op.landed.type == before->item.type && rename_is_pending(steward, before)
                   ? flags
                   : 0;
    if (change->move.intact)
        flags = RECORD_MOVE_FLAGS;
    else if (store_op_takes_other_key(&change->op))
        flags |= RECORD_MOVED_ALIKE;
    return rename_save(steward, change->op.key, &change->move, flags);
}

/* Where something was dropped, only the store knows it. */
static uint32_t landed_file_mode(struct catalog *catalog, const struct change *change)
{
    const struct store_op *op = &change->op;

    /* A link sets no mode. */
    if (op->kind == STORE_LINK) {
        struct record sibling = catalog_get(catalog, op->link_key);

        return nodes_same(&sibling.item, &op->landed) ? sibling.file_mode : 0;
    }
    return op->attributes.type == ITEM_FILE && !op->dropped && !change->dropped_before
               ? file_mode_of(op->attributes.mode)
               : 0;
}

static void share_mode(struct catalog *catalog, const struct change *change)
{
    const struct store_op *op = &change->op;
    uint32_t mode = landed_file_mode(catalog, change);

    if (catalog_get(catalog, op->kind == STORE_MOVE ? op->link_key : op->key).file_mode != mode)
        own_writes_note_mode(catalog, op->landed.fingerprint.id, mode);
}

static struct record record_of(const struct change *change, const struct record *before)
{
    const struct store_op *op = &change->op;
    struct record record = {
        .logged_at = loop_wall_clock_seconds(),
        .pedigree = change->pedigree,
        .item = op->landed,
        .link = change->link,
        .dropped = op->dropped | change->dropped_before,
        .flags = change->flags,
        .appearance = change->appearance,
    };

    if (record_is_tombstone(&record) && before->item.type == ITEM_DIRECTORY)
        record.flags |= RECORD_WAS_DIRECTORY;
    if (record_is_tombstone(&record) && before->item.type == ITEM_SYMLINK)
        record.flags |= RECORD_WAS_LINK;
    if (record.item.type == ITEM_ABSENT)
        record.flags &= ~(unsigned)RECORD_LEFTOVER;
    if (record.link.group != 0 && op->kind != STORE_LINK)
        record.flags |= RECORD_FIRST_NAME;
    /* Landing or replacing another of its names will move the ctime. */
    if (record.link.group != 0 || may_still_be_linked_to(op))
        record.item.fingerprint.changed_ns = 0;
    return record;
}

/*
 * The same version again is no news to any target, or a ring would never fall silent. But their
 * placeholders follow a dead directory that comes back here, and goes again.
 */
static void log_again(struct steward *steward, const char *key, const struct record *before,
                      struct record *after)
{
    unsigned of_the_item = RECORD_LEFTOVER | RECORD_UPROOTED;

    after->logged_at = before->logged_at;
    after->flags = (before->flags & ~(of_the_item | RECORD_SUSPECT)) | (after->flags & of_the_item);
    if (record_is_left_dressed(before) != record_is_left_dressed(after))
        catalog_log(steward->catalog, key, before, after, NULL);
    else if (before->number != 0)
        catalog_amend(steward->catalog, key, before, after);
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

void landed_log(struct steward *steward, const struct change *change, const struct peek *peek)
{
    struct catalog *catalog = steward->catalog;
    const struct store_op *op = &change->op;

    if (steward->mints && !steward->store->is_flat && may_still_be_linked_to(op))
        share_mode(catalog, change);

    struct record before = catalog_get_again(catalog, op->key, peek);
    struct record after = record_of(change, &before);

    if (!steward->store->is_flat && after.item.type == ITEM_FILE)
        after.item.fingerprint.details = likeness_mark(&op->attributes);
    catalog->totals.last_received = after.logged_at;
    after.file_mode =
        steward->mints && !steward->store->is_flat ? landed_file_mode(catalog, change) : 0;
    if (forget_displaced_keys(steward, change, &before))
        after.flags |= RECORD_UPROOTED;
    if (version_compare(&after.pedigree.version, &before.pedigree.version) == 0) {
        log_again(steward, op->key, &before, &after);
    } else {
        after.flags |= pass_on_rename(steward, change, &before);
        catalog_log(catalog, op->key, &before, &after, change->lineage);
    }
    if (op->kind == STORE_MOVE)
        log_old_name(steward, change);
    if (steward->mints && after.item.type == ITEM_DIRECTORY &&
        !nodes_same(&before.item, &after.item))
        follower_adopt_directory(steward->follower, op->key);
    if (steward->mints && before.item.type == ITEM_DIRECTORY &&
        !nodes_same(&before.item, &after.item))
        follower_sweep_directory(steward->follower, op->key);
    if (after.flags & RECORD_LEFTOVER)
        revival_consider(steward, op->key);
    emit_landed(steward, op);
}

void landed_log_outlived(struct steward *steward, const struct change *change)
{
    struct change outlived = *change;

    outlived.op.kind = STORE_DIRECTORY;
    outlived.op.landed = change->op.expected;

    landed_log(steward, &outlived, &(struct peek){0});
}

static void take_in_touch(struct catalog *catalog, const char *key, const struct fingerprint *was,
                          const struct touch *touch)
{
    if (!touch->has_happened)
        return;
    struct record before = catalog_get(catalog, key);
    struct record after = before;

    if (before.item.type == ITEM_ABSENT || before.item.type == ITEM_DIRECTORY ||
        before.item.fingerprint.changed_ns == 0 ||
        !fingerprint_matches(was, &before.item.fingerprint))
        return;
    after.item.fingerprint.changed_ns = touch->changed_ns;
    catalog_amend(catalog, key, &before, &after);
}

void landed_log_failure(struct steward *steward, const struct change *change)
{
    const struct store_op *op = &change->op;

    if (store_error_is_change(op->error))
        return;
    take_in_touch(steward->catalog, op->key, &op->expected.fingerprint, &op->key_touch);
    take_in_touch(steward->catalog, op->link_key, &op->link_fingerprint, &op->link_key_touch);
}

void landed_check_directory(struct steward *steward, const char *directory,
                            const struct store_op *op)
{
    struct record record = catalog_get(steward->catalog, directory);

    /* An object's folder needs no attributes. But one whose marker has gone may be empty now. */
    if (op->has_bare_parents &&
        !(op->kind == STORE_REMOVE && (record.flags & RECORD_WAS_DIRECTORY)))
        return;
    if (record_is_tombstone(&record) && version_exists(&record.pedigree.version))
        mend_ask(steward, directory);
}

/* `spate conflicts` has them all. */
static bool may_log_conflict(struct inflow *inflow, uint64_t second)
{
    if (inflow->conflict_log.second != second)
        inflow->conflict_log.lines = 0;
    inflow->conflict_log.second = second;
    return inflow->conflict_log.lines++ < CONFLICT_LINES_A_SECOND;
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
    if (may_log_conflict(steward->inflow, conflict.time))
        log_warning("store %s: kept aside %s: %s", steward->name, kept_as,
                    conflict_cause_text(conflict.cause));
}
