/* What the last scan of each part of a source could not look at. */
#pragma once

#include "controlplane/feed/scanner.h"

/* Forgets the scanner's failures among `keys`, and takes in those of `result`, if there is one. */
void scan_failures_replace(struct scanner *scanner, const GArray *keys,
                           const struct scan_result *result);
