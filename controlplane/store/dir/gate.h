/* What the stores that have one replica open in this process share. Any thread. */
#pragma once

#include <glib.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>

struct gate {
    /* Shared by each commit from its start to its end. Whoever waits to have it alone goes first.
     */
    pthread_rwlock_t landing;
    GMutex appending; /* while it is held, no log has half a record at its end */
    _Atomic uint64_t appends;
    _Atomic uint64_t logs_begun;
    _Atomic uint64_t cuts; /* of the last log, after which other memos take the same places */
    _Atomic uint64_t commits;
    atomic_uint restores; /* under way: nothing expires */
};

struct gate *gate_attach(const char *identity);
void gate_detach(struct gate *gate);
