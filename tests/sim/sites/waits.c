#include "tests/sim/sites/waits.h"

#include "controlplane/task/target.h"
#include "tests/sim/sites/ledger.h"

/* What the manual promises for a cause that passes. */
#define PATIENCE SECONDS(5)

static int64_t calm_since;
static char *complaints[SITES_MAX]; /* of the waits that began then */

/* A wait is named by the time at which it began. */
void waits_begin(struct site *site)
{
    if (!site_steward(site) || site->config->tasks->len == 0)
        return;
    trace(site->name, "WAIT begins");
    steward_begin_wait(site_steward(site), (uint64_t)++world.now, NULL);
}

void waits_begin_in_calm(void)
{
    calm_since = world.now;
    for (int site = 0; site < plan.sites; site++) {
        g_clear_pointer(&complaints[site], g_free);
        waits_begin(&sites.at[site]);
    }
}

static bool has_parked_keys(const struct steward *steward)
{
    for (guint i = 0; i < steward->outflow->targets->len; i++) {
        if (((const struct target *)steward->outflow->targets->pdata[i])->parked.count > 0)
            return true;
    }
    return false;
}

void waits_check_complaints(void)
{
    for (int site = 0; site < plan.sites; site++) {
        const struct steward *steward = site_steward(&sites.at[site]);

        if (complaints[site] && steward && !has_parked_keys(steward))
            world_fail("hasty wait: at %s, %s", sites.at[site].name, complaints[site]);
        g_clear_pointer(&complaints[site], g_free);
    }
}

static bool changed_since(int slot, int64_t time)
{
    uint64_t around = slot_subtree(slot);

    for (int above = slot_parent(slot); above > TREE_ROOT; above = slot_parent(above))
        around |= slot_bit(above);
    for (int each = 0; each < TREE_SLOTS; each++) {
        if ((around & slot_bit(each)) && ledger.changed_at[each] >= time)
            return true;
    }
    return false;
}

static void check_target(const struct site *master, const struct site *slave, int64_t began)
{
    for (int slot = 1; slot < TREE_SLOTS; slot++) {
        const struct node *sent = &master->disk->tree.at[slot];
        const struct node *durable = &slave->disk->durable_tree.at[slot];

        if (nodes_look_alike(sent, durable) || changed_since(slot, began) ||
            (sent->type == ITEM_ABSENT && !plan_has(WITH_DELETES)))
            continue;
        world_fail("false wait: %s has %s at /%s, but a power cut would leave %s with %s",
                   master->name, node_text(sent), slot_key(slot), slave->name, node_text(durable));
    }
    world.tallies[TALLY_WAIT_CHECKED]++;
}

/* Only where nothing else can have had a say in what the target holds. */
void waits_ended(void *daemon, uint64_t wait, const char *failure)
{
    const struct site *master = ((struct daemon *)daemon)->site;
    bool is_in_charge = ledger.writers == 1U << master->number ||
                        (plan.writers == WRITERS_IN_TURN && plan_has(WITH_DELETES) &&
                         ledger.last_writer == master->number);

    if (master->daemon != daemon)
        return;
    trace(master->name, "WAIT ends: %s", failure ? failure : "success");
    if (failure && sites.calm && (int64_t)wait > calm_since &&
        world.now - (int64_t)wait < PATIENCE && strstr(failure, " parked") &&
        !complaints[master->number])
        complaints[master->number] = g_strdup(failure);
    if (failure || !is_in_charge || ledger.lost_state != 0)
        return;
    for (int slave = 0; slave < plan.sites; slave++) {
        if (plan.sends[master->number][slave] && ledger.hand_made[slave] == 0)
            check_target(master, &sites.at[slave], (int64_t)wait);
    }
}
