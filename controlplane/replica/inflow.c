#include "controlplane/replica/inflow.h"

#include "controlplane/replica/judge.h"
#include "controlplane/replica/landing.h"
#include "controlplane/replica/slave.h"

struct inflow *inflow_new(struct steward *steward)
{
    struct inflow *inflow = g_new0(struct inflow, 1);

    inflow->steward = steward;
    inflow->workers = workers_new(steward->loop, workers_default());
    inflow->key_holders = g_hash_table_new(g_str_hash, g_str_equal);
    inflow->group_holders = g_hash_table_new(g_int64_hash, g_int64_equal);
    inflow->unjudged = g_ptr_array_new();
    inflow->staged = g_ptr_array_new();
    timer_init(&inflow->judge_timer, steward->loop, judge_waiting, inflow);
    timer_init(&inflow->landing_timer, steward->loop, landing_consider, inflow);
    return inflow;
}

void inflow_free(struct inflow *inflow)
{
    g_assert(inflow_is_idle(inflow));
    timer_stop(&inflow->landing_timer);
    timer_stop(&inflow->judge_timer);
    g_ptr_array_unref(inflow->staged);
    g_ptr_array_unref(inflow->unjudged);
    g_hash_table_unref(inflow->group_holders);
    g_hash_table_unref(inflow->key_holders);
    workers_free(inflow->workers);
    g_free(inflow);
}

bool inflow_is_idle(const struct inflow *inflow)
{
    return inflow->arrivals == 0;
}

void inflow_admit(struct inflow *inflow, struct stream *stream, const char *sender,
                  const struct greeting *greeting)
{
    unsigned workers = 0;

    slave_open(inflow, stream, sender, greeting);
    for (const GList *link = inflow->slaves.head; link; link = link->next)
        workers = MAX(workers, ((const struct slave *)link->data)->workers);
    workers_resize(inflow->workers, workers);
}

static void refuse_unless_accepted(void *data, void *accept)
{
    struct slave *slave = data;

    if (!g_strv_contains(accept, slave->sender))
        slave_close(slave, NULL);
}

/* The sender comes again, and is then told why it is refused. */
void inflow_keep_only(struct inflow *inflow, GStrv accept)
{
    g_queue_foreach(&inflow->slaves, refuse_unless_accepted, accept);
}

void inflow_close_slaves(struct inflow *inflow, const char *refusal)
{
    while (inflow->slaves.head)
        slave_close(inflow->slaves.head->data, refusal);
    landing_consider(inflow);
}

static void pass_on_check(void *slave, void *unused)
{
    (void)unused;
    slave_store_checked(slave);
}

void inflow_store_checked(struct inflow *inflow)
{
    g_queue_foreach(&inflow->slaves, pass_on_check, NULL);
}

void inflow_report(struct inflow *inflow)
{
    for (GList *link = inflow->slaves.head; link; link = link->next)
        slave_report(link->data, 0);
}
