/* The calls that members have made to this one. Control thread only. */
#pragma once

#include "controlplane/cluster/calls/calls.h"
#include "controlplane/cluster/calls/post.h"

struct served_calls;

/* Both outlive it. */
struct served_calls *served_calls_new(const struct calls_options *options, struct calls_post *post);
void served_calls_free(struct served_calls *served);

/* Takes a letter from a caller. */
void served_calls_read(struct served_calls *served, const struct call_letter *letter);
void served_calls_set_revision(struct served_calls *served, uint64_t revision);
