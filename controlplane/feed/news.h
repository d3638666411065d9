/* What a look at the store says that the catalog does not. Pure. */
#pragma once

#include "controlplane/catalog/record.h"

enum news {
    NEWS_NONE,
    NEWS_FINGERPRINT, /* it moved by Spate's own landings */
    NEWS_PLACEHOLDER, /* a directory that Spate made for a child */
    NEWS_TIME,        /* of a directory, and nothing else */
    NEWS_CHANGE,
};

/* Does the fingerprint alone show that there is none? */
bool news_is_ruled_out(const struct record *known, const struct item *found, bool accepting);
/* `seen` is a directory's appearance where the store accepts, and otherwise not known. */
enum news news_of(const struct record *known, const struct item *found,
                  const struct appearance *seen, bool accepting);
/* Is it a user's doing? */
bool news_is_a_change(enum news news, const struct record *known);
