#include "tests/sim/volume/orders.h"

#include "tests/sim/volume/judge.h"

struct desk {
    uint64_t size;
    enum order order;
    bool is_taking_effect; /* the role has changed, and the site has yet to start in it */
    bool is_put_off;
    const char *failure;
};

static struct desk desks[COPIES_MAX];

static const char *const names[] = {
    [ORDER_GROW] = "grow",
    [ORDER_PROMOTE] = "promote",
    [ORDER_FORCE] = "promote --force",
    [ORDER_DEMOTE] = "demote",
    [ORDER_DISCARD] = "demote --discard",
};

static void reopen(void *context)
{
    struct site *site = context;

    if (desks[site->index].is_taking_effect)
        site_stop(site);
}

static void succeed(struct site *site, enum order order)
{
    static const enum tally tallies[] = {
        [ORDER_GROW] = TALLY_GROWTH,
        [ORDER_PROMOTE] = TALLY_PLANNED_PROMOTION,
        [ORDER_FORCE] = TALLY_FORCED_PROMOTION,
        [ORDER_DISCARD] = TALLY_DISCARD,
    };

    if (order != ORDER_DEMOTE)
        world.tallies[tallies[order]]++;
    if (order == ORDER_GROW)
        return;
    site->is_primary = order == ORDER_PROMOTE || order == ORDER_FORCE;
    if (site->is_primary)
        judge_promoted(site, order == ORDER_FORCE);
    else
        judge_demoting(site, order == ORDER_DISCARD);
    desks[site->index].is_taking_effect = true;
    world_schedule(roll_delay(MILLISECONDS(50)), reopen, site);
}

static void done(void *context, const char *failure)
{
    struct site *site = context;
    struct desk *desk = &desks[site->index];
    enum order order = desk->order;

    g_assert(order != ORDER_NONE);
    trace(site->name, "ORDER: %s: %s", names[order], failure ? failure : "done");
    desk->failure = failure ? world_copy(failure, strlen(failure) + 1) : NULL;
    /* It may have taken effect all the same, so it is given again. */
    if (failure && (site->is_closing || site->drive.has_failed))
        return;
    desk->order = ORDER_NONE;
    if (!failure)
        succeed(site, order);
    else if (order == ORDER_FORCE)
        world.tallies[TALLY_REFUSED_PROMOTION] += !site->status.copy.consistent;
}

static void pass_on(struct site *site)
{
    const struct desk *desk = &desks[site->index];

    trace(site->name, "ORDER: %s", names[desk->order]);
    if (desk->order == ORDER_GROW) {
        mirror_grow(site->mirror, desk->size, done, site);
    } else if (desk->order == ORDER_PROMOTE || desk->order == ORDER_FORCE) {
        mirror_promote(site->mirror, desk->order == ORDER_FORCE, done, site);
    } else {
        judge_demoting(site, desk->order == ORDER_DISCARD);
        mirror_demote(site->mirror, desk->order == ORDER_DISCARD, done, site);
    }
}

void order_give(struct site *site, enum order order, uint64_t size)
{
    if (!site_is_up(site) || orders_are_pending(site))
        return;
    desks[site->index] = (struct desk){.order = order, .size = size};
    pass_on(site);
    site_called(site);
}

void orders_resume(struct site *site)
{
    struct desk *desk = &desks[site->index];

    desk->is_taking_effect = false;
    desk->is_put_off = desk->order == ORDER_DEMOTE && roll_percent(70);
    if (desk->order != ORDER_NONE && !desk->is_put_off)
        pass_on(site);
}

void orders_remind(struct site *site)
{
    if (!desks[site->index].is_put_off)
        return;
    desks[site->index].is_put_off = false;
    pass_on(site);
    site_called(site);
}

bool orders_are_pending(const struct site *site)
{
    return desks[site->index].order != ORDER_NONE || desks[site->index].is_taking_effect;
}

const char *order_failure(const struct site *site)
{
    return desks[site->index].failure;
}

void orders_begin(void)
{
    memset(desks, 0, sizeof(desks));
}
