/*
 * `promote` and `demote`. Control thread only.
 *
 * One write of the configuration is the switch. Before it nothing has changed, and a client that
 * goes away cancels the command. With --discard that write also marks the store as `discarding`,
 * which holds its tasks; the rest then goes on by itself, across restarts, until the mark is gone.
 *
 * A volume's copy stores its new role before the switch, and is idle until the configuration
 * agrees. So the command goes on without its client, and after a crash the same command finishes
 * it.
 */
#pragma once

#include "controlplane/api/request.h"

struct roles;
struct settings;
struct engine;

/* Takes up what an earlier run left unfinished. */
struct roles *roles_new(struct event_base *base, struct settings *settings, struct engine *engine);
/* Comes after rpc_close(), and before the settings and the engine go. */
void roles_free(struct roles *roles);

void handle_promote(const struct request *request);
void handle_demote(const struct request *request);
