#include "controlplane/engine/load.h"

#include "dataplane/clock.h"

#include <glib.h>

static double seconds_from(uint64_t nanoseconds)
{
    uint64_t milliseconds = nanoseconds / CLOCK_MILLISECOND;

    return (double)milliseconds / 1000;
}

/* A stream cannot tell whether its packets wait for the network or for the core that sends them. */
static void blame_cpu_for_link(const json_t *tasks)
{
    for (size_t i = 0; i < json_array_size(tasks); i++) {
        const json_t *targets = json_object_get(json_array_get(tasks, i), "targets");

        for (size_t j = 0; j < json_array_size(targets); j++) {
            json_t *cause = json_object_get(json_array_get(targets, j), "limited_by");

            if (g_strcmp0(json_string_value(cause), "link") == 0)
                json_string_set(cause, "cpu");
        }
    }
}

void load_status(struct dataplane *dataplane, json_t *status)
{
    struct dataplane_load load = dataplane_load(dataplane);
    json_t *cores = json_array();
    bool is_any_saturated = false;

    for (unsigned i = 0; i < load.core_count; i++) {
        json_array_append_new(cores, json_pack("{si sf sb}", "core", (int)i, "busy_seconds",
                                               seconds_from(load.cores[i].busy_time), "saturated",
                                               load.cores[i].is_saturated));
        is_any_saturated |= load.cores[i].is_saturated;
    }
    if (is_any_saturated)
        blame_cpu_for_link(json_object_get(status, "tasks"));
    json_object_update_new(
        status, json_pack("{sf sf so}", "uptime_seconds", seconds_from(load.age), "cpu_seconds",
                          seconds_from(clock_read(CLOCK_PROCESS_CPUTIME_ID)), "cores", cores));
}
