/*
 * The multipart uploads that are Spate's own; no other is ever aborted. Each has a record, an
 * object under `.spate/partials/`, before it has a part. One that is *held* belongs to an op, which
 * alone changes it; the others are the store's partials. Any thread; calls block.
 *
 * In a cluster a record's name ends with its member's number. Another member's upload is touched
 * only once its key has passed to a later lease, or it has expired.
 */
#pragma once

#include "controlplane/store/s3/enrolment.h"

struct roster *roster_new(struct bucket *bucket);
void roster_free(struct roster *roster);

/* These give one that is held. See multipart_create() for `request`. */
int roster_begin(struct roster *roster, const struct enrolment *wanted, struct s3_request *request,
                 struct enrolment **begun);
/* NULL if there is no partial like `wanted`. Makes no request. */
struct enrolment *roster_find(struct roster *roster, const struct enrolment *wanted);

/* If the record cannot be written, a restart goes on from the one before. */
void roster_advance(struct roster *roster, struct enrolment *enrolment,
                    const struct checkpoint *reached);

/* Each ends a hold. What cannot be aborted now is left for roster_expire(). */
void roster_let_go(struct roster *roster, struct enrolment *enrolment);
void roster_abort(struct roster *roster, struct enrolment *enrolment);
void roster_completed(struct roster *roster, struct enrolment *enrolment);

void roster_supersede(struct roster *roster, const char *key, const struct edition *edition,
                      bool also_equal);
/* Aborts what any member began of a family's `keys` under leases before `since`. */
void roster_succeed(struct roster *roster, const struct key_range *keys, uint64_t family,
                    uint64_t since);
/* Learns what the bucket has. If that fails, roster_expire() tries again. */
void roster_load(struct roster *roster);
/* Aborts what is too old, or cannot be resumed. */
void roster_expire(struct roster *roster);
