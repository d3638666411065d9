#pragma once

#include <glib.h>

/*
 * Splits a command line that may be unfinished, and takes off its quotes. The last word is empty if
 * the line ends with a blank. A leading ~/ and variables of the environment are replaced; nothing
 * is ever run. A new array.
 */
GPtrArray *shell_words(const char *line);
