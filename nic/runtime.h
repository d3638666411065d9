/*
 * DPDK's environment, one for the process. It leaves no files and prints nothing, and only the pci
 * port makes it need privileges and huge pages. Call these from one thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Before runtime_start: asks for a poll-mode core on each of `count` different CPUs, at most
 * PORT_GROUP_MAX. With none, or without this call, there is one core, which is not pinned.
 * On failure, returns a negative errno and writes a sentence for the user to `error`.
 */
int runtime_pin(const unsigned *cpus, unsigned count, char *error, size_t error_size);

/*
 * Checks the port `spec` (see port_open) and starts DPDK, whose threads block all signals. For the
 * pci port it takes the NIC and huge pages. For the others it has 64 MiB of plain memory, and its
 * cycle counter is barely calibrated: take time from the kernel.
 * A second call starts nothing, and DPDK cannot start again after runtime_stop.
 * On failure, returns a negative errno and writes a sentence for the user to `error`.
 */
int runtime_start(const char *spec, char *error, size_t error_size);

/* Runs `loop` on the next core, from core 0 up, and returns at once. -EBUSY if all have one. */
int runtime_launch(int (*loop)(void *argument), void *argument);

/* Waits for every launched loop to return, and returns the first result that is not 0. */
int runtime_join(void);

/* Call it last, after runtime_join and port_close. It does nothing if DPDK is not running. */
void runtime_stop(void);

bool runtime_is_running(void);

/* The NUMA node of a core, or -1 if it is not pinned. */
int runtime_node(unsigned core);

/* The first error that DPDK logged on this thread since the last call, or else "no reason given".
 */
const char *runtime_take_error(void);
