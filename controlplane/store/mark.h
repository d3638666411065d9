/* A replica's mark, `.spate/identity`: one line with the version of `.spate/` and a UUID. */
#pragma once

#define MARK_FILE "identity"
/* The directory in which it is written first. */
#define MARK_STAGING "staging"

enum {
    MARK_MAX = 128
};

/* The caller g_free()s it. */
char *mark_format(const char *uuid);
/*
 * Gives the UUID after `kind`, and spoils `text`. -EPROTONOSUPPORT for a newer version; -EBADMSG
 * for what is no mark.
 */
int mark_parse(char *text, const char *kind, char **identity);
