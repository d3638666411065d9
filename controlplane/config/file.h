/* HOME/config.json. Calls block. */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/config/home.h"

#include <jansson.h>

/* What the file holds. What is read is not yet validated. These two do not block. */
json_t *config_to_json(const struct config *config);
struct config *config_from_json(const json_t *root, GError **error);

/*
 * Sets `*config` to what is stored, not yet validated, or to NULL if there is no file. A file that
 * is damaged or of a newer version is an error, and is left as it is.
 */
bool config_load(const char *home, struct config **config, GError **error);

/*
 * Replaces the file in one step, durably. After a failure the file is `previous` still, which may
 * be NULL if there was none.
 */
bool config_save(const char *home, const struct config *config, const struct config *previous,
                 GError **error);

/* Would it fit in the file? Does not block. */
bool config_check_size(const struct config *config, GError **error);

/* For a home that has had stores, and must not pass for a new one. */
bool config_check_present(const struct home *home, GError **error);

/* Says that the file cannot be used, for `cause`, and what to do. Returns false. */
bool config_report_damage(const char *home, const char *cause, GError **error);
