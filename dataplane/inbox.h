/* Commands for a core, from any thread, and the doorbell that wakes it. */
#pragma once

#include <stdbool.h>

/* The first member of whatever it is about. It may be posted again as soon as `run` has begun. */
struct command {
    void (*run)(struct command *command);
    struct command *next;
};

enum inbox_sleep {
    INBOX_AWAKE,
    INBOX_NAPPING, /* about to wake by itself, so only what is urgent rings */
    INBOX_ASLEEP,
};

struct inbox;

/* NULL, with errno set, if there is no file descriptor to be had. */
struct inbox *inbox_new(void);
/* It must be empty. Takes NULL. */
void inbox_free(struct inbox *inbox);

/* Any thread, the core included. Never waits for the core. Commands run in the order of posting. */
void inbox_post(struct inbox *inbox, struct command *command);

/* Any thread, after posting. Makes a system call only if the core must be woken. */
void inbox_ring(struct inbox *inbox, bool urgent);

/* The rest is for the core. These run a batch of commands, and all of them. */
void inbox_run(struct inbox *inbox);
void inbox_drain(struct inbox *inbox);
bool inbox_is_empty(const struct inbox *inbox);

/* False if there is a command; else sleep until inbox_doorbell() is readable. Then inbox_woke(). */
bool inbox_may_sleep(struct inbox *inbox, enum inbox_sleep depth);
int inbox_doorbell(const struct inbox *inbox);
void inbox_woke(struct inbox *inbox, bool doorbell_readable);
