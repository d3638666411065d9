/*
 * The value of OBJECT_IMPRINT_HEADER, in base64: a version, the edition, the source's time and
 * ETag, flags, and a checksum of these with the key, the size and the object's own count of parts.
 */
#pragma once

#include "controlplane/store/store.h"

enum {
    IMPRINT_LENGTH = 88
};

/* The caller g_free()s it. */
char *imprint_write(const struct store_op *op, uint32_t parts);

/* Only if it is the imprint of this object does it give anything, and true. */
bool imprint_read(const char *text, const char *key, uint64_t size, uint32_t parts,
                  struct imprint *imprint, struct timespec *modified);
