/* Lines between sites, with the contract of dataplane/stream.h: delay, room, credit and loss. */
#pragma once

#include "tests/sim/volume/site.h"

/* Returns the message to deliver in its place, which may be itself. */
typedef struct chunk *tamper_fn(const struct site *receiver, struct chunk *message);

void lines_begin(void);
void lines_end(void);
/* Fills in the calls on lines. */
void lines_serve(struct mirror_host *host);

struct line *line_open(struct site *from, struct site *to);
/* The site is down. The other ends find that out in their own time. */
void lines_forget(struct site *site);
/* Each end finds out in its own time. */
void lines_break(const struct site *site);
/* Between the sites in a set, a bit for each, and the others. 0 heals it. */
void lines_partition(unsigned side);
void lines_tamper(tamper_fn *tamper);

/* The sites that have a line to this one, or had one since it started. */
unsigned lines_callers(const struct site *site);
/* Whether any message is under way, or its credit still held. */
bool lines_are_busy(void);
