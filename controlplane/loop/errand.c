#include "controlplane/loop/errand.h"

static void run(struct errand *errand)
{
    struct awaited_errand *call = (struct awaited_errand *)errand;

    call->function(call->context);
    sem_post(&call->done);
}

void errand_prepare(struct awaited_errand *call, void (*function)(void *context), void *context)
{
    *call = (struct awaited_errand){.errand.run = run, .function = function, .context = context};
    sem_init(&call->done, 0, 0);
}

void errand_await(struct awaited_errand *call)
{
    while (sem_wait(&call->done) != 0)
        continue;
    sem_destroy(&call->done);
}
