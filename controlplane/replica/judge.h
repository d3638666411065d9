/* Takes arrivals through the overwrite rule, asking the master what the rule needs to know. */
#pragma once

#include "controlplane/replica/arrival.h"

/* Puts an admitted arrival in line. */
void judge_soon(struct arrival *arrival);
/* Judges all that are in line. */
void judge_waiting(void *dock);
/* The same, where some have their content in `chunk`, which is consumed afterwards. */
void judge_with_content(struct slave *slave, struct chunk *chunk);

/* The master's answers. They return false if nothing was asked. */
bool judge_learn_lineage(struct arrival *arrival, const struct lineage *lineage);
bool judge_learn_digest(struct arrival *arrival, const struct digest *digest);
