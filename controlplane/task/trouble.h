/* What holds a target back: its parked keys, and what the scan could not look at. */
#pragma once

#include "controlplane/task/target.h"

uint64_t trouble_count(const struct target *target);
/* Of those, the deletes that wait for the operator. In a cluster others wait to be counted. */
uint64_t trouble_count_held(const struct target *target);

/* Visits the first `most`. */
void trouble_visit(const struct target *target, size_t most,
                   void (*visit)(void *context, const struct key_set_member *member),
                   void *context);

/* One printable line that names the first few. The caller g_free()s it. */
char *trouble_describe(const struct target *target);
/* How that line starts. The caller g_free()s it. */
char *trouble_heading(uint64_t count);
