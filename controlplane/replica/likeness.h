/* Compares what a store holds with the content, or its proof, that came in offers. On a worker. */
#pragma once

#include "controlplane/overwrite/rule.h"
#include "controlplane/steward/state.h"

struct likeness_question {
    const struct offer *offer;
    const char *key;
    struct item found;    /* by a look just now; of the offer's type and size */
    enum likeness answer; /* different if it cannot be read; unknown if it has holes */
    bool has_same_xattrs;
    int error; /* by which there is no answer yet */
};

/* Of a failed read. What the disk cannot give is replaced, but a shortage tells nothing of it. */
static inline bool likeness_must_wait(int error)
{
    return store_error_may_pass(error) && error != -EIO;
}

void likeness_answer(struct steward *steward, struct likeness_question *questions, size_t count);

/* Settles the likeness of an object without reading it, where ETags or its imprint can. */
void likeness_of_object(const struct record *held, const struct imprint *imprint,
                        struct evidence *evidence);

/* What the record of a file keeps, as its `details`, of the ETag that it was offered with; or 0. */
uint64_t likeness_mark(const struct attributes *offered);
/* Settles by that the likeness of a file which an earlier lease has brought. */
void likeness_of_file(struct evidence *evidence);
