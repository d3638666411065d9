#include "tests/sim/sites/ledger.h"

enum {
    RACE_NS = 10 * 1000, /* between a write's mtime and its ctime */
    RESTLESS_KEY = 4,    /* after so many changes an offer waits for no more to be minted */
};

struct ledger ledger;

void ledger_begin(void)
{
    ledger = (struct ledger){g_ptr_array_new(), g_hash_table_new(NULL, NULL), .last_writer = -1};
}

void ledger_end(void)
{
    g_hash_table_unref(ledger.kept_aside);
    g_ptr_array_unref(ledger.contents);
}

static bool is_replica(const struct site *site)
{
    return plan.roles[site->number] == ROLE_REPLICA;
}

struct content *ledger_write(const struct site *site, const struct content *start, size_t length)
{
    struct content *content = world_allocate(sizeof(*content));
    size_t kept = start ? start->bytes.length : 0;
    uint8_t *data = world_allocate(kept + length);
    const char common[] = {'-', '-', '-', '-'};
    char mark[8];

    content->number = ledger.contents->len + 1;
    content->bytes = (struct bytes){data, kept + length};
    content->hand_made = is_replica(site);
    if (start)
        memcpy(data, start->bytes.data, kept);
    g_snprintf(mark, sizeof(mark), "%04x", content->number);
    /* Large contents have stretches in common, for deltas to find. */
    for (size_t at = 0; at < length; at += 4)
        memcpy(data + kept + at, at / (PUSH_MAX / 8) % 2 ? common : mark, 4);
    g_ptr_array_add(ledger.contents, content);
    return content;
}

struct content *ledger_identify(struct bytes bytes)
{
    const struct content *longer = NULL;

    for (guint i = 0; i < ledger.contents->len; i++) {
        struct content *content = ledger.contents->pdata[i];

        if (content->bytes.length < bytes.length ||
            memcmp(content->bytes.data, bytes.data, bytes.length) != 0)
            continue;
        if (content->bytes.length == bytes.length)
            return content;
        longer = content;
    }
    if (!longer)
        return NULL;

    /* A write takes no time here, but a real file has had each beginning of its content. */
    struct content part = {
        longer->number, {longer->bytes.data, bytes.length}, .replaced = true, .left = UINT64_MAX};

    g_ptr_array_add(ledger.contents, world_copy(&part, sizeof(part)));
    return ledger.contents->pdata[ledger.contents->len - 1];
}

/* What is done in a plain replica does not travel, and so gives Spate no leave to do the same. */
void ledger_user_takes(const struct site *site, int slot, enum taking taking)
{
    struct content *content = site->disk->tree.at[slot].content;

    if (taking != TAKING_OVERWRITE && !is_replica(site))
        ledger.vacated |= slot_bit(slot);
    if (!content)
        return;
    if (!is_replica(site) || content->hand_made)
        content->left |= slot_bit(slot);
    content->replaced |= taking != TAKING_RENAME;
}

void ledger_user_changed(const struct site *site, const struct tree *before)
{
    for (int slot = 0; slot < TREE_SLOTS; slot++) {
        const struct node *is = &site->disk->tree.at[slot];

        if (is->mode == PLACEHOLDER_MODE && is->inode != before->at[slot].inode)
            ledger.under_moved_placeholders |= slot_subtree(slot);
        if (is->changed_ns == before->at[slot].changed_ns)
            continue;
        ledger.changed_at[slot] = world.now;
        ledger.changes[site->number][slot]++;
        if (is_replica(site))
            ledger.hand_made[site->number] |= slot_bit(slot);
    }
    sites.last_news = world.now;
    if (is_replica(site)) {
        world.tallies[TALLY_HAND_MADE]++;
    } else {
        ledger.writers |= 1U << site->number;
        ledger.last_writer = site->number;
    }
}

void ledger_state_lost(const struct site *site, bool with_tree)
{
    ledger.lost_state |= 1U << site->number;
    for (int slot = 0; with_tree && slot < TREE_SLOTS; slot++) {
        if (site->disk->tree.at[slot].content)
            site->disk->tree.at[slot].content->excused = true;
    }
}

static bool is_in_use(const struct disk *disk)
{
    return disk == disk->site->disk;
}

/*
 * Where deletes do not travel, a name that one writer has deleted lives on at the next, so their
 * turns are not really in turn.
 */
static bool changes_are_in_order(int slot)
{
    return plan.writers != WRITERS_AT_ONCE && ledger.lost_state == 0 &&
           (plan_has(WITH_DELETES) || __builtin_popcount(ledger.writers) <= 1 ||
            !(ledger.vacated & slot_subtree(slot)));
}

/*
 * With right clocks and nothing but writes, a file's time is its stamp. A write that was there when
 * an offer was judged, just before its content was staged, has then had its chance to win.
 */
static bool outranks(const struct site *site, int slot, const struct node *offered)
{
    const struct node *held = &site->disk->tree.at[slot];
    unsigned blurring = 1U << WITH_WRONG_CLOCKS | 1U << WITH_REMOVALS | 1U << WITH_RENAMES |
                        1U << WITH_CHMODS | 1U << WITH_HARD_LINKS | 1U << WITH_AIMED_WRITES;

    return !(plan.features & blurring) && ledger.lost_state == 0 && !is_replica(site) &&
           held->content && offered->content &&
           held->modified_ns > offered->modified_ns + RACE_NS &&
           held->modified_ns < offered->born_ns &&
           ledger.changes[site->number][slot] <= RESTLESS_KEY;
}

void ledger_spate_changes(const struct disk *disk, int slot, const struct node *to)
{
    const struct site *site = disk->site;

    if (!is_in_use(disk))
        return;
    sites.last_news = world.now;
    trace(site->name, "SPATE changes /%s from %s to %s", slot_key(slot),
          node_text(&disk->tree.at[slot]), node_text(to));
    if (outranks(site, slot, to))
        world_fail("wrong winner: %s replaces /%s with an earlier write", site->name,
                   slot_key(slot));
    if (site->number == ledger.last_writer && changes_are_in_order(slot))
        world_fail("echo: Spate changes /%s at %s, whose users made the last change",
                   slot_key(slot), site->name);
}

void ledger_spate_discards(const struct disk *disk, int slot, const struct content *successor)
{
    const struct content *content = disk->tree.at[slot].content;

    if (!is_in_use(disk) || !content || content == successor || (content->left & slot_bit(slot)))
        return;
    /* A site's later versions pass for descendants of its own that lost a conflict there. */
    if (g_hash_table_contains(ledger.kept_aside, content))
        return;
    /* A name that was given by hand to what a master sent is no write. */
    if (!content->hand_made && (ledger.hand_made[disk->site->number] & slot_bit(slot)))
        return;
    world_fail("lost write: %s discards #%u at /%s, which no user has taken from there",
               disk->site->name, content->number, slot_key(slot));
}

void ledger_spate_keeps(const struct disk *disk, int slot, bool is_clash)
{
    const struct site *site = disk->site;
    uint64_t kept = slot_subtree(slot);

    if (!is_in_use(disk))
        return;
    trace(site->name, "SPATE keeps /%s aside: %s", slot_key(slot), node_text(&disk->tree.at[slot]));
    if (disk->tree.at[slot].type == ITEM_DIRECTORY)
        ledger.uprooted |= kept & ~slot_bit(slot);
    for (int each = slot; each < TREE_SLOTS; each++) {
        if ((kept & slot_bit(each)) && disk->tree.at[each].content)
            g_hash_table_add(ledger.kept_aside, disk->tree.at[each].content);
    }
    if (changes_are_in_order(slot) && !(is_clash && !plan_has(WITH_DELETES)) &&
        ledger.hand_made[site->number] == 0)
        world_fail("false conflict: %s keeps /%s aside, though no changes were concurrent",
                   site->name, slot_key(slot));
}

static bool is_live(const struct content *content)
{
    for (int site = 0; site < plan.sites; site++) {
        for (int slot = 0; slot < TREE_SLOTS; slot++) {
            if (sites.at[site].disk->tree.at[slot].content == content)
                return true;
        }
    }
    return false;
}

void ledger_check_writes(void)
{
    for (guint i = 0; i < ledger.contents->len; i++) {
        const struct content *content = ledger.contents->pdata[i];

        if (!content->replaced && !content->excused && !is_live(content) &&
            !g_hash_table_contains(ledger.kept_aside, content))
            world_fail("lost write: #%u is nowhere, and no user has replaced it", content->number);
    }
}
