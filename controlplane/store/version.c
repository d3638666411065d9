#include "controlplane/store/version.h"

enum {
    PEDIGREE_SOLO = 1,
    PEDIGREE_HAS_PARENT = 2,
};

bool origin_equal(const struct origin *a, const struct origin *b)
{
    return a->opened_ns == b->opened_ns && a->random == b->random;
}

struct origin origin_of_lease(uint64_t family, uint64_t epoch)
{
    return (struct origin){.opened_ns = epoch | ORIGIN_LEASED, .random = family};
}

bool origin_is_leased(const struct origin *origin)
{
    return origin->opened_ns & ORIGIN_LEASED;
}

uint64_t origin_epoch(const struct origin *origin)
{
    return origin->opened_ns & ~ORIGIN_LEASED;
}

bool origins_are_kin(const struct origin *a, const struct origin *b)
{
    return a->random == b->random &&
           (a->opened_ns == b->opened_ns || origin_is_leased(a) || origin_is_leased(b));
}

int version_compare(const struct version *a, const struct version *b)
{
    return edition_compare(&(struct edition){{a->stamp, a->origin.opened_ns, a->origin.random}},
                           &(struct edition){{b->stamp, b->origin.opened_ns, b->origin.random}});
}

struct edition version_edition(const struct version *version)
{
    return (struct edition){{version->stamp, version->origin.opened_ns, version->origin.random}};
}

struct version version_of_edition(const struct edition *edition)
{
    return (struct version){edition->words[0], {edition->words[1], edition->words[2]}};
}

bool version_exists(const struct version *version)
{
    return version->stamp != 0;
}

bool version_is_far_ahead(const struct version *version, uint64_t now_ns)
{
    const uint64_t century_ns = UINT64_C(36525) * G_TIME_SPAN_DAY * 1000;

    return version->stamp > now_ns + century_ns;
}

struct pedigree version_mint(const struct pedigree *replaced, const struct origin *origin,
                             uint64_t changed_ns, uint64_t now_ns)
{
    const struct version *parent = &replaced->version;
    uint64_t stamp = MAX(MIN(changed_ns, now_ns), parent->stamp + 1);

    return (struct pedigree){
        .version = {stamp, *origin},
        .parent = *parent,
        .solo =
            !version_exists(parent) || (replaced->solo && origins_are_kin(&parent->origin, origin)),
    };
}

struct lineage *lineage_copy(const struct lineage *lineage)
{
    return g_memdup2(lineage,
                     offsetof(struct lineage, marks) + lineage->count * sizeof(struct version));
}

void lineage_add(struct lineage *lineage, const struct version *version)
{
    size_t oldest = 0;

    for (size_t i = 0; i < lineage->count; i++) {
        struct version *mark = &lineage->marks[i];

        if (origins_are_kin(&mark->origin, &version->origin)) {
            if (version_compare(version, mark) > 0)
                *mark = *version;
            return;
        }
        if (mark->stamp < lineage->marks[oldest].stamp)
            oldest = i;
    }
    lineage->marks[lineage->count < LINEAGE_MAX ? lineage->count++ : oldest] = *version;
}

bool lineage_covers(const struct lineage *lineage, const struct version *version)
{
    for (size_t i = 0; i < lineage->count; i++) {
        if (origins_are_kin(&lineage->marks[i].origin, &version->origin) &&
            version_compare(&lineage->marks[i], version) >= 0)
            return true;
    }
    return false;
}

void origin_encode(struct encoder *out, const struct origin *origin)
{
    encode_word(out, origin->opened_ns);
    encode_word(out, origin->random);
}

struct origin origin_decode(struct decoder *in)
{
    struct origin origin;

    origin.opened_ns = decode_word(in);
    origin.random = decode_word(in);
    return origin;
}

void version_encode(struct encoder *out, const struct version *version)
{
    encode_word(out, version->stamp);
    origin_encode(out, &version->origin);
}

struct version version_decode(struct decoder *in)
{
    struct version version;

    version.stamp = decode_word(in);
    version.origin = origin_decode(in);
    return version;
}

void pedigree_encode(struct encoder *out, const struct pedigree *pedigree)
{
    bool has_parent = version_exists(&pedigree->parent);

    encode_byte(out, (pedigree->solo ? PEDIGREE_SOLO : 0) | (has_parent ? PEDIGREE_HAS_PARENT : 0));
    version_encode(out, &pedigree->version);
    if (has_parent)
        version_encode(out, &pedigree->parent);
}

struct pedigree pedigree_decode(struct decoder *in)
{
    uint8_t flags = decode_byte(in);
    struct pedigree pedigree = {.solo = flags & PEDIGREE_SOLO};

    pedigree.version = version_decode(in);
    if (flags & PEDIGREE_HAS_PARENT)
        pedigree.parent = version_decode(in);
    return pedigree;
}

void lineage_encode(struct encoder *out, const struct lineage *lineage)
{
    encode_number(out, lineage->count);
    for (size_t i = 0; i < lineage->count; i++)
        version_encode(out, &lineage->marks[i]);
}

void lineage_decode(struct decoder *in, struct lineage *lineage)
{
    lineage->count = decode_at_most(in, LINEAGE_MAX);
    for (size_t i = 0; i < lineage->count; i++)
        lineage->marks[i] = version_decode(in);
}
