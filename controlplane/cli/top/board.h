/* All that the screen says of one status. */
#pragma once

#include "controlplane/cli/top/pane.h"

enum pane_id {
    PANE_TARGETS,
    PANE_LINKS,
    PANE_STORES,
    PANE_MEMBERS,
    PANE_CORES,
    PANE_ERRORS,
    PANES,
};

enum {
    TALLIES_MAX = 5
};

struct board {
    char *title;
    struct cell tallies[TALLIES_MAX + 1]; /* of the targets by state; ends with one of no text */
    char *totals;
    struct pane panes[PANES];
};

/* Notes the status in `trends`, into which the board points: free it before the next is made. */
struct board *board_new(const json_t *status, struct trends *trends);
/* Takes NULL. */
void board_free(struct board *board);
