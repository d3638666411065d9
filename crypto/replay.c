#include "crypto/replay.h"

#include <string.h>

static uint64_t word_of(uint64_t number)
{
    return number / REPLAY_WORD_BITS;
}

static uint64_t bit_of(uint64_t number)
{
    return UINT64_C(1) << (number % REPLAY_WORD_BITS);
}

bool replay_is_fresh(const struct replay_window *window, uint64_t number)
{
    if (number > window->newest)
        return true;
    if (window->newest - number > REPLAY_WINDOW)
        return false;
    return !(window->seen[word_of(number) % REPLAY_WORDS] & bit_of(number));
}

static void advance(struct replay_window *window, uint64_t number)
{
    uint64_t from = word_of(window->newest);
    uint64_t to = word_of(number);

    if (to - from >= REPLAY_WORDS) {
        memset(window->seen, 0, sizeof(window->seen));
    } else {
        for (uint64_t word = from + 1; word <= to; word++)
            window->seen[word % REPLAY_WORDS] = 0;
    }
    window->newest = number;
}

void replay_mark(struct replay_window *window, uint64_t number)
{
    if (number > window->newest)
        advance(window, number);
    window->seen[word_of(number) % REPLAY_WORDS] |= bit_of(number);
}
