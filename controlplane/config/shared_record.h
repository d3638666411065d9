/*
 * One revision of a site's configuration, as it stands in NATS and in each member's home. It holds
 * no secret. Constant, and counted; any thread.
 */
#pragma once

#include "controlplane/config/config.h"
#include "crypto/site_key.h"

enum {
    SHARED_RECORD_KIB_MAX = 512
};

struct shared_record {
    uint64_t lineage; /* random; all revisions that come from one founding have the same */
    /* 1 while nothing was ever set up. Then a time in µs, so that it also rises if NATS forgets. */
    uint64_t revision;
    char key[PUBLIC_KEY_WORD_SIZE]; /* the site's */
    struct config *config;
    char *text;
};

/* These two fail for what a cluster cannot do, and past the limit. */
struct shared_record *shared_record_found(const struct config *config, const char *key,
                                          GError **error);
struct shared_record *shared_record_follow(const struct shared_record *last,
                                           const struct config *config, GError **error);

/* Trusts nothing. The error reads on from the record's name. `is_newer` tells a newer format from
 * damage. */
struct shared_record *shared_record_parse(const char *text, size_t length, const char *site,
                                          bool *is_newer, GError **error);

struct shared_record *shared_record_ref(struct shared_record *record);
void shared_record_unref(struct shared_record *record);

typedef struct shared_record owned_record;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(owned_record, shared_record_unref)

enum precedence {
    SHARED_STANDS,
    OWN_STANDS,
    NEITHER_STANDS, /* each has settings that the other never knew */
};

enum precedence shared_record_compare(const struct shared_record *own,
                                      const struct shared_record *shared);
