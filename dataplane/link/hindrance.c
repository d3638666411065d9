#include "dataplane/link/hindrance.h"

#include "dataplane/link/state.h"

static bool window_is_all_that_memory_allows(const struct outflow *outflow)
{
    return outflow_share(outflow) < outflow->window + CHUNK_CAPACITY;
}

/* A full link leaves messages waiting for it. A window that is too small is nearly all in flight.
 */
enum hindrance channel_hindrance(const struct channel *channel)
{
    const struct outflow *outflow = &channel->outflow;
    size_t waiting = outflow->queued - outflow->started;
    size_t in_flight = outflow->started - outflow->released;
    bool can_send = outflow_can_send(outflow);
    if (can_send && turns_limit_holds(channel))
        return HINDRANCE_LIMIT;
    if (in_flight > outflow->window / 2 && waiting < outflow->window / 8 &&
        window_is_all_that_memory_allows(outflow))
        return HINDRANCE_MEMORY;
    if (can_send)
        return HINDRANCE_LINK;
    if (waiting > 0)
        return HINDRANCE_RECEIVER;
    return in_flight > outflow->window / 2 ? HINDRANCE_LINK : HINDRANCE_NONE;
}
