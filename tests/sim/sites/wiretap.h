/* Reads what passes between sites and what they log, for the tallies and the trace. */
#pragma once

#include "tests/sim/sites/site.h"

/* What is remembered of one stream. */
struct tap *wiretap_new(enum stream_priority priority);
void wiretap_message(struct tap *tap, int from, int to, const struct chunk *chunk);

/* Traces the oplog from `number` on. */
void wiretap_oplog(const struct site *site, struct catalog *catalog, uint64_t number);

/* Such as "12.345678@3f2a": the stamp, and some of the origin. Valid for the next few calls. */
const char *version_text(const struct version *version);
const char *type_text(enum item_type type);
