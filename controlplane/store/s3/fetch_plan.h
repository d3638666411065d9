/* Which fetches a download needs. These add them to `unsent`, and are called under the lock. */
#pragma once

#include "controlplane/store/s3/fetch.h"

/* How far ahead of its callers a bucket is read. */
uint64_t lead_bytes(const struct downloads *all);

/* For the slots that are claimed, and the lead. Wakes the fetches that callers wait for. */
void plan_fetches(struct download *download, GQueue *unsent);
/* For about `bytes` beyond the slots that are claimed, as far as the budget allows. */
void plan_ahead(struct download *download, uint64_t bytes, GQueue *unsent);
