#include "tests/sim/sites/plan.h"

struct plan plan;

static const struct {
    const char *name;
    unsigned percent;
} FEATURE_ODDS[FEATURES] = {
    [WITH_DELETES] = {"deletes", 65},
    [WITH_REMOVALS] = {"removals", 70},
    [WITH_DIRECTORIES] = {"directories", 60},
    [WITH_RENAMES] = {"renames", 50},
    [WITH_CHMODS] = {"chmods", 40},
    [WITH_HARD_LINKS] = {"hard-links", 25},
    [WITH_SYMLINKS] = {"symlinks", 20},
    [WITH_LARGE_FILES] = {"large-files", 15},
    [WITH_AIMED_WRITES] = {"aimed-writes", 60},
    [WITH_HAND_MADE] = {"hand-made", 20},
    [WITH_PARTITIONS] = {"partitions", 50},
    [WITH_WRONG_CLOCKS] = {"wrong-clocks", 50},
    [WITH_CRASHES] = {"crashes", 50},
    [WITH_LOST_STATE] = {"lost-state", 25},
    [WITH_POOR_FEEDS] = {"poor-feeds", 35},
    [WITH_WAITS] = {"waits", 50},
};

static void draw_chain(void)
{
    for (int site = 1; site < plan.sites; site++)
        plan.sends[site - 1][site] = true;
}

static void draw_ring(void)
{
    draw_chain();
    plan.sends[plan.sites - 1][0] = true;
}

/* Each site is paired with an earlier one. */
static void draw_pairs(void)
{
    for (int site = 1; site < plan.sites; site++) {
        unsigned other = roll_below(site);

        plan.sends[site][other] = plan.sends[other][site] = true;
    }
}

static void draw_diamond(void)
{
    int last = plan.sites - 1;

    plan.sends[0][last] = plan.sites < 4;
    for (int site = 1; site < last; site++)
        plan.sends[0][site] = plan.sends[site][last] = true;
}

/* The first site reaches every other. */
static void draw_mesh(void)
{
    for (int slave = 0; slave < plan.sites; slave++) {
        for (int master = 0; master < plan.sites; master++)
            plan.sends[master][slave] = master != slave && roll_percent(35);
        if (slave > 0)
            plan.sends[roll_below(slave)][slave] = true;
    }
}

static void find_paths(void)
{
    memcpy(plan.reaches, plan.sends, sizeof(plan.reaches));
    for (int via = 0; via < plan.sites; via++) {
        plan.reaches[via][via] = true;
        for (int from = 0; from < plan.sites; from++) {
            for (int to = 0; to < plan.sites; to++)
                plan.reaches[from][to] |= plan.reaches[from][via] && plan.reaches[via][to];
        }
    }
}

static enum role draw_role(int site)
{
    bool accepts = false;

    for (int master = 0; master < plan.sites; master++)
        accepts |= plan.sends[master][site];
    if (!accepts)
        return ROLE_SOURCE;
    return site == 0 || roll_percent(plan.reaches[site][0] ? 80 : 25) ? ROLE_WRITABLE
                                                                      : ROLE_REPLICA;
}

static void draw_speeds(void)
{
    plan.slowest_job = MILLISECONDS(1) << roll_below(8);
    plan.slowest_message = MILLISECONDS(1) << roll_below(10);
    plan.slowest_hint = MILLISECONDS(1) << roll_below(11);
}

void plan_follow(const struct plan *given)
{
    plan = *given;
    find_paths();
    draw_speeds();
}

void plan_draw(void)
{
    static const struct {
        const char *name;
        void (*draw)(void);
    } shapes[] = {{"chain", draw_chain},
                  {"ring", draw_ring},
                  {"pairs", draw_pairs},
                  {"diamond", draw_diamond},
                  {"mesh", draw_mesh}};
    static const int sizes[] = {2, 2, 2, 3, 3, 3, 4, 4, 5, SITES_MAX};
    unsigned shape = roll_below(G_N_ELEMENTS(shapes));

    plan = (struct plan){.shape = shapes[shape].name};
    plan.sites = sizes[roll_below(G_N_ELEMENTS(sizes))];
    shapes[shape].draw();
    find_paths();
    for (int site = 0; site < plan.sites; site++)
        plan.roles[site] = draw_role(site);
    plan.writers = roll_below(WRITERS_AT_ONCE + 1);
    for (unsigned feature = 0; feature < FEATURES; feature++)
        plan.features |= (unsigned)roll_percent(FEATURE_ODDS[feature].percent) << feature;
    /* Some runs have few kinds of change, so that writes meet often and more can be checked. */
    if (roll_percent(15))
        plan.features &= 1U << WITH_LARGE_FILES | 1U << WITH_PARTITIONS | 1U << WITH_CRASHES |
                         1U << WITH_POOR_FEEDS | 1U << WITH_WAITS;
    draw_speeds();
    plan.longest_pause = MILLISECONDS(16) << roll_below(9);
    plan.changes = 3 + roll_below(8U << roll_below(3));
}

char *plan_describe(void)
{
    static const char *const roles[] = {"source", "replica", "writable"};
    static const char *const writers[] = {"a lone writer", "writers in turn", "writers at once"};
    GString *text = g_string_new(plan.shape);

    for (int site = 0; site < plan.sites; site++) {
        g_string_append_printf(text, " %c(%s)>", 'A' + site, roles[plan.roles[site]]);
        for (int slave = 0; slave < plan.sites; slave++) {
            if (plan.sends[site][slave])
                g_string_append_c(text, 'A' + slave);
        }
    }
    g_string_append_printf(text, "; %s; %u changes;", writers[plan.writers], plan.changes);
    for (unsigned feature = 0; feature < FEATURES; feature++) {
        if (plan_has(feature))
            g_string_append_printf(text, " %s", FEATURE_ODDS[feature].name);
    }
    return g_string_free(text, false);
}
