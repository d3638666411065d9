/* A text file as people save it. */
#pragma once

#include <glib.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

/* How errors end. */
struct text_advice {
    const char *if_unreadable;
    const char *if_not_utf8;
};

/* As UTF-8 whose lines end in \n alone, or NULL. The caller g_free()s it. */
char *text_file_read(const char *path, const struct text_advice *advice, GError **error);

/* The line that has the byte at `offset`, from 1. */
unsigned text_line_at(const char *text, size_t offset);
