#include "controlplane/cli/top/view.h"

enum {
    PANE_HEIGHT_LEAST = 2,
    DETAIL_HEIGHT = 2,
    ZOOMED_DETAIL_HEIGHT = 4,
    /* The screens that have room for these. */
    HEIGHT_FOR_SUMMARY = 4,
    HEIGHT_FOR_FOOTER = 8,
    HEIGHT_FOR_DETAIL = 16,
    CLOCK_WIDTH = sizeof " 00:00:00 " - 1,
};

static bool is_shown(const struct pane *pane)
{
    return pane->rows->len > 0 || pane->form->absence;
}

static void move_focus(struct view *view, const struct board *board, int step)
{
    do
        view->focus = (view->focus + PANES + step) % PANES;
    while (!is_shown(&board->panes[view->focus]));
}

/* The cursor is brought within the rows when they are drawn. */
void view_press(struct view *view, const struct board *board, enum key key)
{
    struct frame *frame = &view->frames[view->focus];
    int page = MAX(frame->height - 1, 1);

    if (!board)
        return;
    if (key == PRESSED_UP || key == PRESSED_DOWN)
        frame->cursor += key == PRESSED_DOWN ? 1 : -1;
    else if (key == PRESSED_PAGE_UP || key == PRESSED_PAGE_DOWN)
        frame->cursor += key == PRESSED_PAGE_DOWN ? page : -page;
    else if (key == PRESSED_HOME || key == PRESSED_END)
        frame->cursor = key == PRESSED_END ? (int)board->panes[view->focus].rows->len : 0;
    else if (key == PRESSED_NEXT || key == PRESSED_PREVIOUS)
        move_focus(view, board, key == PRESSED_NEXT ? 1 : -1);
    else if (key == PRESSED_ZOOM)
        view->is_zoomed = !view->is_zoomed;
}

static int wanted_height(const struct pane *pane)
{
    return MAX(1 + (int)pane->rows->len, PANE_HEIGHT_LEAST);
}

/* Returns the lines that no pane needs. */
static int share_lines(struct view *view, const struct board *board, int lines)
{
    for (int i = 0; i < PANES; i++) {
        enum pane_id id = (view->focus + i) % PANES;
        bool has_place = lines >= PANE_HEIGHT_LEAST && is_shown(&board->panes[id]) &&
                         (id == view->focus || !view->is_zoomed);

        view->frames[id].height = has_place ? PANE_HEIGHT_LEAST : 0;
        lines -= view->frames[id].height;
    }
    for (int before = 0; lines != before;) {
        before = lines;
        for (int id = 0; id < PANES; id++) {
            const struct pane *pane = &board->panes[id];
            struct frame *frame = &view->frames[id];
            int lacking = frame->height > 0 ? wanted_height(pane) - frame->height : 0;
            int given = MIN(MIN(lacking, pane->form->appetite), lines);

            frame->height += given;
            lines -= given;
        }
    }
    return lines;
}

static void follow_cursor(struct frame *frame, int rows)
{
    int room = MAX(frame->height - 1, 1);

    frame->cursor = CLAMP(frame->cursor, 0, MAX(rows - 1, 0));
    frame->first_row = CLAMP(frame->first_row, frame->cursor - room + 1, frame->cursor);
    frame->first_row = CLAMP(frame->first_row, 0, MAX(rows - room, 0));
}

static void draw_panes(struct view *view, const struct board *board, int y, int lines,
                       bool is_stale)
{
    int spare = share_lines(view, board, lines);
    int shown = 0;

    for (int id = 0; id < PANES; id++)
        shown += view->frames[id].height > 0;

    int gap = spare >= shown;
    for (int id = 0; id < PANES; id++) {
        follow_cursor(&view->frames[id], (int)board->panes[id].rows->len);

        struct frame frame = view->frames[id];
        if (frame.height == 0)
            continue;
        frame.y = y + (gap && !view->is_zoomed);
        frame.cursor = id == (int)view->focus ? frame.cursor : -1;
        frame.is_stale = is_stale;
        pane_draw(&board->panes[id], &frame);
        y = frame.y + frame.height;
    }
}

static struct span line_at(int y)
{
    return (struct span){y, 1, screen_width() - 2};
}

static void fill_line(int y, enum tone tone)
{
    screen_fill((struct span){y, 0, screen_width()}, tone);
}

static void draw_title(const char *title)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autofree char *clock = g_date_time_format(now, "%T");
    struct span span = line_at(0);

    fill_line(0, TONE_BAR);
    if (span.width >= 3 * CLOCK_WIDTH) {
        screen_put_right(span, TONE_BAR, clock);
        span.width -= CLOCK_WIDTH;
    }
    screen_put(span, TONE_BAR, title);
}

/* Only if all of it fits. */
static void put_aside(struct span span, enum tone tone, const char *text)
{
    if (screen_width_of(text) <= span.width)
        screen_put_right(span, tone, text);
}

static void draw_summary(const struct board *board, int y)
{
    struct span span = line_at(y);

    for (const struct cell *tally = board->tallies; tally->text; tally++) {
        span = screen_put(span, tally->tone, tally->text);
        span = (struct span){y, span.x + 2, span.width - 2};
    }
    put_aside(span, TONE_STRONG, board->totals);
}

static void draw_footer(const struct view *view, const struct pane *pane, int y)
{
    const char *const hints[][2] = {{"q", " quit  "},
                                    {screen_glyph(GLYPH_ARROWS), " move  "},
                                    {"Tab", " next list  "},
                                    {"Enter", view->is_zoomed ? " all lists  " : " zoom  "}};
    g_autofree char *place = g_strdup_printf("%s %d of %u", pane->form->noun,
                                             view->frames[view->focus].cursor + 1, pane->rows->len);
    struct span span = line_at(y);

    for (size_t i = 0; i < G_N_ELEMENTS(hints); i++)
        span = screen_put(screen_put(span, TONE_STRONG, hints[i][0]), TONE_FAINT, hints[i][1]);
    if (pane->rows->len > 0)
        put_aside(span, TONE_FAINT, place);
}

static void draw_board(struct view *view, const struct board *board, bool is_stale)
{
    if (!is_shown(&board->panes[view->focus]))
        move_focus(view, board, 1);

    const struct pane *focused = &board->panes[view->focus];
    int height = screen_height();
    int top = height >= HEIGHT_FOR_SUMMARY ? 2 : 1;
    int footer = height - (height >= HEIGHT_FOR_FOOTER);
    int detail_height = view->is_zoomed ? ZOOMED_DETAIL_HEIGHT : DETAIL_HEIGHT;
    int detail = footer - (height >= HEIGHT_FOR_DETAIL ? detail_height : 0);

    if (height >= HEIGHT_FOR_SUMMARY)
        draw_summary(board, 1);
    draw_panes(view, board, top, detail - top, is_stale);
    if (focused->rows->len > 0) {
        const struct row *row = focused->rows->pdata[view->frames[view->focus].cursor];

        screen_put_wrapped(line_at(detail), footer - detail, is_stale ? TONE_FAINT : TONE_ACTIVE,
                           row->detail->str);
    }
    draw_footer(view, focused, footer);
}

void view_draw(struct view *view, const struct board *board, const char *alarm)
{
    screen_clear();
    draw_title(board ? board->title : "spate top");
    if (board)
        draw_board(view, board, alarm != NULL);
    if (alarm) {
        int y = screen_height() >= HEIGHT_FOR_SUMMARY;

        fill_line(y, TONE_ALARM);
        screen_put(line_at(y), TONE_ALARM, alarm);
    }
    screen_show();
}
