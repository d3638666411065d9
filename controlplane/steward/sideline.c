#include "controlplane/steward/sideline.h"

void sideline_join(struct steward *steward, struct sideline *sideline)
{
    sideline->in_steward = (GList){.data = sideline};
    g_queue_push_tail_link(&steward->sidelines, &sideline->in_steward);
}

void sideline_leave(struct steward *steward, struct sideline *sideline)
{
    g_queue_unlink(&steward->sidelines, &sideline->in_steward);
}

void sidelines_wake(struct steward *steward)
{
    for (const GList *link = steward->sidelines.head; link; link = link->next) {
        const struct sideline *sideline = link->data;

        if (sideline->wake)
            timer_start(sideline->wake, 0);
    }
}

static gint compare_unaccepted(const void *data, const void *accept)
{
    const struct sideline *sideline = data;

    return !sideline->sender || g_strv_contains(accept, sideline->sender);
}

void sidelines_keep_only(struct steward *steward, GStrv accept)
{
    const GList *link;

    while ((link = g_queue_find_custom(&steward->sidelines, accept, compare_unaccepted))) {
        struct sideline *sideline = link->data;

        sideline->stop(sideline, "the store no longer accepts this site");
    }
}

void sidelines_stop(struct steward *steward, const char *reason)
{
    struct sideline *sideline;

    while ((sideline = g_queue_peek_head(&steward->sidelines)))
        sideline->stop(sideline, reason);
}
