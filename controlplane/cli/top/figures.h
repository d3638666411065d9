/* What the panes' cells have in common. */
#pragma once

#include "controlplane/base/units.h"
#include "controlplane/cli/top/pane.h"

enum {
    AMOUNT_WIDTH = sizeof "999 MiB" - 1,
    RATE_WIDTH = sizeof "999 MiB/s" - 1,
    SPARKLINE_WIDTH_LEAST = 8,
};

/* With at most three digits. */
struct units_text brief_size(double bytes);
/* Over the last few seconds, since acknowledgements come in batches. */
double current_rate(const struct trend *trend);
/* Of a target, a peer, a store or a member. */
enum tone tone_of_state(const char *state);

void row_add_nothing(struct row *row);
/* Two cells: a sparkline of bytes, and their rate. */
void row_add_rate(struct row *row, const struct trend *trend);
/* Also marks the row as troubled, if that is what the state means. */
void row_add_state(struct row *row, const char *state);
void row_explain_limit(struct row *row, const json_t *task_or_peer);
