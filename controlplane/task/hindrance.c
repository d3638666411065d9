#include "controlplane/task/hindrance.h"

static const char *const HINDRANCE_NAMES[HINDRANCES] = {
    [HINDRANCE_LINK] = "link",
    [HINDRANCE_LIMIT] = "limit",
    [HINDRANCE_MEMORY] = "memory",
    [HINDRANCE_RECEIVER] = "target",
};

const char *hindrance_name(enum hindrance hindrance)
{
    return HINDRANCE_NAMES[hindrance];
}

/* Nothing is being read for it, and only the slave's word can bring more. */
static bool waits_for_slave(const struct lane *lane)
{
    const struct flights *flights = &lane->flights;

    return lane->state == LANE_OPENING ||
           (lane->parcels.length == 0 && flights->pulled.length == 0 &&
            flights->keys + flights->retries > flights->unoffered.length);
}

const char *target_hindrance(const struct target *target)
{
    bool any_waits = false;

    for (size_t kind = 0; kind < LANES; kind++) {
        const struct lane *lane = &target->lanes[kind];
        enum hindrance hindrance =
            lane->state == LANE_OPEN ? stream_hindrance(lane->exchange.stream) : HINDRANCE_NONE;

        if (hindrance != HINDRANCE_NONE)
            return HINDRANCE_NAMES[hindrance];
        any_waits |= waits_for_slave(lane);
    }
    return any_waits ? "target" : "source";
}
