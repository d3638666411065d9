/* What could stand in place of the word under the cursor. */
#pragma once

#include <glib.h>
#include <stdbool.h>

struct offer {
    const char *kind; /* as complete.h names them */
    const char *word;
    const char *rest; /* of `word`, which is being completed */
    const char *home;
    GString *lines;
};

/* Passes over a word that does not begin with the rest, is there already, or would need quotes. */
void offer_word(struct offer *offer, const char *word, const char *meaning);
/* If the rest begins with `start`, that is no longer part of it. */
bool offer_skip(struct offer *offer, const char *start);
