/* A wait is done when each store that it concerns has reported. */
#include "controlplane/engine/state.h"

struct engine_wait {
    struct engine *engine;
    uint64_t number;
    size_t outstanding;
    GString *failures;
    void (*done)(void *context, const char *failure);
    void *context;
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
    wait->done(wait->context, wait->failures->len ? wait->failures->str : NULL);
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

struct engine_wait *engine_wait(struct engine *engine, const char *task, bool cascade,
                                void (*done)(void *context, const char *failure), void *context)
{
    struct engine_wait *wait = g_new(struct engine_wait, 1);
    const char *failure = NULL;

    *wait =
        (struct engine_wait){engine, ++engine->last_number, 1, g_string_new(NULL), done, context};
    g_hash_table_insert(engine->waits, &wait->number, wait);
    for (guint i = 0; i < engine->config->stores->len; i++) {
        const struct store_config *store = engine->config->stores->pdata[i];
        const struct post *post = posts_find(engine, store);

        if (!is_source_of(engine->config, store->name, task))
            continue;
        if (post) {
            wait->outstanding++;
            post->calls->begin_wait(post->custodian, wait->number, task, cascade);
        } else {
            failure = posts_obstacle(engine, store);
            failure = failure ? failure : "a store is still closing; try again";
        }
    }
    waits_report(engine, wait->number, failure);
    return wait;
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

    g_string_free(wait->failures, true);
    g_free(wait);
}
