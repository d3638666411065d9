/* The keys that sign requests, from the daemon's AWS variables and files. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Counted, and never changed. */
struct credentials {
    char *key_id;
    char *secret;
    char *token;     /* or NULL */
    char *origin;    /* where they are from, for messages */
    int64_t expires; /* seconds since 1970; 0 if they do not say */
};

struct keyring;

/* `profile` may be NULL. Touches nothing. */
struct keyring *keyring_new(const char *profile);
void keyring_free(struct keyring *keyring);

/*
 * The credentials of this moment, or NULL. `refused`, if not NULL, are some that a server has just
 * turned down. Any thread; may read files, or wait for a program.
 */
struct credentials *keyring_get(struct keyring *keyring, const struct credentials *refused,
                                GError **error);
/* Takes NULL too. */
void credentials_unref(struct credentials *credentials);
