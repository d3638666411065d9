#include "tests/sim/volume/scenario.h"

int main(int argc, char **argv)
{
    return seeds_replay(&volume_scenario, argc, argv);
}
