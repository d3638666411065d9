/* The receiving end of one master's stream. On the steward's thread. */
#pragma once

#include "controlplane/catalog/progress.h"
#include "controlplane/replica/inflow.h"
#include "controlplane/replica/mend.h"
#include "controlplane/steward/exchange.h"

/* Counted: by being open, by each arrival, and by each job that holds one of its chunks. */
struct slave {
    struct inflow *inflow;
    struct dock *dock;
    unsigned references;
    struct exchange exchange;
    char *sender;
    uint64_t route;
    unsigned workers;
    bool deletes;
    bool is_flat; /* the master's store */
    struct positions positions;

    bool welcomed;
    uint64_t check_ticket; /* the check that the welcome, or `confirmation`, waits for; or 0 */
    uint64_t confirmation;
    struct asking asking;
    struct inventory *inventory; /* or NULL */

    GHashTable *arrivals; /* by number */
    size_t weight;

    /* Of deltas: who waits for a turn, and how many turns are under way. */
    GQueue signers;
    GQueue remakers;
    unsigned signers_out;
    unsigned batches;
};

void slave_open(struct inflow *inflow, struct stream *stream, const char *sender,
                const struct greeting *greeting);
/* See exchange_close() for `refusal`. */
void slave_close(struct slave *slave, const char *refusal);

/* Of those arrivals that are still there. By number, since ending one can end others. */
void slave_withdraw(struct slave *slave, const GArray *numbers);

struct slave *slave_ref(struct slave *slave);
void slave_unref(struct slave *slave);

/* Welcomes its master, confirms or refuses, if what that waited for has happened. */
void slave_answer_if_ready(struct slave *slave);
void slave_report(struct slave *slave, uint64_t confirmation);
