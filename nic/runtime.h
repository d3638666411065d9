/*
 * DPDK's environment, one for the process. It needs no privileges or huge pages, leaves no files,
 * prints nothing and pins no thread. Call these from one thread.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/*
 * Checks the port `spec` (see port_open) and starts DPDK, with 64 MiB for its allocators. Its
 * threads block all signals. Its cycle counter is barely calibrated: take time from the kernel.
 * A second call starts nothing, and DPDK cannot start again after runtime_stop.
 * On failure, returns a negative errno and writes a sentence for the user to `error`.
 */
int runtime_start(const char *spec, char *error, size_t error_size);

/* Runs `loop` on the poll-mode core and returns at once. -EBUSY if the last one is not joined. */
int runtime_launch(int (*loop)(void *argument), void *argument);

/* Waits for the launched loop to return, and returns its result. */
int runtime_join(void);

/* Call it last, after runtime_join and port_close. It does nothing if DPDK is not running. */
void runtime_stop(void);

bool runtime_is_running(void);

/* The first error that DPDK logged on this thread since the last call, or else "no reason given".
 */
const char *runtime_take_error(void);
