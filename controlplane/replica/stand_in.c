#include "controlplane/replica/stand_in.h"

/* A user who rewrites an object may keep its metadata. */
bool stand_in_is_of_family(const struct store_lookup *found, uint64_t family)
{
    const struct imprint *imprint = &found->imprint;
    struct version imprinted = version_of_edition(&imprint->edition);

    return found->item.type == ITEM_FILE && version_exists(&imprinted) &&
           imprinted.origin.random == family &&
           (!imprint->has_same_etag || etag_id(&imprint->etag) == found->item.fingerprint.id);
}

struct record stand_in_record(const struct record *held, const struct store_lookup *found,
                              const struct pedigree *offered)
{
    const struct version *recorded = &held->pedigree.version;
    struct version imprinted = version_of_edition(&found->imprint.edition);

    if (!origin_is_leased(&offered->version.origin) ||
        !stand_in_is_of_family(found, offered->version.origin.random) ||
        version_compare(&offered->version, recorded) < 0)
        return *held;
    /* An adoption leaves the imprint as it was, so the record may be ahead of it. */
    if (item_matches(&held->item, &found->item) && version_compare(&imprinted, recorded) <= 0)
        return *held;
    /* The offered version itself is to be adopted, so that the catalog learns of it. */
    if (version_compare(&imprinted, &offered->version) == 0)
        imprinted = offered->parent;
    return (struct record){.pedigree = {imprinted, .solo = true}, .item = found->item};
}
