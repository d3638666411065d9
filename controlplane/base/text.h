/* Names from users and peers, made safe to show. */
#pragma once

#include <glib.h>

/*
 * Valid UTF-8 on one line, from any bytes: a backslash is doubled, and control characters,
 * invisible formatting and invalid bytes become \n or \xNN. The caller g_free()s it.
 */
char *text_escape(const char *bytes);

/* The same for text that should be printable already: backslashes stay as they are. */
char *text_printable(const char *bytes);

/* Undoes text_escape(). NULL if a backslash begins no escape, or one that stands for a NUL. */
char *text_unescape(const char *text);
