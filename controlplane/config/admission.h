/*
 * A store on its way in. Looking at a location may block for long, so a thread does it, in two
 * steps: it resolves the path, and, once nothing speaks against the store, readies the directory.
 */
#pragma once

#include "controlplane/config/settings.h"

enum admission_purpose {
    ADMISSION_ADDING,
    ADMISSION_RESETTING,   /* the store is a copy of one that is there, with its old id */
    ADMISSION_REDIRECTING, /* the same, with other options, by which it must still be reached */
};

/* Takes `store`. `sample` may be NULL. `done` runs once, possibly later. */
void admission_start(struct settings *settings, struct store_config *store,
                     enum admission_purpose purpose, const struct sample *sample,
                     settings_added_fn *done, void *context);

/* Asks the threads of all to stop. */
void admissions_interrupt(struct settings *settings);
/* Waits for them. Each `done` runs, with an error. */
void admissions_abort(struct settings *settings);
