/* What the configuration knows of buckets: all without a word to any server. */
#pragma once

#include "controlplane/config/config.h"

/* An error never repeats a URL, which may hold a secret. */
bool config_check_bucket(const struct store_config *store, GError **error);
/* The name of one that is given, or NULL. */
const char *config_first_bucket_option(const struct store_config *store);
/* For a directory. */
bool config_check_no_bucket_option(const struct store_config *store, GError **error);

bool config_same_access(const struct store_config *one, const struct store_config *other);
/* Can a key be reached in both? False unless both are buckets. May read the daemon's AWS files. */
bool config_buckets_overlap(const struct store_config *one, const struct store_config *other);
