#include "tests/sim/seeds.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static char crash_report[PATH_MAX + 100];

static void report_crash(int signal_number)
{
    (void)!write(STDOUT_FILENO, crash_report, strlen(crash_report));
    (void)raise(signal_number);
}

static void catch_crashes(void)
{
    static const int signals[] = {SIGABRT, SIGTRAP, SIGSEGV};
    struct sigaction action = {.sa_handler = report_crash, .sa_flags = (int)SA_RESETHAND};

    for (size_t i = 0; i < G_N_ELEMENTS(signals); i++)
        sigaction(signals[i], &action, NULL);
}

bool seed_run(const struct scenario *scenario, uint64_t seed, bool tracing)
{
    g_autofree char *folder = g_path_get_dirname(program_invocation_name);
    g_autofree char *replay =
        g_strdup_printf("    replay with: %s/replay_main %" G_GUINT64_FORMAT "\n", folder, seed);

    g_snprintf(crash_report, sizeof(crash_report),
               "seed %" G_GUINT64_FORMAT ": crash: the program ended by a signal\n%s", seed,
               replay);
    catch_crashes();
    world_begin(seed, tracing);
    scenario->run();
    world_end();
    if (world.failure || tracing) {
        g_autofree char *description = scenario->describe();

        printf("seed %" G_GUINT64_FORMAT ": %s\n    %s\n%s", seed,
               world.failure ? world.failure : "all holds", description, tracing ? "" : replay);
        (void)fflush(stdout);
    }
    return !world.failure;
}

bool seeds_hold_and_reach_all(const struct scenario *scenario, uint64_t last)
{
    bool has_reached_all = true;

    g_assert(scenario->tallies <= WORLD_TALLIES);
    memset(world.tallies, 0, sizeof(world.tallies));
    for (uint64_t seed = 1; seed <= last; seed++) {
        if (!seed_run(scenario, seed, false))
            return false;
    }
    for (unsigned tally = 0; tally < scenario->tallies; tally++) {
        printf("%9" G_GUINT64_FORMAT " %s%s\n", world.tallies[tally], scenario->tally_names[tally],
               world.tallies[tally] == 0 ? ": NO SEED HAD ANY" : "");
        has_reached_all &= world.tallies[tally] > 0;
    }
    return has_reached_all;
}

/* In the other order the second time, so that nothing may carry over from one run to the next. */
bool seeds_decide_everything(const struct scenario *scenario)
{
    uint64_t digests[40];

    for (size_t i = 0; i < G_N_ELEMENTS(digests); i++) {
        seed_run(scenario, i + 1, false);
        digests[i] = world.digest;
        if (i > 0 && digests[i] == digests[i - 1])
            return false;
    }
    for (size_t i = G_N_ELEMENTS(digests); i-- > 0;) {
        seed_run(scenario, i + 1, false);
        if (world.digest != digests[i])
            return false;
    }
    return true;
}

int seeds_replay(const struct scenario *scenario, int argc, char **argv)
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
        return !seed_run(scenario, numbers[0], true);

    uint64_t seed = numbers[0];

    for (; seed <= numbers[1] && failures < numbers[2]; seed++)
        failures += !seed_run(scenario, seed, false);
    printf("%" G_GUINT64_FORMAT " of %" G_GUINT64_FORMAT " seeds failed\n", failures,
           seed - numbers[0]);
    return failures > 0;
}
