/* Webhooks' tokens. In a cluster only the member that made one has it; the others have its hash. */
#pragma once

#include "controlplane/config/config.h"

void config_renew_token(struct store_config *store);
/* In constant time. */
bool config_token_matches(const struct store_config *store, const char *given);

/* Leaves only hashes. */
void config_hide_tokens(struct config *config);
/* Puts back those of `known` that still match. */
void config_restore_tokens(struct config *config, const struct config *known);
