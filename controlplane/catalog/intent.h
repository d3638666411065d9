/*
 * Intents: what a landing is about to publish. They are durable before anything becomes visible,
 * so that after a crash Spate's own writes can be told from a user's. The store's thread.
 */
#pragma once

#include "controlplane/catalog/catalog.h"
#include "controlplane/overwrite/rule.h"
#include "controlplane/store/store.h"

/* One key's change, as the store applies it and as the catalog will know it. */
struct change {
    struct store_op op;
    struct pedigree pedigree;
    struct lineage *lineage; /* owned; NULL if solo, or if the parent is held */
    struct link_mark link;
    struct move move;
    struct appearance appearance; /* of a directory, once it has landed */
    unsigned flags;               /* for its record */
    unsigned dropped_before;      /* on its way here */
    enum conflict_cause conflict;
    bool is_recovered; /* so the store may not know any more where it kept something aside */
};

void intent_save(struct catalog *catalog, uint64_t landing, struct change *const *changes,
                 size_t count);
void intent_drop(struct catalog *catalog, uint64_t landing);

/* Every saved change, without xattrs or content. The array frees them. */
GPtrArray *intents_load(struct catalog *catalog);
void intents_drop(struct catalog *catalog);
