/* Streams from this site to itself. Messages change hands without a packet or a copy. */
#pragma once

#include "dataplane/core.h"

void same_site_open(struct core *core, struct stream *stream, const struct stream_opening *opening);

/* Takes back the credit of streams that are at rest. */
void same_site_tidy(struct core *core);

void same_site_lose_all(struct core *core, const char *reason);

/* Goes on with what limits held back, and sets the core's `same_site_deadline` anew. */
void same_site_resume(struct core *core);

/* What keeps the stream from sending faster at this instant. */
enum hindrance same_site_hindrance(const struct stream *stream);
