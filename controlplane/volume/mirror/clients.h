/* A primary's requests: it numbers the writes, and answers each when enough copies have it. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

struct mirror;

struct clients {
    GQueue submitted; /* of struct volume_request, like the next two */
    GQueue waiting;   /* writes that have no number yet */
    GQueue writes;    /* numbered from `answered` + 1 on */
    GQueue flushes;
    GQueue reads;
    uint64_t answered;
    uint64_t flushed; /* the last write that an answered flush covers */
    uint64_t flushed_run;
    uint64_t flush_wanted;
    uint64_t holders_change; /* nothing is answered before this change of state is stored */
    unsigned min_copies;
};

void clients_take(struct mirror *mirror);
void clients_answer(struct mirror *mirror);
bool clients_are_answered(const struct mirror *mirror);
bool clients_lack_copies(const struct mirror *mirror);
/* When no more will be answered: the state forgets flushes that it stored ahead of an answer. */
void clients_count_flushes_exactly(struct mirror *mirror);
void clients_destroy(struct clients *clients);
