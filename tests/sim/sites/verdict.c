#include "tests/sim/sites/verdict.h"

#include "tests/sim/sites/ledger.h"
#include "tests/sim/sites/network.h"
#include "tests/sim/sites/wiretap.h"

#include <stdio.h>

struct task_ends {
    const struct site *master;
    const struct site *slave;
};

static const struct node *node_at(const struct site *site, int slot)
{
    return &site->disk->tree.at[slot];
}

/* A plain replica holds what no master sent, and does not pass it on. */
static bool is_extra(const struct site *site, int slot)
{
    return plan.roles[site->number] == ROLE_REPLICA && node_at(site, slot)->type != ITEM_ABSENT &&
           site_record(site, slot).item.type != node_at(site, slot)->type &&
           (ledger.lost_state != 0 || (ledger.hand_made[site->number] & slot_bit(slot)));
}

/* Can the slave know of changes that the master will never hear of? */
static bool may_be_ahead(const struct task_ends *ends)
{
    int master = ends->master->number;
    int slave = ends->slave->number;

    for (int site = 0; site < plan.sites; site++) {
        if ((ledger.writers >> site & 1) && plan.reaches[site][slave] &&
            !plan.reaches[site][master])
            return true;
    }
    return ledger.lost_state != 0 && !plan.reaches[slave][master];
}

/* Where deletes do not travel, a site that knows of one passes on no version up to it. */
static bool meets_untold_delete(int slot, const struct version *version)
{
    if (plan_has(WITH_DELETES) || !(ledger.vacated & slot_bit(slot)))
        return false;
    for (const struct site *site = sites.at; site < sites.at + plan.sites; site++) {
        struct record record = site_record(site, slot);

        if (record_is_tombstone(&record) && version_compare(&record.pedigree.version, version) >= 0)
            return true;
    }
    return false;
}

static bool keeps_later_change(const struct task_ends *ends, int slot)
{
    struct version sent = site_record(ends->master, slot).pedigree.version;
    struct version held = site_record(ends->slave, slot).pedigree.version;

    return version_compare(&held, &sent) > 0 &&
           (may_be_ahead(ends) || meets_untold_delete(slot, &held));
}

/* Nor does it pass on what it still holds of a key that it knows to be deleted. */
static bool is_left_over(const struct site *site, int slot)
{
    struct record record = site_record(site, slot);

    return !plan_has(WITH_DELETES) && (ledger.vacated & slot_bit(slot)) &&
           ((record.flags & RECORD_LEFTOVER) ||
            (record_is_tombstone(&record) && node_at(site, slot)->mode == PLACEHOLDER_MODE));
}

/* A replica that was rolled back can hold keys of which no master knows any more. */
static bool is_orphan(const struct site *site, int slot)
{
    if (ledger.lost_state == 0 || plan.roles[site->number] != ROLE_REPLICA ||
        node_at(site, slot)->type == ITEM_ABSENT)
        return false;
    for (int master = 0; master < plan.sites; master++) {
        if (plan.sends[master][site->number] && site_record(&sites.at[master], slot).number != 0)
            return false;
    }
    return true;
}

/* A deleted directory that a replica keeps for the sake of extras is passed on as deleted. */
static bool is_kept_for_extras(const struct site *site, int slot)
{
    uint64_t beneath = slot_subtree(slot) & ~slot_bit(slot);

    if (!(site_record(site, slot).flags & RECORD_LEFTOVER))
        return false;
    for (int each = slot + 1; each < TREE_SLOTS; each++) {
        if ((beneath & slot_bit(each)) && (is_extra(site, each) || is_orphan(site, each)))
            return true;
    }
    return false;
}

/* The same for keys whose deletes reached only the slave, before their source lost its state. */
static bool is_kept_for_missed_deletes(const struct task_ends *ends, int slot)
{
    uint64_t beneath = slot_subtree(slot) & ~slot_bit(slot);

    if (ledger.lost_state == 0 || node_at(ends->slave, slot)->type != ITEM_ABSENT ||
        !(site_record(ends->master, slot).flags & RECORD_LEFTOVER))
        return false;
    for (int each = slot + 1; each < TREE_SLOTS; each++) {
        if ((beneath & slot_bit(each)) && node_at(ends->master, each)->type != ITEM_ABSENT &&
            !keeps_later_change(ends, each))
            return false;
    }
    return !tree_is_empty(&ends->master->disk->tree, slot);
}

/* What kept a deleted directory from going may have gone since. */
static bool is_empty_leftover(const struct site *site, int slot)
{
    return node_at(site, slot)->type == ITEM_DIRECTORY && tree_is_empty(&site->disk->tree, slot) &&
           (site_record(site, slot).flags & RECORD_LEFTOVER) &&
           (plan.writers == WRITERS_AT_ONCE ||
            (ledger.hand_made[site->number] & slot_subtree(slot)));
}

/* The key cannot land, since the slave rightly has no directory above it. It stays parked. */
static bool is_shut_out(const struct task_ends *ends, int slot)
{
    for (int above = slot_parent(slot); above > TREE_ROOT; above = slot_parent(above)) {
        if (node_at(ends->slave, above)->type != ITEM_DIRECTORY &&
            (keeps_later_change(ends, above) || is_left_over(ends->master, above)))
            return true;
    }
    return false;
}

/* A site forgets the keys of a directory that it keeps aside, so it has no deletes to send. */
static bool was_uprooted(const struct task_ends *ends, int slot)
{
    return (ledger.uprooted & slot_bit(slot)) && site_record(ends->master, slot).number == 0;
}

static bool can_mend(const struct site *master, int slot, const struct version *held)
{
    struct record sent = site_record(master, slot);

    return version_compare(&sent.pedigree.version, held) >= 0 &&
           (plan_has(WITH_DELETES) || !record_is_tombstone(&sent)) &&
           !(ledger.hand_made[master->number] & slot_bit(slot));
}

/* A catalog that was rolled back makes what has landed since look hand-made. */
static bool is_foreign(const struct site *site, int slot)
{
    struct record known = site_record(site, slot);
    struct item found = tree_item(&site->disk->tree, slot);
    bool differs = known.item.type == ITEM_DIRECTORY
                       ? found.type == ITEM_DIRECTORY &&
                             node_at(site, slot)->mode != PLACEHOLDER_MODE &&
                             known.appearance.mode != node_at(site, slot)->mode
                       : !item_matches(&known.item, &found);

    return (ledger.hand_made[site->number] & slot_bit(slot)) ||
           (plan.roles[site->number] == ROLE_REPLICA && (ledger.lost_state >> site->number & 1) &&
            differs);
}

static bool has_no_mender(const struct site *site, int slot)
{
    struct version held = site_record(site, slot).pedigree.version;

    for (int master = 0; master < plan.sites; master++) {
        if (plan.sends[master][site->number] && can_mend(&sites.at[master], slot, &held))
            return false;
    }
    return version_exists(&held);
}

/*
 * After a loss of state or an untold delete, no master may have the version that would mend a
 * hand-made change. The replica then passes nothing on, of that key or beneath it.
 */
static bool is_beyond_mending(int slot)
{
    for (int key = slot; key > TREE_ROOT; key = slot_parent(key)) {
        if (ledger.lost_state == 0 && (plan_has(WITH_DELETES) || !(ledger.vacated & slot_bit(key))))
            continue;
        for (int site = 0; site < plan.sites; site++) {
            if (is_foreign(&sites.at[site], key) && has_no_mender(&sites.at[site], key))
                return true;
        }
    }
    return false;
}

/* Landing one name moves the ctime of all, so a replica does not see a chmod. */
static bool may_differ_in_mode(const struct node *sent, const struct node *held)
{
    return sent->content && sent->content == held->content && sent->content->is_linked &&
           sent->content->chmodded;
}

/*
 * A mode can come ahead of its version: with a source's directory, or by an adoption that a crash
 * cut short. If the key is deleted meanwhile, that version never follows.
 */
static bool missed_last_mode(const struct task_ends *ends, int slot)
{
    const struct node *sent = node_at(ends->master, slot);
    const struct node *held = node_at(ends->slave, slot);
    struct version sent_version = site_record(ends->master, slot).pedigree.version;
    struct version held_version = site_record(ends->slave, slot).pedigree.version;

    return sent->type == held->type && sent->content == held->content &&
           held->mode != PLACEHOLDER_MODE && version_compare(&sent_version, &held_version) == 0 &&
           meets_untold_delete(slot, &held_version);
}

/*
 * A deleted directory that came back for a write in it has no attributes, unless a site upstream
 * still has them. A slave that never removed it is right to keep its own.
 */
static bool has_last_attributes(const struct task_ends *ends, int slot)
{
    struct record held = site_record(ends->slave, slot);

    if (plan.writers != WRITERS_AT_ONCE || !record_is_left_dressed(&held) ||
        node_at(ends->master, slot)->mode != PLACEHOLDER_MODE)
        return false;
    for (int site = 0; site < plan.sites; site++) {
        struct record record = site_record(&sites.at[site], slot);

        if (plan.reaches[site][ends->master->number] &&
            (!record_is_tombstone(&record) || record_is_left_dressed(&record)))
            return false;
    }
    return true;
}

static bool may_differ(const struct task_ends *ends, int slot)
{
    const struct site *slave = ends->slave;

    if (keeps_later_change(ends, slot) || is_shut_out(ends, slot) || is_extra(ends->master, slot) ||
        is_left_over(ends->master, slot) || is_beyond_mending(slot) ||
        is_kept_for_extras(ends->master, slot) || is_empty_leftover(ends->master, slot) ||
        is_kept_for_missed_deletes(ends, slot) || missed_last_mode(ends, slot) ||
        has_last_attributes(ends, slot))
        return true;
    if (node_at(ends->master, slot)->type != ITEM_ABSENT)
        return false;
    /* A directory stays for what it holds, which is judged by itself. */
    return !plan_has(WITH_DELETES) || is_extra(slave, slot) || was_uprooted(ends, slot) ||
           is_empty_leftover(slave, slot) || !tree_is_empty(&slave->disk->tree, slot);
}

static void check_task(const struct task_ends *ends, int64_t quiet_since)
{
    bool has_parked_keys = false;

    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        const struct node *sent = node_at(ends->master, slot);
        const struct node *held = node_at(ends->slave, slot);

        /* A placeholder that a user renames has no version, and does not travel. */
        has_parked_keys |= ledger.under_moved_placeholders >> slot & 1;
        if ((ledger.under_moved_placeholders & slot_bit(slot)) || nodes_look_alike(sent, held) ||
            may_differ_in_mode(sent, held))
            continue;
        has_parked_keys |= is_shut_out(ends, slot) || is_beyond_mending(slot);
        if (!may_differ(ends, slot))
            world_fail("diverged: at /%s, %s has %s, and its slave %s has %s", slot_key(slot),
                       ends->master->name, node_text(sent), ends->slave->name, node_text(held));
    }
    if (!has_parked_keys &&
        network_last_message(ends->master->number, ends->slave->number) > quiet_since)
        world_fail("chatter: %s keeps sending to %s", ends->master->name, ends->slave->name);
}

/* What Spate takes away itself must not pass for a user's delete. */
static void check_onlooker(const struct site *site)
{
    if (plan.roles[site->number] != ROLE_WRITABLE || (ledger.writers >> site->number & 1) ||
        ledger.lost_state != 0)
        return;
    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        struct record record = site_record(site, slot);

        if (record_is_tombstone(&record) && (record.flags & RECORD_OWN))
            world_fail("phantom delete: %s has minted one of /%s", site->name, slot_key(slot));
    }
}

void verdict_check(int64_t quiet_since)
{
    for (int master = 0; master < plan.sites; master++) {
        check_onlooker(&sites.at[master]);
        for (int slave = 0; slave < plan.sites; slave++) {
            if (plan.sends[master][slave])
                check_task(&(struct task_ends){&sites.at[master], &sites.at[slave]}, quiet_since);
        }
    }
    ledger_check_writes();
}

void verdict_print_trees(void)
{
    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        for (const struct site *site = sites.at; site < sites.at + plan.sites; site++) {
            struct record record =
                site_steward(site) ? site_record(site, slot) : (struct record){0};

            if (node_at(site, slot)->type != ITEM_ABSENT || record.number != 0)
                printf("%s /%-12s %-16s catalog: %s %s, flags %x\n", site->name, slot_key(slot),
                       node_text(node_at(site, slot)), type_text(record.item.type),
                       version_text(&record.pedigree.version), record.flags);
        }
    }
}
