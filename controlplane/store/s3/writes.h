/* What the calls that write to one bucket share. */
#pragma once

#include "controlplane/store/s3/budget.h"
#include "controlplane/store/s3/nesting.h"
#include "controlplane/store/s3/roster.h"

struct bucket_writes {
    /* Apart, so that a small put never waits for a large one. */
    struct budget_account small;
    struct budget_account large;

    struct roster *roster;
    struct nesting *nesting;
    GThreadPool *openers; /* of multipart uploads */
    GThreadPool *helpers;
};

typedef int op_step_fn(struct bucket *bucket, struct store_op *op);

/* Runs `step` side by side for the ops that have no error, and makes its result theirs. */
void writes_for_each(struct bucket *bucket, struct store_op *const *ops, size_t count,
                     op_step_fn *step);
