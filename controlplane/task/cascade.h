/*
 * `spate wait --cascade`. Once a target has all that it is due, its master asks it, on a stream of
 * its own, to wait for its tasks in turn, and so on. Closing the stream cancels the request.
 *
 * That is one round, which has a random id. A store waits once in a round; asked again, as in a
 * ring or a diamond, it answers at once, and says whether its oplog has grown since it began. If
 * none has, every change has gone as far as it can. Otherwise there is another round. Each takes
 * every change at least one hop further, so one more round than there are stores with tasks is
 * enough, however steadily users write. Nothing grows with the length of a chain.
 */
#pragma once

#include "controlplane/steward/steward.h"

struct target;

/* These three are the control thread's. This is steward_begin_wait() for the sites beyond too. */
void cascade_begin_wait(struct steward *steward, uint64_t wait, const char *task);
/* The same, looking only in a set of `keys`. */
void cascade_begin_wait_within(struct steward *steward, uint64_t wait, const char *task,
                               const GArray *keys);
/* Takes over a PURPOSE_CASCADE stream from a sender that the store accepts. */
void cascade_admit(struct steward *steward, struct stream *stream, const char *sender);

/*
 * On the steward's thread: what a wait has last heard to lag beyond a target, as one printable
 * line, or NULL. The caller g_free()s it.
 */
char *cascade_lagging(const struct target *target);
