#include "controlplane/cli/top/screen.h"

#include "controlplane/base/text.h"
#include "controlplane/cli/failure.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

enum {
    NO_HUE = -1,
    ESCAPE_DELAY_MS = 100,
    CONTROL_L = 'L' & 0x1f,
};

static const struct {
    short hue;
    attr_t attributes;
} STYLES[TONES] = {
    [TONE_PLAIN] = {NO_HUE, A_NORMAL},      [TONE_FAINT] = {NO_HUE, A_DIM},
    [TONE_STRONG] = {NO_HUE, A_BOLD},       [TONE_GOOD] = {COLOR_GREEN, A_NORMAL},
    [TONE_ACTIVE] = {COLOR_CYAN, A_NORMAL}, [TONE_WARNING] = {COLOR_YELLOW, A_NORMAL},
    [TONE_BAD] = {COLOR_RED, A_BOLD},       [TONE_HEADING] = {NO_HUE, A_BOLD | A_UNDERLINE},
    [TONE_BAR] = {COLOR_CYAN, A_REVERSE},   [TONE_ALARM] = {COLOR_RED, A_REVERSE | A_BOLD},
};

static const char *const BLOCK_GLYPHS[GLYPH_LEVEL + GLYPH_LEVELS] = {
    "▶", "…", "│", "┃", "↑↓", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
static const char *const ASCII_GLYPHS[GLYPH_LEVEL + GLYPH_LEVELS] = {
    ">", "~", "|", "#", "j/k", "_", ".", ":", "-", "=", "+", "*", "#"};

static const struct {
    enum key key;
    int codes[4];
} BINDINGS[] = {
    {PRESSED_QUIT, {'q', 'Q'}},
    {PRESSED_UP, {KEY_UP, 'k'}},
    {PRESSED_DOWN, {KEY_DOWN, 'j'}},
    {PRESSED_PAGE_UP, {KEY_PPAGE, 'b'}},
    {PRESSED_PAGE_DOWN, {KEY_NPAGE, ' '}},
    {PRESSED_HOME, {KEY_HOME, 'g'}},
    {PRESSED_END, {KEY_END, 'G'}},
    {PRESSED_NEXT, {'\t', KEY_RIGHT}},
    {PRESSED_PREVIOUS, {KEY_BTAB, KEY_LEFT}},
    {PRESSED_ZOOM, {'\n', KEY_ENTER, 'z'}},
};

static struct {
    SCREEN *handle;
    bool is_utf8;
    bool has_blocks;
    bool is_coloured;
} terminal;

static void start_colours(void)
{
    const char *no_colour = g_getenv("NO_COLOR");

    terminal.is_coloured = !(no_colour && *no_colour) && has_colors() && start_color() == OK;
    if (!terminal.is_coloured)
        return;

    short background = use_default_colors() == OK ? NO_HUE : COLOR_BLACK;
    for (int tone = 0; tone < TONES; tone++)
        if (STYLES[tone].hue != NO_HUE)
            init_pair((short)tone, STYLES[tone].hue, background);
}

void screen_prepare(void)
{
    (void)setlocale(LC_CTYPE, "");
    /* An exported size would outlast a resize. */
    g_unsetenv("LINES");
    g_unsetenv("COLUMNS");
}

bool screen_open(GError **error)
{
    const char *name = g_getenv("TERM") ?: "";

    terminal.is_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    /* The fonts of the kernel's console lack most of the blocks. */
    terminal.has_blocks = terminal.is_utf8 && strcmp(name, "linux") != 0;
    terminal.handle = newterm(NULL, stdout, stdin);
    if (!terminal.handle || !tigetstr("cup")) {
        if (terminal.handle)
            screen_close();
        return fail(error, EXIT_FAILED,
                    "top cannot draw on a terminal of type \"%.80s\"; set TERM, for example to "
                    "xterm, or use `spate status`",
                    name);
    }
    cbreak();
    noecho();
    nodelay(stdscr, true);
    keypad(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    start_colours();
    return true;
}

void screen_close(void)
{
    endwin();
    delscreen(terminal.handle);
}

static enum key key_for(int code)
{
    for (size_t i = 0; i < G_N_ELEMENTS(BINDINGS); i++)
        for (const int *bound = BINDINGS[i].codes; *bound; bound++)
            if (*bound == code)
                return BINDINGS[i].key;
    return code == ERR ? PRESSED_NOTHING : PRESSED_OTHER;
}

enum key screen_next_key(int timeout_ms)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    int code = getch();

    if (code == ERR) {
        if (poll(&input, 1, timeout_ms) > 0 && (input.revents & ~POLLIN))
            return PRESSED_QUIT;
        code = getch();
    }
    if (code == CONTROL_L)
        clearok(curscr, true);
    return key_for(code);
}

int screen_width(void)
{
    return COLS;
}

int screen_height(void)
{
    return LINES;
}

const char *screen_glyph(enum glyph glyph)
{
    return (terminal.has_blocks ? BLOCK_GLYPHS : ASCII_GLYPHS)[glyph];
}

/* The caller g_free()s it. A mark that begins a text would join the cell before it. */
static wchar_t *showable(const char *bytes)
{
    g_autofree char *text = text_printable(bytes);
    wchar_t *characters = g_new(wchar_t, strlen(text) * strlen("\\xNN") + 1);
    wchar_t *end = characters;

    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        wchar_t character = (wchar_t)g_utf8_get_char(at);

        if (character < 0x80 || (terminal.is_utf8 && wcwidth(character) >= (at == text))) {
            *end++ = character;
            continue;
        }
        for (const char *byte = at; byte < g_utf8_next_char(at); byte++)
            end += swprintf(end, sizeof "\\xNN", L"\\x%02x", (unsigned char)*byte);
    }
    *end = L'\0';
    return characters;
}

int screen_width_of(const char *text)
{
    g_autofree wchar_t *characters = showable(text);

    return wcswidth(characters, SIZE_MAX);
}

/* How many of the characters fit. */
static int count_within(const wchar_t *characters, int width)
{
    int count = 0;

    while (characters[count] && (width -= wcwidth(characters[count])) >= 0)
        count++;
    return count;
}

void screen_clear(void)
{
    erase();
}

void screen_show(void)
{
    refresh();
}

/* Cuts the span to the screen. False if nothing is left of it. */
static bool begin_drawing(struct span *span, enum tone tone)
{
    bool has_hue = terminal.is_coloured && STYLES[tone].hue != NO_HUE;

    span->width = MIN(span->width, COLS - span->x);
    attr_set(STYLES[tone].attributes, has_hue ? (short)tone : 0, NULL);
    return span->width > 0 && move(span->y, span->x) == OK;
}

void screen_fill(struct span span, enum tone tone)
{
    if (begin_drawing(&span, tone))
        printw("%*s", span.width, "");
}

static struct span put_characters(struct span span, enum tone tone, const wchar_t *characters)
{
    if (!begin_drawing(&span, tone))
        return span;

    bool is_cut = wcswidth(characters, SIZE_MAX) > span.width;
    int count = count_within(characters, span.width - is_cut);
    int used = wcswidth(characters, count) + is_cut;

    if (count > 0)
        addnwstr(characters, count);
    if (is_cut)
        addstr(screen_glyph(GLYPH_CUT));
    return (struct span){span.y, span.x + used, span.width - used};
}

struct span screen_put(struct span span, enum tone tone, const char *text)
{
    g_autofree wchar_t *characters = showable(text);

    return put_characters(span, tone, characters);
}

void screen_put_right(struct span span, enum tone tone, const char *text)
{
    int indent = MAX(span.width - screen_width_of(text), 0);

    screen_put((struct span){span.y, span.x + indent, span.width - indent}, tone, text);
}

/* How many of the characters go on a line that is not the last. */
static int count_before_break(const wchar_t *characters, int width)
{
    int count = count_within(characters, width);

    for (int blank = count; characters[count] && blank > count / 2; blank--)
        if (characters[blank] == L' ')
            return blank;
    return count;
}

void screen_put_wrapped(struct span span, int height, enum tone tone, const char *text)
{
    wchar_t *characters = showable(text);
    const wchar_t *rest = characters;

    for (; height > 1; height--, span.y++) {
        int count = count_before_break(rest, span.width);

        if (count > 0 && begin_drawing(&span, tone))
            addnwstr(rest, count);
        rest += count + (rest[count] == L' ');
    }
    if (height == 1)
        put_characters(span, tone, rest);
    g_free(characters);
}
