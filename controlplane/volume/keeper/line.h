/* The mirror's lines, on the data plane's streams. */
#pragma once

#include "controlplane/volume/keeper/state.h"

struct volume_target;

/* Fills in the calls on lines. */
void lines_lend(struct mirror_host *host);

/* For mirror_connect(). However the line ends, volume_target_lost() is told. */
struct line *line_open(struct keeper *keeper, struct volume_target *target);
/* Hands the mirror a stream from another copy. */
void line_admit(struct keeper *keeper, struct stream *stream, const char *sender);
/* Ends a line of which the mirror still knows. */
void line_drop(struct line *line, enum line_end end, const char *reason);
/* Drops the lines from sites that the store no longer accepts. */
void lines_keep_only_accepted(struct keeper *keeper);

/* Returns the credit that this turn has gathered. */
void lines_end_turn(struct keeper *keeper);

enum hindrance line_hindrance(const struct line *line);
