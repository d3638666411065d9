#include "controlplane/loop/timers.h"

static struct timer *first_timer(const struct loop *loop)
{
    GSequenceIter *first = g_sequence_get_begin_iter(loop_timers(loop));

    return g_sequence_iter_is_end(first) ? NULL : g_sequence_get(first);
}

int64_t timers_next_due(const struct loop *loop)
{
    const struct timer *timer = first_timer(loop);

    return timer ? timer->due : TIMERS_NEVER;
}

bool timers_expire_next(struct loop *loop, int64_t now)
{
    struct timer *timer = first_timer(loop);

    if (!timer || timer->due > now)
        return false;
    timer_stop(timer);
    timer->expire(timer->context);
    return true;
}

void timer_init(struct timer *timer, struct loop *loop, void (*expire)(void *context),
                void *context)
{
    *timer = (struct timer){.loop = loop, .expire = expire, .context = context};
}

static int compare_timers(const void *a, const void *b, void *unused)
{
    int64_t first = ((const struct timer *)a)->due;
    int64_t second = ((const struct timer *)b)->due;

    (void)unused;
    return (first > second) - (first < second);
}

void timer_start(struct timer *timer, int64_t delay)
{
    int64_t due = loop_now() + delay;

    if (timer->place && timer->due <= due)
        return;
    timer_stop(timer);
    timer->due = due;
    timer->place = g_sequence_insert_sorted(loop_timers(timer->loop), timer, compare_timers, NULL);
}

void timer_stop(struct timer *timer)
{
    g_clear_pointer(&timer->place, g_sequence_remove);
}

int64_t back_off(int64_t *pause, int64_t shortest, int64_t longest)
{
    *pause = CLAMP(*pause * 2, shortest, longest);
    return *pause;
}
