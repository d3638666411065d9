/* Takes a file's digest on a worker. */
#pragma once

#include "controlplane/steward/state.h"

enum {
    HEAD_DIVISOR = 64 /* of a file's size */
};

struct hashing;

/* `error` is 0 or the store's. */
typedef void hashed_fn(void *context, const struct digest *digest, int error);

struct proof_key hashing_draw_key(void);

/* The digests of two files' heads can show at little cost that they differ. */
struct hashing *hashing_start(struct steward *steward, const char *key, const struct item *item,
                              const struct digest_request *request, hashed_fn *done, void *context);
/* `done` will not run. */
void hashing_cancel(struct hashing *hashing);

/* For a worker: the digest of a file that has been described. See digester.h for `key`. */
int hashing_digest(struct steward *steward, const struct store_description *file,
                   const struct proof_key *key, const atomic_bool *cancelled,
                   struct digest *digest);
