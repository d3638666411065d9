/* Versions and their ancestry. Pure: the caller supplies the time and the origin. */
#pragma once

#include "controlplane/base/codec.h"
#include "controlplane/store/item.h"

enum {
    LINEAGE_MAX = 64,
    VERSION_ENCODED = 24,
    PEDIGREE_ENCODED_MAX = 1 + 2 * VERSION_ENCODED,
    LINEAGE_ENCODED_MAX = 1 + LINEAGE_MAX * VERSION_ENCODED,
};

/*
 * One opening of one store, or one lease on some of its keys. Later ones sort higher.
 *
 * The members of a cluster share no catalog and no clock, but a key's leases follow each other and
 * each holder reads the source anew. So the origins of one *family*, a source, form one line of
 * descent: its versions compare by epoch before stamp, and the lower is an ancestor. An opening by
 * a single daemon whose `random` is the family takes its place among the leases by its time.
 */
struct origin {
    uint64_t opened_ns;
    uint64_t random;
};

/* All zeros is no version, and sorts below every other. */
struct version {
    uint64_t stamp;
    struct origin origin;
};

/* All that an offer says of ancestry. Its size is fixed. */
struct pedigree {
    struct version version;
    struct version parent;
    bool solo; /* the lineage is the version alone, and is not stored */
};

/*
 * The latest ancestor from each origin, or family. When it is full the oldest is forgotten, which
 * at worst keeps aside something that could have been overwritten.
 */
struct lineage {
    size_t count;
    struct version marks[LINEAGE_MAX];
};

bool origin_equal(const struct origin *a, const struct origin *b);
struct origin origin_of_lease(uint64_t family, uint64_t epoch);
bool origin_is_leased(const struct origin *origin);
uint64_t origin_epoch(const struct origin *origin);
/* Of two versions of a key from such origins, the lower is an ancestor of the higher. */
bool origins_are_kin(const struct origin *a, const struct origin *b);

int version_compare(const struct version *a, const struct version *b);
bool version_exists(const struct version *version);
/* By more than a century. The bound moves, so that there is always room to mint above the rest. */
bool version_is_far_ahead(const struct version *version, uint64_t now_ns);
struct edition version_edition(const struct version *version);
struct version version_of_edition(const struct edition *edition);

/*
 * The version for a change made at `changed_ns` to what had `replaced` (all zeros for a new key).
 */
struct pedigree version_mint(const struct pedigree *replaced, const struct origin *origin,
                             uint64_t changed_ns, uint64_t now_ns);

/* A copy with room for its marks alone, so nothing may be added to it. The caller g_free()s it. */
struct lineage *lineage_copy(const struct lineage *lineage);
void lineage_add(struct lineage *lineage, const struct version *version);
bool lineage_covers(const struct lineage *lineage, const struct version *version);

void origin_encode(struct encoder *out, const struct origin *origin);
struct origin origin_decode(struct decoder *in);
void version_encode(struct encoder *out, const struct version *version);
struct version version_decode(struct decoder *in);
void pedigree_encode(struct encoder *out, const struct pedigree *pedigree);
struct pedigree pedigree_decode(struct decoder *in);
void lineage_encode(struct encoder *out, const struct lineage *lineage);
void lineage_decode(struct decoder *in, struct lineage *lineage);
