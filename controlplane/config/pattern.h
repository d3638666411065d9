/* The syntax of --include and --exclude. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct pattern {
    char *body;    /* tidy, without the slashes at its ends; the caller g_free()s it */
    bool anchored; /* matched from the root, and not against a name at any depth */
    bool only_directories;
    bool literal; /* `body` has no wildcard and no escape */
};

struct pattern pattern_parse(const char *text);

/* NULL, or static text that says what is wrong with the pattern and what to do. */
const char *pattern_fault(const char *text);

/* The length of the `[...]` that starts at `text`, or 0 if it is not closed. */
size_t pattern_bracket_length(const char *text);
