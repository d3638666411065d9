/*
 * A file's digest, from its runs of data. It is the SHA-256 of the file's size and of the offset
 * and proof of each block that is not all zeros. So holes cost nothing, stored zeros equal holes,
 * and it gives away no more of the content than a hash. Without a key for the proofs it is *plain*:
 * the SHA-256 of all the bytes, which takes up to ten times as long.
 */
#pragma once

#include "controlplane/overwrite/message.h"

#include <stdatomic.h>

struct digester;

/* `key` must last as long. Once `cancelled` is set, the digest may be anything. */
struct digester *digester_new(uint64_t size, const struct proof_key *key,
                              const atomic_bool *cancelled);
/* Runs come in order, and lie within the size. */
void digester_add(struct digester *digester, uint64_t offset, struct bytes run);
/* Frees the digester. */
struct digest digester_finish(struct digester *digester);
