#include "controlplane/cli/complete/offer.h"

#include <string.h>

void offer_word(struct offer *offer, const char *word, const char *meaning)
{
    g_autofree char *start = g_strconcat("\n", word, "\t", NULL);

    if (*word && !word[strspn(word, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "._-:/")] &&
        g_str_has_prefix(word, offer->rest) && !strstr(offer->lines->str, start))
        g_string_append_printf(offer->lines, "%s%.*s", start, (int)strcspn(meaning, "\n"), meaning);
}

bool offer_skip(struct offer *offer, const char *start)
{
    if (!g_str_has_prefix(offer->rest, start))
        return false;
    offer->rest += strlen(start);
    return true;
}
