/* `spate verify`: compares all of a task's targets at once, and tells of it in batches. */
#include "controlplane/volume/keeper/chores.h"

#include "controlplane/steward/fields.h"
#include "controlplane/volume/keeper/comparison.h"

#define TELLING_PAUSE MILLISECONDS(200)

enum {
    BATCH_ROWS = 1024 /* of each target */
};

struct volume_verify {
    struct chore chore;
    struct verify_request request;
    GPtrArray *comparisons;
    bool awaits_resume;
    int64_t told_at;
};

static struct volume_verify *verify_of(struct chore *chore)
{
    return CONTAINER_OF(chore, struct volume_verify, chore);
}

static void tell(struct volume_verify *verify, bool done, const char *failure)
{
    json_t *batch = json_pack("{s[] s[] s[] sb}", "findings", "files", "targets", "done", done);
    bool equal = !failure;

    for (guint i = 0; i < verify->comparisons->len; i++) {
        comparison_tell(verify->comparisons->pdata[i], batch, BATCH_ROWS, verify->request.report);
        equal &= comparison_is_equal(verify->comparisons->pdata[i]);
    }
    if (done) {
        json_object_set_new(batch, "equal", json_boolean(equal));
        field_text(batch, "failure", failure);
    }
    verify->awaits_resume = true;
    verify->told_at = loop_now();
    verify->request.deliver(verify->request.context, verify->request.number, batch);
}

static const char *refusal_of(const struct keeper *keeper, const struct volume_verify *verify)
{
    if (verify->request.extras)
        return "a volume has no extras; leave out --extras";
    return keeper->stop_reason;
}

static bool advance(struct keeper *keeper, struct chore *chore)
{
    struct volume_verify *verify = verify_of(chore);
    const char *refusal = refusal_of(keeper, verify);
    bool is_over = true;
    bool overflows = false;

    for (guint i = 0; !refusal && i < verify->comparisons->len; i++) {
        is_over &= comparison_advance(verify->comparisons->pdata[i]);
        overflows |= comparison_untold(verify->comparisons->pdata[i]) > BATCH_ROWS;
    }
    if (is_over && !overflows) {
        tell(verify, true, refusal);
        return true;
    }
    if (!verify->awaits_resume && (overflows || loop_now() - verify->told_at >= TELLING_PAUSE))
        tell(verify, false, NULL);
    return false;
}

static void resume(struct chore *chore)
{
    verify_of(chore)->awaits_resume = false;
}

static void free_verify(struct chore *chore)
{
    g_ptr_array_unref(verify_of(chore)->comparisons);
    g_free(verify_of(chore));
}

static enum mirror_repair repair_of(const struct verify_request *request)
{
    if (!request->repair)
        return REPAIR_NOTHING;
    return request->force ? REPAIR_FORCED : REPAIR_PROVEN;
}

struct chore *volume_verify_new(struct keeper *keeper, const struct verify_request *request)
{
    struct volume_verify *verify = g_new(struct volume_verify, 1);

    *verify = (struct volume_verify){
        .chore = {request->number, advance, resume, free_verify},
        .request = *request,
        .comparisons = g_ptr_array_new_with_free_func(comparison_free),
        .told_at = loop_now(),
    };
    verify->request.task = NULL;
    for (guint i = 0; i < keeper->targets->len; i++) {
        struct volume_target *target = keeper->targets->pdata[i];

        if (strcmp(target->task, request->task) == 0)
            g_ptr_array_add(verify->comparisons, comparison_new(target, repair_of(request)));
    }
    return &verify->chore;
}
