#include "controlplane/task/tempo.h"

#include "controlplane/loop/loop.h"

#define SPELL MILLISECONDS(250)
#define MEMORY SECONDS(2)

/* In bytes a microsecond. */
enum {
    BUSY_RATE = 128,  /* below this, that nothing hinders says only that there is little to send */
    DELTA_RATE = 800, /* about as fast as a slave makes a file from its base */
    REMOTE_DELTA_RATE = 40,
};

void tempo_note(struct tempo *tempo, int64_t now, uint64_t sent, uint64_t saved,
                enum hindrance hindrance)
{
    tempo->sent += sent;
    tempo->saved += saved;
    if (now - tempo->since < SPELL)
        return;

    uint64_t rate = tempo->sent / (uint64_t)(now - tempo->since);
    bool is_held_back = hindrance == HINDRANCE_LINK || hindrance == HINDRANCE_LIMIT;

    if (is_held_back && rate < DELTA_RATE) {
        tempo->fast_until = 0;
        tempo->was_held_back = true;
        tempo->was_crawling = rate < REMOTE_DELTA_RATE;
    } else if (rate >= BUSY_RATE && tempo->saved < tempo->sent / 8) {
        tempo->fast_until = now + MEMORY;
        tempo->was_held_back = tempo->was_crawling = false;
    }
    tempo->since = now;
    tempo->sent = tempo->saved = 0;
}

bool tempo_favours_whole(const struct tempo *tempo, int64_t now, enum setting setting)
{
    if (setting == SETTING_REMOTE_STORAGE)
        return !tempo->was_crawling;
    return setting == SETTING_SAME_SITE ? !tempo->was_held_back : now < tempo->fast_until;
}
