/* A multipart upload of Spate's own, and the record of it that is kept in the bucket. Pure. */
#pragma once

#include "controlplane/store/s3/multipart.h"

struct enrolment {
    struct multipart upload;
    struct edition edition;
    struct checkpoint reached; /* the end of a part; 0 if it cannot be resumed */
    char *record;              /* its key */
    int64_t used;              /* seconds since 1970 */
    bool is_sparse;
    bool is_held;
};

void enrolment_free(struct enrolment *enrolment);

GBytes *enrolment_encode(const struct enrolment *enrolment);
/* NULL if it is damaged, or of another format. Leaves `record` NULL. */
struct enrolment *enrolment_decode(struct bytes encoded);
