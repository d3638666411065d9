/* The checks of the kernel's settings, which `spate` also makes itself when no daemon runs. */
#pragma once

#include "controlplane/base/checkup/checklist.h"
#include "nic/port.h"

#define CLOCK_FIX "timedatectl set-ntp true"

/* The number that a file of /proc or /sys begins with; -1 if there is none. */
int64_t kernel_number(const char *format, ...) G_GNUC_PRINTF(1, 2);

/* -1 if it cannot be read. */
int64_t sysctl_number(const char *name);

/* `granted` is what a running daemon's socket has, or NULL. */
void check_socket_buffers(json_t *list, const struct socket_buffers *granted);

void check_clock_source(json_t *list);
