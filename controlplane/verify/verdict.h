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

/* Of a close look, by a live party. `name` is the key at the target, or NULL if it can have none.
 */
struct verdict verdict_on(const struct showing *showing, const char *key, const char *name,
                          const struct portrait *found, const struct portrait *target);

/* Does the catalog know of what was found, or has it changed since? */
bool verdict_is_as_recorded(const struct steward *steward, const struct record *record,
                            const struct item *found);

/* Should the source have the key, as far as its catalog knows? Then it is no extra. */
bool verdict_is_owed(const struct party *party, const char *key, const char *name,
                     enum item_type held);
