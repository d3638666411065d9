#include "controlplane/steward/renames.h"

#include "controlplane/catalog/names.h"
#include "controlplane/task/outflow.h"

/* A target that had a part in the earlier rename has the name after it. */
static bool follows_unheard_rename(const struct steward *steward, const struct record *old,
                                   const struct pedigree *tombstone)
{
    const struct origin *renamer = &tombstone->version.origin;
    bool by_same_store =
        origin_equal(&old->pedigree.version.origin, renamer) ||
        ((old->flags & RECORD_OWN) && origin_equal(renamer, &steward->catalog->origin));

    return (old->flags & RECORD_MOVED) && by_same_store &&
           outflow_none_has_taken(steward->outflow, old);
}

/* If no target has been told of the last rename, they all still have the name before it. */
unsigned rename_save(struct steward *steward, const char *key, const struct move *move,
                     unsigned flags)
{
    struct record old = catalog_get(steward->catalog, move->from);
    struct move earlier = follows_unheard_rename(steward, &old, &move->tombstone)
                              ? catalog_move(steward->catalog, move->from)
                              : (struct move){0};
    g_autofree const char *first_name = earlier.from;

    if (first_name && strcmp(first_name, key) == 0)
        return 0;
    catalog_set_move(steward->catalog, key, first_name ? &earlier : move);
    if (!first_name)
        return flags;
    return version_compare(&old.pedigree.version, &move->tombstone.parent) == 0 ? flags & old.flags
                                                                                : RECORD_MOVED;
}

bool rename_is_pending(const struct steward *steward, const struct record *record)
{
    return (record->flags & RECORD_MOVED) && !outflow_all_have_settled(steward->outflow, record);
}
