/* Whether a file system has room, asked on a thread that nobody waits for: a mount may hang. */
#pragma once

#include "controlplane/base/checkup/checklist.h"

#include <stdbool.h>

#define GAUGE_PATIENCE (4 * G_TIME_SPAN_SECOND)

enum space_use {
    SPACE_OF_HOME,
    SPACE_OF_REPLICA,
    SPACE_OF_SOURCE, /* nothing is written there */
    SPACE_OF_VOLUME,
};

struct gauge;

struct gauge *gauge_start(const char *path);
/* Never waits. */
void gauge_free(struct gauge *gauge);

bool gauge_is_done(const struct gauge *gauge);

/* One that is not done, after GAUGE_PATIENCE, counts as hung. */
void check_space(struct topic topic, const struct gauge *gauge, enum space_use use);
