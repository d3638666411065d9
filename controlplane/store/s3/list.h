/* The store's `list`, over any source of pages. */
#pragma once

#include "controlplane/store/s3/listing.h"

typedef void listings_fetch_fn(struct bucket *bucket, struct listing *listings, size_t count);

int list_in_ranges(struct bucket *bucket, listings_fetch_fn *fetch, struct store_page *page);
