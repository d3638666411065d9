/* Tells, from how a lane's content has been flowing, whether deltas would only slow it down. */
#pragma once

#include "dataplane/stream.h"

enum setting {
    SETTING_LINK,           /* counts as slow, unless it was fast just now */
    SETTING_SAME_SITE,      /* counts as fast, unless it was last held back */
    SETTING_REMOTE_STORAGE, /* at either end; a delta's reads wait for a server one by one */
};

/* Begins as zeros. Times are loop_now()'s. */
struct tempo {
    int64_t since; /* the start of the spell that these two count */
    uint64_t sent;
    uint64_t saved;
    int64_t fast_until;
    bool was_held_back; /* by the link or a limit, in the last spell that told anything */
    bool was_crawling;  /* and to less than a delta makes on remote storage */
};

/* Some content has just been queued, and some was left out of it. */
void tempo_note(struct tempo *tempo, int64_t now, uint64_t sent, uint64_t saved,
                enum hindrance hindrance);

bool tempo_favours_whole(const struct tempo *tempo, int64_t now, enum setting setting);
