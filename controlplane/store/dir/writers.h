/* Tells by a lease whether a program has a file open for writing. */
#pragma once

#include "controlplane/store/dir/visit.h"

/*
 * Keeps writers out until `fd`, which is open for reading, is closed. -EAGAIN if there is one now.
 * Where no lease can be had it does nothing.
 */
int writers_keep_out(const struct visit *visit, int fd);
/* False where that can never be told; true if it cannot just now. */
bool writers_have_open(const struct visit *visit, int directory, const char *name);
