/*
 * The terminal. All that knows ncurses and the locale is here. Text is any bytes: what the terminal
 * could not show, or would obey, is drawn as \xNN. Nothing is drawn outside the screen.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>

enum tone {
    TONE_PLAIN,
    TONE_FAINT,
    TONE_STRONG,
    TONE_GOOD,
    TONE_ACTIVE,
    TONE_WARNING,
    TONE_BAD,
    TONE_HEADING,
    TONE_BAR,
    TONE_ALARM,
    TONES,
};

enum glyph {
    GLYPH_CURSOR,
    GLYPH_CUT,
    GLYPH_TRACK,
    GLYPH_THUMB,
    GLYPH_ARROWS,
    GLYPH_LEVEL, /* the lowest of GLYPH_LEVELS in a row */
    GLYPH_LEVELS = 8,
};

enum key {
    PRESSED_NOTHING,
    PRESSED_OTHER, /* or the terminal was resized */
    PRESSED_QUIT,  /* or the terminal is gone */
    PRESSED_UP,
    PRESSED_DOWN,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
    PRESSED_HOME,
    PRESSED_END,
    PRESSED_NEXT,
    PRESSED_PREVIOUS,
    PRESSED_ZOOM,
};

/* Part of one line. */
struct span {
    int y;
    int x;
    int width;
};

/* Comes first, while there is no other thread: it changes the locale and the environment. */
void screen_prepare(void);
bool screen_open(GError **error);
void screen_close(void);

/* Returns early for a signal. */
enum key screen_next_key(int timeout_ms);

int screen_width(void);
int screen_height(void);
const char *screen_glyph(enum glyph glyph);
int screen_width_of(const char *text);

/* A frame is cleared, drawn, and shown. */
void screen_clear(void);
void screen_show(void);
void screen_fill(struct span span, enum tone tone);
/* Marks where it cuts the text. Returns what is left of the span. */
struct span screen_put(struct span span, enum tone tone, const char *text);
/* The same at the span's right end. */
void screen_put_right(struct span span, enum tone tone, const char *text);
/* On up to `height` lines from the span down, broken between words. */
void screen_put_wrapped(struct span span, int height, enum tone tone, const char *text);
