/*
 * The guard against mass deletes, for a source that no member sees all of. A member that has found
 * keys gone asks, in its report, how much each holder has lost. When every range is spoken for, it
 * judges the sum as a single daemon would. No such delete is sent without that verdict.
 *
 * A verdict to hold is written in the map. It then stands for all members, and for those that come
 * later, until an inquest finds that none of them has deletes left to confirm.
 */
#pragma once

#include "controlplane/cluster/leases/site_view.h"

/* One member's part in the inquests of one source. It begins as zeros. */
struct inquest {
    struct testimony testimony;
    uint64_t digest; /* of the ranges that its answer is about */
    uint64_t counting_for;
    uint64_t ticket;
    uint64_t asked_up_to; /* in its oplog */
    bool was_held;
};

/*
 * In the control thread's turn, once the portion's report has its digest. `may_answer`: the engine
 * holds what the map says, and reaches as far as any. Returns a map to propose, or NULL.
 */
struct range_map *inquest_advance(const struct site_view *view, const struct source *source,
                                  bool may_answer);
