/* Shares the screen's lines among a board's panes, and keeps the operator's place in them. */
#pragma once

#include "controlplane/cli/top/board.h"

/* Starts zeroed. */
struct view {
    enum pane_id focus;
    bool is_zoomed; /* the pane in focus has all the lines */
    struct frame frames[PANES];
};

/* In both, `board` is NULL before the daemon's first answer. */
void view_press(struct view *view, const struct board *board, enum key key);
/* `alarm` says why the board is out of date; or it is NULL. */
void view_draw(struct view *view, const struct board *board, const char *alarm);
