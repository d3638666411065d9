#include "tests/sim/volume/plan.h"

#include "controlplane/volume/request.h"

struct plan plan;

void plan_plainly(unsigned copies)
{
    plan = (struct plan){
        .copies = copies,
        .geometry = {.piece = 32, .block = 128, .region = 256, .active_regions_max = 4},
        .size = 4 * VOLUME_SECTOR,
        .size_max = 8 * VOLUME_SECTOR,
        .min_copies = 1,
        .window = AMPLE,
        .credit = AMPLE,
        .backlog_max = AMPLE,
        .depth = 4,
        .flush_percent = 20,
        .think_time = MILLISECONDS(10),
    };
    for (unsigned i = 0; i < copies; i++)
        plan.of[i] = (struct copy_plan){.disk_delay = 2000, .line_delay = 2000};
}

/* Few blocks make writes meet. Now and then there are enough to fill the mirror's batches. */
static void draw_geometry(void)
{
    bool is_large = roll_percent(2);
    struct volume_geometry *geometry = &plan.geometry;

    geometry->piece = CELL << (1 + roll_below(2));
    geometry->block = geometry->piece << (is_large ? 0 : roll_below(3));
    geometry->region = geometry->block << roll_below(3);
    geometry->active_regions_max = roll_percent(70) ? 2 + roll_below(4) : 64;
    plan.size = VOLUME_SECTOR * (is_large ? 24 : 1 + roll_below(2));
    plan.size_max = plan.size + (plan_has(TROUBLE_GROWTH) ? 2 * VOLUME_SECTOR : 0);
    /* A volume may end within a region, or within a block. */
    if (!is_large && roll_percent(10)) {
        geometry->block = geometry->piece * 3;
        geometry->region = geometry->block * 2;
    }
}

static struct copy_plan draw_copy(unsigned async_percent)
{
    struct copy_plan copy = {
        .async = roll_percent(async_percent),
        .overwrite = roll_percent(20),
        .disk_delay = MILLISECONDS(1) << roll_below(7),
        .line_delay = MILLISECONDS(1) << roll_below(7),
    };

    if (roll_percent(plan_has(TROUBLE_GROWTH) ? 40 : 10))
        copy.device_size = plan.size + VOLUME_SECTOR * roll_below(3);
    copy.device_size = MIN(copy.device_size, plan.size_max);
    return copy;
}

void plan_draw(void)
{
    unsigned async_percent = 50 * roll_below(3);

    plan_plainly(roll_percent(50) ? 2 : 3 + roll_percent(30));
    for (unsigned kinds = 1 + roll_below(7); kinds > 0; kinds--)
        plan.troubles |= 1U << roll_below(TROUBLES);
    if (roll_percent(50))
        plan.troubles |= 1U << TROUBLE_POWER_CUT;
    if (roll_percent(10))
        plan.troubles = 1U << TROUBLE_FAILOVER | 1U << roll_below(TROUBLES);
    draw_geometry();
    for (unsigned i = 0; i < plan.copies; i++)
        plan.of[i] = draw_copy(async_percent);
    plan.of[0].overwrite = false;
    plan.of[0].device_size = MIN(plan.of[0].device_size, plan.size);
    plan.has_content = roll_percent(40);
    plan.min_copies = roll_percent(50) ? 1 : 2 + roll_percent(25);
    plan.window = roll_percent(50) ? AMPLE : 500 << roll_below(4);
    plan.credit = roll_percent(70) ? AMPLE : 2000 << roll_below(3);
    plan.backlog_max = roll_percent(70) ? AMPLE : 1500 << roll_below(3);
    plan.depth = 1 + roll_below(8);
    plan.flush_percent = 2 << roll_below(5);
    plan.think_time = MILLISECONDS(20) << roll_below(4);
    plan.storms = 1 + roll_below(2);
    plan.has_damage = roll_percent(25);
}

char *plan_describe(void)
{
    GString *text = g_string_new(NULL);

    g_string_printf(text, "%u bytes%s in pieces of %u, blocks of %u, regions of %u (cap %u); ",
                    (unsigned)plan.size, plan.has_content ? " with content" : "",
                    plan.geometry.piece, plan.geometry.block, plan.geometry.region,
                    plan.geometry.active_regions_max);
    g_string_append_printf(text, "min-copies %u", plan.min_copies);
    for (unsigned i = 0; i < plan.copies; i++) {
        g_string_append_printf(text, "; %c %s%s", 'A' + i, plan.of[i].async ? "async" : "sync",
                               plan.of[i].overwrite ? " overwrite" : "");
        if (plan.of[i].device_size > 0)
            g_string_append_printf(text, " device of %u", (unsigned)plan.of[i].device_size);
    }
    return g_string_free(text, false);
}
