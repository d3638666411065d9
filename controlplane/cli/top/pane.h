/* One list on the screen: rows of cells, under headings that give way as the screen narrows. */
#pragma once

#include "controlplane/cli/top/screen.h"
#include "controlplane/cli/top/trends.h"

enum {
    PANE_COLUMNS_MAX = 9
};

enum column_kind {
    COLUMN_NAME,   /* as wide as its widest cell, but it can be cut */
    COLUMN_WORD,   /* the same, and never cut */
    COLUMN_FIGURE, /* a word, set right */
    COLUMN_REST,   /* shares what the others leave */
};

/* The least needed columns are left out first. */
enum need {
    NEED_ALWAYS,
    NEED_HIGH,
    NEED_LOW,
    NEED_EXTRA, /* goes before any name is cut */
};

struct column {
    const char *heading;
    enum column_kind kind;
    int least_width; /* so that a figure that changes moves no other */
    enum need need;
};

struct pane_form {
    const char *noun;    /* of a row */
    const char *absence; /* shown if it has no rows; NULL hides it then */
    int appetite;        /* its share of the lines, when there are too few */
    struct column columns[PANE_COLUMNS_MAX + 1];
};

struct cell {
    enum tone tone;
    char *text;
    const struct trend *trend; /* for a sparkline, in place of the text */
    double least_scale;        /* of that; a higher rate in sight raises it */
};

struct row {
    struct cell cells[PANE_COLUMNS_MAX];
    size_t cell_count;
    GString *detail; /* shown while the cursor is on it */
    bool is_troubled;
};

struct pane {
    const struct pane_form *form;
    GPtrArray *rows;
};

struct pane pane_new(const struct pane_form *form);
void pane_clear(struct pane *pane);

/* The pane owns it. Its cells are added in the order of the columns. */
struct row *pane_add_row(struct pane *pane);
void row_add(struct row *row, enum tone tone, const char *format, ...) G_GNUC_PRINTF(3, 4);
void row_add_sparkline(struct row *row, const struct trend *trend, double least_scale);
/* Adds a clause to its detail, unless that is empty. */
void row_explain(struct row *row, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Where a pane is drawn, and which part of it. */
struct frame {
    int y;
    int height; /* with its headings */
    int first_row;
    int cursor; /* a row, or -1 */
    bool is_stale;
};

void pane_draw(const struct pane *pane, const struct frame *frame);
