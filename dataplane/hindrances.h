/* Looks now and then at what holds each task's streams back, for stream_hindrance(). */
#pragma once

#include "dataplane/core.h"

/* At the start of each turn, when all is as it was while the core slept. It wakes nobody. */
void hindrances_sample(struct core *core);
