/* Takes a file's digest on a worker. */
#pragma once

#include "controlplane/steward/state.h"

enum {
    HEAD_DIVISOR = 64 /* of a file's size */
};

struct hashing;

/* `error` is 0 or the store's. */
typedef void hashed_fn(void *context, const struct digest *digest, int error);

struct hashing *hashing_start(struct steward *steward, const char *key, const struct item *item,
                              hashed_fn *done, void *context);
/*
 * The same for its head alone. Files whose heads differ are known
 * to differ at little cost.
 */
struct hashing *hashing_start_head(struct steward *steward, const char *key,
                                   const struct item *item, hashed_fn *done, void *context);
/* `done` will not run. */
void hashing_cancel(struct hashing *hashing);

/* For a worker: the digest of a file that has been described. See digester.h for `plain`. */
int hashing_digest(struct steward *steward, const struct store_description *file, bool plain,
                   const atomic_bool *cancelled, struct digest *digest);
