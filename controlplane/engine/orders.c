/* Long work that an operator has asked of one store, and the reports that come back. */
#include "controlplane/engine/state.h"

struct engine_order {
    struct engine *engine;
    uint64_t number;
    uint64_t store;
    bool begun;
    struct role_request step; /* if it is one */
    engine_report_fn *report;
    void *context;
};

static const struct post *post_of(const struct engine_order *order)
{
    return posts_find(order->engine, config_find_store(order->engine->config, order->store));
}

static void read_report(struct engine *engine, const struct letter *letter)
{
    json_auto_t *report = letter->subject;
    const struct engine_order *found = g_hash_table_lookup(engine->orders, &letter->number);

    if (!found)
        return;

    struct engine_order order = *found;

    if (json_is_true(json_object_get(report, "done")))
        g_hash_table_remove(engine->orders, &letter->number);
    order.report(order.context, report);
}

static void deliver(void *engine, uint64_t number, json_t *report)
{
    mail_send(engine, (struct letter){read_report, report, .number = number});
}

static struct engine_order *order_new(struct engine *engine, const char *store,
                                      engine_report_fn *report, void *context)
{
    const struct store_config *config = config_find(engine->config->stores, store);
    struct engine_order *order = g_new(struct engine_order, 1);

    *order = (struct engine_order){engine, ++engine->last_number, config->id, .report = report,
                                   .context = context};
    g_hash_table_insert(engine->orders, &order->number, order);
    return order;
}

struct engine_order *engine_verify(struct engine *engine, struct verify_request request,
                                   engine_report_fn *report, void *context, GError **error)
{
    const struct task_config *task = config_find(engine->config->tasks, request.task);
    const struct post *post = posts_require(engine, task->source, error);

    if (!post)
        return NULL;

    struct engine_order *order = order_new(engine, task->source, report, context);

    order->begun = true;
    request.number = order->number;
    request.deliver = deliver;
    request.context = engine;
    post->calls->begin_verify(post->custodian, &request);
    return order;
}

void engine_resume_verify(const struct engine_order *order)
{
    const struct post *post = post_of(order);

    if (post)
        post->calls->resume_verify(post->custodian, order->number);
}

/* One whose custodian is being replaced waits for the next. */
static void begin_if_possible(void *number, void *data, void *unused)
{
    struct engine_order *order = data;
    struct engine *engine = order->engine;
    const struct store_config *store = config_find_store(engine->config, order->store);
    const struct post *post = posts_find(engine, store);
    const char *failure =
        store ? posts_obstacle(engine, store) : "it was removed or reset meanwhile";

    (void)number;
    (void)unused;
    if (order->begun || (!failure && !post))
        return;
    order->begun = true;
    if (post)
        post->calls->begin_role_step(post->custodian, store, &order->step);
    else
        deliver(engine, order->number, json_pack("{sb ss}", "done", true, "failure", failure));
}

void orders_begin_waiting(struct engine *engine)
{
    g_hash_table_foreach(engine->orders, begin_if_possible, NULL);
}

struct engine_order *engine_take_role_step(struct engine *engine, const char *store,
                                           struct role_request request, engine_report_fn *report,
                                           void *context)
{
    struct engine_order *order = order_new(engine, store, report, context);

    order->step = request;
    order->step.number = order->number;
    order->step.deliver = deliver;
    order->step.context = engine;
    begin_if_possible(NULL, order, NULL);
    return order;
}

struct engine_order *engine_grow_volume(struct engine *engine, const char *store, uint64_t size,
                                        engine_report_fn *report, void *context)
{
    return engine_take_role_step(engine, store, (struct role_request){ROLE_GROW, .size = size},
                                 report, context);
}

void engine_cancel_order(struct engine_order *order)
{
    uint64_t number = order->number;
    const struct post *post = post_of(order);

    if (post)
        post->calls->cancel(post->custodian, number);
    g_hash_table_remove(order->engine->orders, &number);
}
