/* A wait is done when each store that it concerns has reported. */
#include "controlplane/engine/state.h"
#include "controlplane/engine_ranges.h"

#include "controlplane/steward/range_calls.h"

struct engine_wait {
    struct engine *engine;
    uint64_t number;
    size_t outstanding;
    GString *failures;
    void (*done)(void *context, const char *failure);
    void *context;

    /* Of a wait within some keys, in place of `done`: */
    void (*vouch)(void *context, const char *failure, const GArray *covered);
    GArray *covered;
    GArray *stores; /* the ids of the sources that it concerns */
};

static void read_wait_ended(struct engine *engine, const struct letter *letter)
{
    struct engine_wait *wait = g_hash_table_lookup(engine->waits, &letter->number);

    if (!wait)
        return;
    if (letter->text)
        g_string_append_printf(wait->failures, "%s%s", wait->failures->len ? "; " : "",
                               letter->text);
    if (--wait->outstanding > 0)
        return;

    const char *failure = wait->failures->len ? wait->failures->str : NULL;

    if (wait->vouch)
        wait->vouch(wait->context, failure, wait->covered);
    else
        wait->done(wait->context, failure);
    g_hash_table_remove(engine->waits, &letter->number);
}

void waits_report(void *context, uint64_t wait, const char *failure)
{
    mail_send(context, (struct letter){read_wait_ended, .number = wait, .text = g_strdup(failure)});
}

static bool is_source_of(const struct config *config, const char *store, const char *task_or_null)
{
    for (guint i = 0; i < config->tasks->len; i++) {
        const struct task_config *task = config->tasks->pdata[i];

        if (strcmp(task->source, store) == 0 &&
            (!task_or_null || strcmp(task->name, task_or_null) == 0))
            return true;
    }
    return false;
}

static struct engine_wait *wait_new(struct engine *engine, const char *task, void *context)
{
    struct engine_wait *wait = g_new(struct engine_wait, 1);

    *wait = (struct engine_wait){engine,
                                 ++engine->last_number,
                                 1,
                                 g_string_new(NULL),
                                 .context = context,
                                 .stores = g_array_new(false, false, sizeof(uint64_t))};
    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];

        if (is_source_of(engine->config, store->name, task))
            g_array_append_val(wait->stores, store->id);
    }
    g_hash_table_insert(engine->waits, &wait->number, wait);
    return wait;
}

static struct engine_wait *begin(struct engine_wait *wait, const char *task, bool cascade)
{
    struct engine *engine = wait->engine;
    const char *failure = NULL;

    for (guint i = 0; i < wait->stores->len; i++) {
        const struct store_config *store =
            config_find_store(engine->config, g_array_index(wait->stores, uint64_t, i));
        const struct post *post = posts_find(engine, store);

        if (!post) {
            failure = posts_obstacle(engine, store);
            failure = failure ? failure : "a store is still closing; try again";
            continue;
        }
        wait->outstanding++;
        if (wait->covered && post->calls == &steward_calls)
            steward_begin_wait_within(post->custodian, wait->number, task, cascade, wait->covered);
        else
            post->calls->begin_wait(post->custodian, wait->number, task, cascade);
    }
    waits_report(engine, wait->number, failure);
    return wait;
}

struct engine_wait *engine_wait(struct engine *engine, const char *task, bool cascade,
                                void (*done)(void *context, const char *failure), void *context)
{
    struct engine_wait *wait = wait_new(engine, task, context);

    wait->done = done;
    return begin(wait, task, cascade);
}

struct engine_wait *
engine_wait_within(struct engine *engine, const char *task, bool cascade, const GArray *keys,
                   void (*done)(void *context, const char *failure, const GArray *covered),
                   void *context)
{
    struct engine_wait *wait = wait_new(engine, task, context);

    wait->vouch = done;
    wait->covered = key_ranges_copy(keys);
    for (guint i = 0; i < wait->stores->len; i++) {
        g_autoptr(GArray) held = engine_held_keys(engine, g_array_index(wait->stores, uint64_t, i));
        g_autoptr(GArray) before = wait->covered;

        wait->covered = key_ranges_common(before, held);
    }
    /* A member that holds none of them need not even reach the targets. */
    if (wait->covered->len == 0)
        g_array_set_size(wait->stores, 0);
    return begin(wait, task, cascade);
}

void waits_lose_keys(struct engine *engine, uint64_t store, const struct key_range *keys)
{
    g_autoptr(GList) waits = g_hash_table_get_values(engine->waits);

    for (const GList *link = waits; link; link = link->next) {
        struct engine_wait *wait = link->data;

        for (guint i = 0; wait->covered && i < wait->stores->len; i++) {
            if (g_array_index(wait->stores, uint64_t, i) == store)
                key_ranges_remove(wait->covered, keys);
        }
    }
}

void engine_cancel_wait(struct engine_wait *wait)
{
    struct engine *engine = wait->engine;
    uint64_t number = wait->number;

    g_hash_table_remove(engine->waits, &number);
    for (guint i = 0; i < engine->posts->len; i++) {
        const struct post *post = engine->posts->pdata[i];

        if (!post->stopping)
            post->calls->cancel(post->custodian, number);
    }
}

void waits_free_one(void *data)
{
    struct engine_wait *wait = data;

    g_clear_pointer(&wait->covered, g_array_unref);
    g_array_unref(wait->stores);
    g_string_free(wait->failures, true);
    g_free(wait);
}
