/* What a difference means: damage, or a change that has yet to arrive. */
#pragma once

#include "controlplane/verify/inquiry.h"

enum remedy {
    REMEDY_NONE,
    REMEDY_WAIT,       /* it is on its way */
    REMEDY_OFFER,      /* offer it again */
    REMEDY_MINT,       /* the same, with a version above the target's */
    REMEDY_MOVE_ASIDE, /* an extra */
};

struct verdict {
    enum finding finding;
    enum remedy remedy;
    char *detail; /* or NULL; the caller g_free()s it */
};

/* Of a close look, by a live party. */
struct verdict verdict_on(const struct showing *showing, const char *key,
                          const struct portrait *source, const struct portrait *target);

/* Does the catalog know of what was found, or has it changed since? */
bool verdict_is_as_recorded(const struct steward *steward, const struct record *record,
                            const struct item *found);

/* Should the source have the key, as far as its catalog knows? Then it is no extra. */
bool verdict_is_owed(const struct steward *steward, const char *key);
