/* Runs a simulation from seeds, for its test and for its replay_main. */
#pragma once

#include "tests/sim/world.h"

struct scenario {
    void (*run)(void);       /* in a world that has begun */
    char *(*describe)(void); /* what the last run drew */
    const char *const *tally_names;
    unsigned tallies;
};

/*
 * Returns whether all held. If not, prints the seed, what failed and the command that replays it;
 * so does a crash of the program. `world.digest` then stands for all that happened.
 */
bool seed_run(const struct scenario *scenario, uint64_t seed, bool tracing);

/* Runs the seeds from 1 to `last` and prints their tallies, of which none may be 0. */
bool seeds_hold_and_reach_all(const struct scenario *scenario, uint64_t last);
/* Whether seeds differ from each other, and each does the same twice. */
bool seeds_decide_everything(const struct scenario *scenario);

/*
 * replay_main SEED                    runs one seed, with a trace
 * replay_main FIRST LAST [FAILURES]   runs seeds until so many have failed; by default all of them
 */
int seeds_replay(const struct scenario *scenario, int argc, char **argv);
