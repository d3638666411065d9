/* What the configuration knows of volumes, without a look at any image. */
#pragma once

#include "controlplane/config/config.h"

bool config_check_volume(const struct store_config *store, GError **error);
/* For any other kind of store. */
bool config_check_no_volume_option(const struct store_config *store, GError **error);
/* For every task whose source and local targets exist, whatever their kind. */
bool config_check_volume_task(const struct task_config *task, const struct config *config,
                              GError **error);

/* How many copies of a volume must be in sync for it to take writes, the primary included. */
unsigned config_min_copies(const struct config *config, const char *store);

/*
 * What the operator must be told if `task` is added to `config`, or replaces the one of its name:
 * that writes will wait, or that it lies dormant. NULL if nothing. The caller g_free()s it.
 */
char *config_task_notice(const struct task_config *task, const struct config *config);
