/* Moments as people write and read them. They are seconds since 1970. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/*
 * ISO 8601, also with a space for its T; a date, which means its start; @SECONDS; "1d" or "2h ago";
 * "now"; "yesterday", which is 24 hours ago; "yesterday 08:00". Local unless a zone is given. What
 * could mean two moments is refused, such as a bare number or an hour that the clocks repeat.
 */
bool moment_parse(const char *text, int64_t now, int64_t *moment, GError **error);

struct moment_text {
    char text[40];
};

/* Local, and as moment_parse() reads it: 2027-01-02 08:00:00 +0100. */
struct moment_text moment_format(int64_t moment);
