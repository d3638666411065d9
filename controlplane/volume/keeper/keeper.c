/* A keeper's life and turns. */
#include "controlplane/volume/keeper/keeper.h"

#include "controlplane/config/entry.h"
#include "controlplane/volume/keeper/copy.h"
#include "controlplane/volume/keeper/line.h"
#include "controlplane/volume/keeper/targets.h"
#include "controlplane/volume/nbd/server.h"

void keeper_advance_chores(struct keeper *keeper)
{
    GList *next;

    for (GList *link = keeper->chores.head; link; link = next) {
        struct chore *chore = link->data;

        next = link->next;
        if (chore->advance(keeper, chore)) {
            g_queue_delete_link(&keeper->chores, link);
            chore->free(chore);
        }
    }
}

static void publish_settling(struct keeper *keeper)
{
    struct keeper_answers *answers = &keeper->answers;

    if (answers->settled_configuration == keeper->configuration || copy_is_settling(keeper))
        return;
    g_mutex_lock(&answers->lock);
    answers->settled_configuration = keeper->configuration;
    g_cond_signal(&answers->changed);
    g_mutex_unlock(&answers->lock);
}

static void export_freed(void *context)
{
    struct keeper *keeper = context;

    keeper->export = NULL;
    ring_stop(keeper->ring);
}

void keeper_review(struct keeper *keeper)
{
    copy_advance(keeper);
    volume_targets_advance(keeper);
    keeper_advance_chores(keeper);
    publish_settling(keeper);
    if (keeper->stop_reason && keeper->phase == PHASE_CLOSED && !keeper->is_leaving) {
        keeper->is_leaving = true;
        nbd_export_free(keeper->export, export_freed, keeper);
    }
}

static void run_review(struct errand *errand)
{
    struct keeper *keeper = CONTAINER_OF(errand, struct keeper, review);

    keeper->is_review_posted = false;
    keeper_review(keeper);
}

void keeper_wake(struct keeper *keeper)
{
    if (keeper->is_review_posted)
        return;
    keeper->is_review_posted = true;
    ring_post(keeper->ring, &keeper->review);
}

static void tick(void *context)
{
    struct keeper *keeper = context;

    if (keeper->mirror)
        mirror_tick(keeper->mirror, loop_now());
    /* Not before it has learnt its tasks, or writes would be answered with too few copies. */
    if (keeper->configuration > 0)
        keeper_review(keeper);
}

static void end_turn(void *context)
{
    struct keeper *keeper = context;

    keeper_advance_chores(keeper);
    if (keeper->mirror)
        mirror_end_turn(keeper->mirror);
    if (keeper->export)
        nbd_export_end_turn(keeper->export);
    lines_end_turn(keeper);
}

static void stopped(void *context)
{
    struct keeper *keeper = context;

    keeper->host.stopped(keeper->host.context, keeper);
}

static void make_export(void *context)
{
    struct keeper *keeper = context;
    const struct nbd_volume volume = {
        .name = keeper->name,
        .ring = keeper->ring,
        .pool = dataplane_send_pool(keeper->host.dataplane),
        .memory = keeper->host.memory / 2,
        .submit = copy_submit,
        .context = keeper,
    };

    keeper->export = nbd_export_new(keeper->host.nbd, &volume);
}

void keeper_set_memory(struct keeper *keeper, size_t memory)
{
    keeper->host.memory = memory;
    if (keeper->export)
        nbd_export_set_memory(keeper->export, memory / 2);
    if (keeper->mirror)
        mirror_set_backlog_max(keeper->mirror, memory / 2);
}

void keeper_free(void *self)
{
    struct keeper *keeper = self;

    g_clear_pointer(&keeper->ring, ring_free);
    g_cond_clear(&keeper->answers.changed);
    g_mutex_clear(&keeper->answers.lock);
    json_decref(keeper->answers.targets_by_task);
    json_decref(keeper->answers.store);
    g_ptr_array_unref(keeper->targets);
    g_ptr_array_unref(keeper->unserved);
    store_entries.free(keeper->store);
    g_free(keeper->told);
    g_free(keeper->trouble);
    g_free(keeper->failure);
    g_free(keeper->stop_reason);
    g_free(keeper->name);
    g_free(keeper);
}

struct keeper *keeper_start(const struct keeper_host *host, const struct store_config *store,
                            GError **error)
{
    struct keeper *keeper = g_new0(struct keeper, 1);

    keeper->host = *host;
    keeper->name = g_strdup(store->name);
    keeper->store = entry_copy(&store_entries, store);
    keeper->unserved = g_ptr_array_new();
    keeper->targets = g_ptr_array_new_with_free_func(volume_target_free);
    keeper->started_at = loop_now();
    keeper->review.run = run_review;
    g_mutex_init(&keeper->answers.lock);
    g_cond_init(&keeper->answers.changed);
    keeper->ring =
        ring_start((struct ring_hooks){end_turn, tick, MIRROR_TICK_US, stopped, keeper}, error);
    if (!keeper->ring) {
        keeper_free(keeper);
        return NULL;
    }
    ring_call(keeper->ring, make_export, keeper);
    return keeper;
}
