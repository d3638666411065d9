#include "controlplane/steward/range_calls.h"

#include "controlplane/steward/census.h"
#include "controlplane/steward/forgetting.h"
#include "controlplane/steward/holding.h"
#include "controlplane/steward/losses.h"
#include "controlplane/task/barrier.h"
#include "controlplane/task/cascade.h"
#include "controlplane/task/target.h"

/* The arguments of a call from the control thread, which waits for it. */
struct request {
    struct steward *steward;
    const struct lease *lease;
    const struct key_range *ranges;
    const GArray *keys;
    const char *text;
    uint64_t number;
    bool gently;
    void (*done)(void *context);
    void *context;
    struct range_load *loads;
    enum range_measure measure;
    double share;
    char **bound;
    unsigned *reach;
    struct deletes_review *review;
    bool are_held;
};

static void call(void (*function)(void *context), struct request request)
{
    loop_call(request.steward->loop, function, &request);
}

static void take(void *context)
{
    const struct request *request = context;

    holding_take(request->steward->holding, request->lease);
}

void steward_take_range(struct steward *steward, const struct lease *lease)
{
    call(take, (struct request){steward, .lease = lease});
}

static void give_up(void *context)
{
    const struct request *request = context;

    holding_give_up(request->steward->holding, request->ranges, request->gently, request->done,
                    request->context);
}

void steward_give_up_range(struct steward *steward, const struct key_range *keys, bool gently,
                           void (*done)(void *context), void *context)
{
    call(give_up, (struct request){steward, .ranges = keys, .gently = gently, .done = done,
                                   .context = context});
}

static void suspend(void *context)
{
    const struct request *request = context;

    holding_suspend(request->steward->holding, request->text);
}

void steward_suspend(struct steward *steward, const char *reason)
{
    call(suspend, (struct request){steward, .text = reason});
}

static void weigh(void *context)
{
    const struct request *request = context;

    for (size_t i = 0; i < request->number; i++)
        request->loads[i] = census_weigh(request->steward->census, &request->ranges[i]);
}

void steward_weigh_ranges(struct steward *steward, const struct key_range *ranges, size_t count,
                          struct range_load *loads)
{
    call(weigh, (struct request){steward, .ranges = ranges, .number = count, .loads = loads});
}

static void count_reach(void *context)
{
    const struct request *request = context;

    if (request->steward->health.state != STORE_READY)
        return;

    const GPtrArray *targets = request->steward->outflow->targets;

    *request->reach = 1;
    for (guint i = 0; i < targets->len; i++)
        *request->reach += target_is_open(targets->pdata[i]);
}

unsigned steward_count_reach(struct steward *steward)
{
    unsigned reach = 0;

    call(count_reach, (struct request){steward, .reach = &reach});
    return reach;
}

static void find_split(void *context)
{
    const struct request *request = context;

    *request->bound = census_find_split(request->steward->census, request->ranges, request->measure,
                                        request->share);
}

char *steward_find_split(struct steward *steward, const struct key_range *keys,
                         enum range_measure measure, double share)
{
    char *bound;

    call(find_split, (struct request){steward, .ranges = keys, .measure = measure, .share = share,
                                      .bound = &bound});
    return bound;
}

static void review_deletes(void *context)
{
    const struct request *request = context;

    *request->review = losses_review(request->steward->losses, request->number);
}

struct deletes_review steward_review_deletes(struct steward *steward, uint64_t ticket)
{
    struct deletes_review review;

    call(review_deletes, (struct request){steward, .number = ticket, .review = &review});
    return review;
}

static void judge_deletes(void *context)
{
    const struct request *request = context;

    losses_judge(request->steward->losses, request->number, request->are_held);
}

void steward_judge_deletes(struct steward *steward, uint64_t up_to, bool are_held)
{
    call(judge_deletes, (struct request){steward, .number = up_to, .are_held = are_held});
}

static void begin_wait(void *context)
{
    const struct request *request = context;

    barrier_begin(request->steward->outflow, request->number, request->text, request->keys);
}

void steward_begin_wait_within(struct steward *steward, uint64_t wait, const char *task,
                               bool cascade, const GArray *keys)
{
    if (cascade)
        cascade_begin_wait_within(steward, wait, task, keys);
    else
        call(begin_wait, (struct request){steward, .keys = keys, .text = task, .number = wait});
}

static void forget_landed(void *context)
{
    const struct request *request = context;

    forgetting_start(request->steward, request->keys, request->number, NULL, NULL);
}

void steward_forget_landed(struct steward *steward, uint64_t family, const GArray *keys)
{
    call(forget_landed, (struct request){steward, .keys = keys, .number = family});
}
