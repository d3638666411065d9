/* Is a bucket there, and the one that was added? These block. */
#pragma once

#include "controlplane/store/s3/bucket.h"

/* Makes an accepting store's bucket and mark if they are missing. */
char *identity_establish(struct bucket *bucket, GError **error);
/* Only whether it can be listed, or is an accepting store's that is yet to be made. */
char *identity_foresee(struct bucket *bucket, GError **error);
bool identity_verify(struct bucket *bucket, GError **error);
