#include "controlplane/base/suggest.h"

#include <string.h>

enum {
    WORD_MAX = 64
};

/* Slips of one letter, and of two that changed places, between two words shorter than WORD_MAX. */
static unsigned count_slips(const char *typed, const char *meant)
{
    unsigned slips[WORD_MAX][WORD_MAX];
    size_t rows = strlen(typed);
    size_t columns = strlen(meant);

    for (size_t i = 0; i <= rows; i++) {
        for (size_t j = 0; j <= columns; j++) {
            unsigned best = i + j;

            if (i > 0 && j > 0)
                best = MIN(MIN(slips[i - 1][j], slips[i][j - 1]) + 1,
                           slips[i - 1][j - 1] + (typed[i - 1] != meant[j - 1]));
            if (i > 1 && j > 1 && typed[i - 1] == meant[j - 2] && typed[i - 2] == meant[j - 1])
                best = MIN(best, slips[i - 2][j - 2] + 1);
            slips[i][j] = best;
        }
    }
    return slips[rows][columns];
}

static char *fold(const char *word)
{
    return g_ascii_strdown(word, (gssize)strnlen(word, WORD_MAX - 1));
}

const char *suggest_nearest(const char *typed, const GPtrArray *choices)
{
    g_autofree char *lower = fold(typed);
    unsigned fewest = strlen(lower) > 3 ? 3 : 2;
    const char *best = NULL;

    for (guint i = 0; i < choices->len; i++) {
        g_autofree char *choice = fold(choices->pdata[i]);
        unsigned slips = count_slips(lower, choice);

        if (slips < fewest) {
            fewest = slips;
            best = choices->pdata[i];
        }
    }
    return best;
}
