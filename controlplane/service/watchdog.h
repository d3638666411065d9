/*
 * Feeds systemd's watchdog while the control thread and every poll-mode core take turns. It does so
 * too while a thread waits for a disk: the others may be waiting for that one, and a process that
 * is killed then cannot end, nor its successor start, before the disk answers.
 */
#pragma once

#include "dataplane/dataplane.h"

#include <event2/event.h>

struct watchdog;

/* Control thread. NULL if the environment asks for none. */
struct watchdog *watchdog_start(struct event_base *base, struct dataplane *dataplane);
/* Takes NULL. */
void watchdog_stop(struct watchdog *watchdog);
