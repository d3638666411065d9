/*
 * The memif driver's control sockets, served on the port's own thread. DPDK would serve them on its
 * interrupt thread, which unmaps the rings of a dead partner while they are being polled.
 */
#pragma once

#include "nic/driver.h"
#include "nic/hooks.h"

enum {
    MEMIF_CHANNELS_MAX = 8
};

struct memif_channel {
    const struct rte_intr_handle *handle; /* NULL in a free slot */
    int socket;
    bool listens;
    bool running;
    rte_intr_callback_fn callback;
    rte_intr_unregister_callback_fn finish; /* set when it is to go after its callback */
    void *argument;
};

/* Starts zeroed. */
struct memif_control {
    struct memif_channel channels[MEMIF_CHANNELS_MAX];
};

/* Call it before this thread opens, starts, stops or closes the device that `control` serves. */
void memif_control_select(struct memif_control *control);

/* Lets the driver read its sockets, without blocking. The link may go up or down. */
void memif_control_serve(struct memif_control *control);

void memif_control_watch(const struct memif_control *control, struct port_sleep *sleep);
bool memif_control_has_partner(const struct memif_control *control);

/* Ends the partner's sleep. Only while the link is up. */
void memif_control_wake_partner(const struct memif_control *control);

/* After the device is closed: closes the sockets that the driver leaves open. */
void memif_control_close(struct memif_control *control);
