/* Guessing where a range of keys that has proved large can be split. */
#pragma once

#include "controlplane/store/s3/listing.h"

/*
 * Up to `most` names to list on from, in ascending order, that lie well beyond `page` and before
 * `upper`, which may be NULL. The caller unrefs them.
 */
GPtrArray *split_points(const struct listing *page, const char *upper, size_t most);
