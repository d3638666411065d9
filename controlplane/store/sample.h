/* A few keys as they were last seen, by which a store that bears no mark is recognised. */
#pragma once

#include "controlplane/store/store.h"

enum {
    SAMPLE_MAX = 64
};

struct sample {
    size_t count;
    char *keys[SAMPLE_MAX];
    struct item items[SAMPLE_MAX];
};

/* False if it is full. */
bool sample_add(struct sample *sample, const char *key, const struct item *item);
void sample_clear(struct sample *sample);

/* Does the store hold one of the keys unchanged? An empty sample fits any store. Blocks. */
bool sample_check(const struct sample *sample, struct store *store, GError **error);
