/*
 * A file's digest, from its runs of data. It is the SHA-256 of the file's size and of the offset
 * and SHA-256 of each block that is not all zeros. So holes cost nothing, stored zeros equal holes,
 * and blocks are hashed side by side. A plain digest is the SHA-256 of all the bytes instead.
 */
#pragma once

#include "controlplane/overwrite/message.h"

#include <stdatomic.h>

struct digester;

/* Once `cancelled` is set, the digest may be anything. */
struct digester *digester_new(uint64_t size, bool plain, const atomic_bool *cancelled);
/* Runs come in order, and lie within the size. */
void digester_add(struct digester *digester, uint64_t offset, struct bytes run);
/* Frees the digester. */
struct digest digester_finish(struct digester *digester);
