/*
 * Compares a task's source with each of its targets: the stores themselves, not their catalogs.
 * These calls are the control thread's.
 *
 * What is learnt comes in batches, each a JSON object. All text is printable.
 *
 *   "findings"  [{"target", "key", "kind", "detail"}], where kind is one of
 *                 missing, different, extra   what is wrong; for `different`, detail says how
 *                 error                       could not be read; detail says where and why
 *                 pending                     it is changing, or its change is on its way
 *                 repaired                    was missing or different, and is equal now
 *                 moved                       an extra that was moved aside
 *               and detail is text or null.
 *   "files"     [{"target", "key", "size", "sha256", "state"}], only with `report`: every key of
 *               the source, once for each target. sha256 is the source's, in hex as sha256sum
 *               prints it, and null for all but a file that was read. state is "equal" or a kind.
 *   "targets"   [{"target", "keys", "bytes", "missing", "different", "extra", "error", "pending",
 *                 "repaired", "moved", "failure"}]: the counts so far. failure is null, or why this
 *               target could not be verified to the end.
 *   "done"      true in the last batch, which also has
 *   "equal"     true if nothing failed and nothing is missing, different, extra, pending or in
 *               error; and
 *   "failure"   null, or why it all was refused or cut short. If that is because this member
 *               does not hold all of the request's `keys` any more, it also has
 *   "keys_lost" true.
 */
#pragma once

#include "controlplane/steward/steward.h"

enum {
    /* Of a cluster's verify, at once. A target admits as many from one site or several. */
    VERIFY_PARTS_MAX = 64
};

struct verify_request {
    uint64_t number; /* the caller's name for it; never used again */
    const char *task;
    bool repair;
    bool extras; /* only with `repair` */
    bool force;  /* the same, and only for a volume */
    bool report;
    /* In a cluster, the set of keys to verify; else NULL. Needed only during verify_begin(). */
    const GArray *keys;

    /* On the steward's thread, perhaps before verify_begin() returns. Takes over `batch`. */
    void (*deliver)(void *context, uint64_t number, json_t *batch);
    void *context;
};

/* `steward` is the task's source. A last batch always comes, even if the steward is stopped. */
void verify_begin(struct steward *steward, const struct verify_request *request);

/*
 * After each batch, none but the last comes until this is called, and the work soon waits too.
 * This call and the next do nothing to a verify that has ended.
 */
void verify_resume(struct steward *steward, uint64_t number);

/* Once it returns, nothing more is delivered. */
void verify_cancel(struct steward *steward, uint64_t number);

/* Takes over a stream from a sender that the store accepts. `is_part`: PURPOSE_VERIFY_RANGES. */
void verify_admit(struct steward *steward, struct stream *stream, const char *sender, bool is_part);
