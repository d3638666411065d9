/* A keeper's part in `promote`, `demote` and `store set --size`. */
#include "controlplane/volume/keeper/chores.h"

#include "controlplane/steward/fields.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/status.h"

/* Counted, since the mirror's order cannot be taken back and may outlast the chore. */
struct volume_role_step {
    struct chore chore;
    struct keeper *keeper;
    struct role_request request;
    bool is_ordered;
    bool is_answered;
    char *failure;
};

static void clear_step(void *data)
{
    g_free(((struct volume_role_step *)data)->failure);
}

static void release(struct chore *chore)
{
    g_rc_box_release_full(CONTAINER_OF(chore, struct volume_role_step, chore), clear_step);
}

static bool report(const struct volume_role_step *step, const char *failure)
{
    json_t *report = json_pack("{sb so}", "done", true, "volume", volume_describe(step->keeper));

    field_text(report, "failure", failure);
    step->request.deliver(step->request.context, step->request.number, report);
    return true;
}

static void answered(void *context, const char *failure)
{
    struct volume_role_step *step = context;

    step->is_answered = true;
    step->keeper->is_changing_role &= !failure;
    step->failure = g_strdup(failure);
    keeper_wake(step->keeper);
    release(&step->chore);
}

static bool keeps_configured_role(const struct volume_role_step *step)
{
    return step->request.step == (config_is_replica(step->keeper->store) ? ROLE_PREPARE_DEMOTION
                                                                         : ROLE_PREPARE_PROMOTION);
}

/* The configuration alone cannot tell, since a command may have been cut short. */
static const char *why_needless(const struct volume_role_step *step)
{
    if (!keeps_configured_role(step) || step->request.discarding || copy_trouble(step->keeper))
        return NULL;
    return config_is_replica(step->keeper->store) ? "it is a replica already"
                                                  : "it is the primary already";
}

static void give_order(struct volume_role_step *step)
{
    struct mirror *mirror = step->keeper->mirror;

    step->is_ordered = true;
    step->keeper->is_changing_role = step->request.step != ROLE_GROW;
    if (step->request.step == ROLE_PREPARE_PROMOTION)
        mirror_promote(mirror, step->request.force, answered, g_rc_box_acquire(step));
    else if (step->request.step == ROLE_GROW)
        mirror_grow(mirror, step->request.size, answered, g_rc_box_acquire(step));
    else
        mirror_demote(mirror, step->request.discarding, answered, g_rc_box_acquire(step));
}

static bool advance_change(struct keeper *keeper, struct chore *chore)
{
    struct volume_role_step *step = CONTAINER_OF(chore, struct volume_role_step, chore);

    if (step->is_answered) {
        /* So that the next client is told the new size. */
        copy_advance(keeper);
        /* No change of the configuration will start it anew. */
        if (!step->failure && keeps_configured_role(step))
            copy_reopen(keeper);
        return report(step, step->failure);
    }
    if (keeper->stop_reason)
        return report(step, keeper->stop_reason);
    if (step->is_ordered)
        return false;
    if (keeper->phase != PHASE_OPEN)
        return keeper->phase == PHASE_CLOSED && keeper->failure && report(step, keeper->failure);
    if (why_needless(step))
        return report(step, why_needless(step));
    give_order(step);
    return false;
}

static bool advance_check(struct keeper *keeper, struct chore *chore)
{
    const struct volume_role_step *step = CONTAINER_OF(chore, struct volume_role_step, chore);

    if (keeper->stop_reason)
        return report(step, keeper->stop_reason);
    return !copy_is_settling(keeper) && report(step, copy_trouble(keeper));
}

struct chore *volume_role_step_new(struct keeper *keeper, const struct role_request *request)
{
    struct volume_role_step *step = g_rc_box_new0(struct volume_role_step);

    step->chore = (struct chore){request->number,
                                 request->step == ROLE_CHECK ? advance_check : advance_change,
                                 .free = release};
    step->keeper = keeper;
    step->request = *request;
    return &step->chore;
}
