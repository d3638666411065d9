/*
 * replay_main SEED                    runs one seed, with a trace
 * replay_main FIRST LAST [FAILURES]   runs seeds until so many have failed; by default all of them
 */
#include "tests/sim/sites/scenario.h"

#include <stdio.h>

int main(int argc, char **argv)
{
    guint64 numbers[] = {0, 0, UINT64_MAX};
    bool is_understood = argc >= 2 && argc <= 4;
    uint64_t failures = 0;

    for (int i = 1; is_understood && i < argc; i++)
        is_understood =
            g_ascii_string_to_unsigned(argv[i], 10, 1, INT64_MAX, &numbers[i - 1], NULL);
    if (!is_understood) {
        (void)fputs("Usage: replay_main SEED | replay_main FIRST LAST [FAILURES]\n", stderr);
        return 2;
    }
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (argc == 2)
        return !scenario_run(numbers[0], true);

    uint64_t seed = numbers[0];

    for (; seed <= numbers[1] && failures < numbers[2]; seed++)
        failures += !scenario_run(seed, false);
    printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " seeds failed\n", failures,
           seed - numbers[0]);
    return failures > 0;
}
