/* What settings.c, admission.c and application.c share. */
#pragma once

#include "controlplane/config/settings.h"

struct settings {
    struct settings_options options;
    struct config *config;
    uint64_t revision;               /* counts the changes */
    struct settings_sharing sharing; /* empty, but in a cluster */
    bool remembered;
    GPtrArray *admissions;
    struct application *application; /* or NULL */
};

/* May it take the place of the present configuration? */
bool settings_check(const struct settings *settings, const struct config *candidate,
                    GError **error);
/* Takes `entry`. */
bool settings_commit_addition(struct settings *settings, const struct entry_kind *kind, void *entry,
                              GError **error);
/* Takes `candidate`. */
bool settings_commit(struct settings *settings, struct config *candidate, GError **error);
/* All of its checks. An error begins with the entry that is at fault, if one is. */
bool settings_rehearse(const struct settings *settings, const struct config *candidate,
                       GError **error);

bool settings_check_webhook(const struct settings *settings, const struct store_config *store,
                            GError **error);
/* Adds what a source must hold to be recognised when it is reached another way. */
bool settings_sample(const struct settings *settings, const struct store_config *store,
                     struct sample *sample, GError **error);
