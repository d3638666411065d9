/* The first look at everything: the source's keys, and the pages that targets list. */
#pragma once

#include "controlplane/task/filter.h"
#include "controlplane/verify/audit.h"

/* Takes up as many of the source's keys as there is room for. `filter` is the task's. */
void sweep_source(struct audit *audit, const struct filter *filter);
/* Takes up as many of a live party's pages as there is room for. */
void sweep_pages(struct party *party);
