/* Fits a pane's columns to the screen, and draws it. */
#include "controlplane/cli/top/pane.h"

#include <math.h>

enum {
    MARGIN = 1, /* for the cursor on the left, and the scroll bar on the right */
    NAME_WIDTH_LEAST = 6,
    WIDE_GAP = 2,
};

/* A column that is left out has no width. */
struct grid {
    const struct column *columns;
    int count;
    int widths[PANE_COLUMNS_MAX];
    int gap;
};

static int natural_width(const struct pane *pane, int index)
{
    const struct column *column = &pane->form->columns[index];
    int width = MAX(column->least_width, screen_width_of(column->heading));

    for (guint i = 0; column->kind != COLUMN_REST && i < pane->rows->len; i++) {
        const struct row *row = pane->rows->pdata[i];
        int cell_width = screen_width_of(row->cells[index].text);

        width = MAX(width, cell_width);
    }
    return width;
}

static int spare_width(const struct grid *grid)
{
    int spare = screen_width() - 2 * MARGIN + grid->gap;

    for (int i = 0; i < grid->count; i++)
        spare -= grid->widths[i] > 0 ? grid->widths[i] + grid->gap : 0;
    return spare;
}

static bool leave_out_one(struct grid *grid, enum need need)
{
    for (int i = grid->count; i-- > 0;) {
        if (grid->widths[i] > 0 && grid->columns[i].need == need) {
            grid->widths[i] = 0;
            return true;
        }
    }
    return false;
}

static bool cut_widest_name(struct grid *grid)
{
    int *widest = NULL;

    for (int i = 0; i < grid->count; i++)
        if (grid->columns[i].kind == COLUMN_NAME &&
            grid->widths[i] > (widest ? *widest : NAME_WIDTH_LEAST))
            widest = &grid->widths[i];
    if (widest)
        --*widest;
    return widest != NULL;
}

/* Names get back what they were cut by, if a whole column went after that. */
static void hand_out_spare_width(struct grid *grid, const struct grid *natural)
{
    for (bool has_grown = true; has_grown;) {
        has_grown = false;
        for (int i = 0; i < grid->count && spare_width(grid) > 0; i++) {
            if (grid->widths[i] > 0 &&
                (grid->columns[i].kind == COLUMN_REST || grid->widths[i] < natural->widths[i])) {
                grid->widths[i]++;
                has_grown = true;
            }
        }
    }
}

static struct grid fit_grid(const struct pane *pane)
{
    struct grid natural = {pane->form->columns, .gap = WIDE_GAP};

    for (; natural.columns[natural.count].heading; natural.count++)
        natural.widths[natural.count] = natural_width(pane, natural.count);

    struct grid grid = natural;
    while (spare_width(&grid) < 0 && leave_out_one(&grid, NEED_EXTRA))
        continue;
    if (spare_width(&grid) < 0)
        grid.gap = 1;
    while (spare_width(&grid) < 0 && (cut_widest_name(&grid) || leave_out_one(&grid, NEED_LOW) ||
                                      leave_out_one(&grid, NEED_HIGH)))
        continue;
    hand_out_spare_width(&grid, &natural);
    return grid;
}

/* The latest rate is on the right. Only a rate of nothing is on the lowest level. */
static void draw_sparkline(struct span span, const struct cell *cell)
{
    size_t count = MIN(trend_length(cell->trend), (size_t)span.width);
    double scale = cell->least_scale;

    for (size_t age = 0; age < count; age++)
        scale = MAX(scale, trend_rate_at(cell->trend, age));
    for (size_t age = 0; age < count; age++) {
        double rate = trend_rate_at(cell->trend, age);
        int level = rate > 0 ? (int)MAX(round(rate / scale * (GLYPH_LEVELS - 1)), 1) : 0;

        screen_put((struct span){span.y, span.x + span.width - 1 - (int)age, 1},
                   level > 0 ? cell->tone : TONE_FAINT, screen_glyph(GLYPH_LEVEL + level));
    }
}

static void draw_cells(const struct grid *grid, int y, const struct cell *cells)
{
    struct span span = {y, MARGIN, 0};

    for (int i = 0; i < grid->count; i++) {
        span.width = grid->widths[i];
        if (span.width == 0)
            continue;
        if (cells[i].trend)
            draw_sparkline(span, &cells[i]);
        else if (grid->columns[i].kind == COLUMN_FIGURE)
            screen_put_right(span, cells[i].tone, cells[i].text);
        else
            screen_put(span, cells[i].tone, cells[i].text);
        span.x += span.width + grid->gap;
    }
}

static void draw_headings(const struct grid *grid, int y)
{
    struct cell cells[PANE_COLUMNS_MAX];

    for (int i = 0; i < grid->count; i++)
        cells[i] = (struct cell){TONE_HEADING, .text = (char *)grid->columns[i].heading};
    screen_fill((struct span){y, MARGIN, screen_width() - 2 * MARGIN}, TONE_HEADING);
    draw_cells(grid, y, cells);
}

static void draw_row(const struct grid *grid, int y, struct row row, bool is_stale, bool has_cursor)
{
    for (size_t i = 0; is_stale && i < row.cell_count; i++)
        row.cells[i].tone = TONE_FAINT;
    if (has_cursor) {
        row.cells[0].tone = TONE_STRONG;
        screen_put((struct span){y, 0, MARGIN}, TONE_ACTIVE, screen_glyph(GLYPH_CURSOR));
    }
    draw_cells(grid, y, row.cells);
}

/* Beside the headings too, so that it can move even when there is room for one row only. */
static void draw_scroll_bar(const struct frame *frame, int rows)
{
    int thumb = frame->first_row * (frame->height - 1) / (rows - (frame->height - 1));

    for (int line = 0; line < frame->height; line++)
        screen_put((struct span){frame->y + line, screen_width() - MARGIN, MARGIN},
                   line == thumb ? TONE_PLAIN : TONE_FAINT,
                   screen_glyph(line == thumb ? GLYPH_THUMB : GLYPH_TRACK));
}

void pane_draw(const struct pane *pane, const struct frame *frame)
{
    const struct grid grid = fit_grid(pane);
    int rows = (int)pane->rows->len;
    int room = frame->height - 1;

    draw_headings(&grid, frame->y);
    if (rows == 0)
        screen_put((struct span){frame->y + 1, MARGIN, screen_width()}, TONE_FAINT,
                   pane->form->absence);
    for (int line = 0, at = frame->first_row; line < room && at < rows; line++, at++)
        draw_row(&grid, frame->y + 1 + line, *(const struct row *)pane->rows->pdata[at],
                 frame->is_stale, at == frame->cursor);
    if (rows > room)
        draw_scroll_bar(frame, rows);
}
