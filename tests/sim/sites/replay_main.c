#include "tests/sim/sites/scenario.h"

int main(int argc, char **argv)
{
    return seeds_replay(&sites_scenario, argc, argv);
}
