/* Work that one thread leaves in another's mailbox. */
#pragma once

#include <semaphore.h>

struct errand {
    void (*run)(struct errand *errand);
    struct errand *next;
};

/* An errand that its sender waits for: prepare it, post `errand`, and await it. */
struct awaited_errand {
    struct errand errand;
    void (*function)(void *context);
    void *context;
    sem_t done;
};

void errand_prepare(struct awaited_errand *call, void (*function)(void *context), void *context);
void errand_await(struct awaited_errand *call);
