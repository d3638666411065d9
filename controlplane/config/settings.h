/*
 * The configuration of a running site. A change is validated, made durable and only then announced;
 * one that fails changes nothing. Control thread only.
 */
#pragma once

#include "controlplane/config/entry.h"

#include <event2/event.h>

struct application;
struct sample;
struct settings;

struct settings_options {
    struct event_base *base;
    const char *home; /* resolved */
    const char *site; /* NULL for the remembered name, or else the host's */
    const char *own_key;
    void (*changed)(void *context, const struct config *config);
    /* Adds some of the keys that a store is known to hold. */
    bool (*sample)(void *context, const char *store, struct sample *sample, GError **error);
    void *context;
    bool has_http;
    bool needs_site; /* the host's name will not do */
};

/* Loads and validates, and writes nothing. The options' strings must outlive it. */
struct settings *settings_open(const struct settings_options *options, GError **error);

/* In a cluster, a change is durable once it is shared, and the home has only a copy. */
struct settings_sharing {
    bool (*may_change)(void *context, GError **error);
    bool (*share)(void *context, const struct config *candidate, GError **error);
    void *context;
};

/* From now on, what a cluster cannot do is refused. */
void settings_share(struct settings *settings, const struct settings_sharing *sharing);

/* Takes a copy of a valid configuration that the cluster has, with the tokens that are known here.
 */
void settings_adopt(struct settings *settings, const struct config *shared);

/* Saves the configuration of a first start. */
bool settings_remember(struct settings *settings, GError **error);

/* Waits for stores being added or reset, and drops them; their `done` runs, with an error. */
void settings_free(struct settings *settings);

/* Valid until the next change. */
const struct config *settings_config(const struct settings *settings);

/* `entry` is NULL after a failure. Both are valid during the call. */
typedef void settings_added_fn(void *context, const void *entry, const GError *error);

/* Takes `entry`. `done` runs once: for a store possibly later, and for the others at once. */
void settings_add(struct settings *settings, const struct entry_kind *kind, void *entry,
                  settings_added_fn *done, void *context);

/* Its checks, for a peer or a task. Normalizes `entry`, but changes and takes nothing. */
bool settings_check_addition(const struct settings *settings, const struct entry_kind *kind,
                             void *entry, GError **error);

/*
 * Takes whatever is at the location of `store` as a new store with the same name, options and
 * tasks. It is one of the configuration's, or for a volume a copy with a valid `size` and
 * `overwrite` of its own. `done` runs once, possibly later.
 */
void settings_reset_store(struct settings *settings, const struct store_config *store,
                          settings_added_fn *done, void *context);

/* Takes `entry`, which replaces the one of its name. Returns it as stored, or NULL. */
const void *settings_replace(struct settings *settings, const struct entry_kind *kind, void *entry,
                             GError **error);

/*
 * The same for an operator's change. `done` runs once; later if a bucket is to be reached another
 * way, since that is tried first. A source must then have one of the keys of `sample`; NULL is for
 * one from this daemon's own catalog.
 */
void settings_set(struct settings *settings, const struct entry_kind *kind, void *entry,
                  const struct sample *sample, settings_added_fn *done, void *context);

/*
 * As settings_replace(), for a store that is there, and whose role may change. Whoever asks has
 * seen to it that the store is fit for that.
 */
bool settings_change_role(struct settings *settings, struct store_config *store, GError **error);
/* Would that be valid? Changes and takes nothing. */
bool settings_check_role(const struct settings *settings, const struct store_config *store,
                         GError **error);

bool settings_remove(struct settings *settings, const struct entry_kind *kind, const char *name,
                     GError **error);
