/* A directory as a store. store.h states what these do. */
#pragma once

#include "controlplane/store/store.h"

bool dir_identify(const char *location, bool accepting, char **canonical, char **identity,
                  GError **error);
struct store *dir_open(const struct store_options *options);
