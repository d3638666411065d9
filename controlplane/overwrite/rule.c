#include "controlplane/overwrite/rule.h"

bool overwrite_is_foreign(const struct evidence *evidence)
{
    /* A directory's fingerprint moves with every child, and it has no content of its own. */
    if (evidence->found.type == ITEM_DIRECTORY)
        return evidence->held_item.type != ITEM_DIRECTORY || evidence->redressed ||
               evidence->held_is_suspect;
    return !item_matches(&evidence->held_item, &evidence->found) ||
           (evidence->held_is_suspect && evidence->found.type != ITEM_ABSENT);
}

static bool holds_it_or_parent(const struct evidence *evidence)
{
    const struct pedigree *offered = &evidence->offer->pedigree;

    return version_compare(&evidence->held, &offered->parent) == 0 ||
           version_compare(&evidence->held, &offered->version) == 0;
}

static bool holds_ancestor(const struct evidence *evidence)
{
    const struct pedigree *offered = &evidence->offer->pedigree;

    if (holds_it_or_parent(evidence))
        return true;
    if (offered->solo)
        return origins_are_kin(&evidence->held.origin, &offered->version.origin);
    return lineage_covers(evidence->lineage, &evidence->held);
}

static enum conflict_cause conflict_with_found(const struct evidence *evidence)
{
    enum item_type found = evidence->found.type;
    bool offers_directory = evidence->offer->attributes.type == ITEM_DIRECTORY;

    if (found == ITEM_ABSENT || (found == ITEM_DIRECTORY && offers_directory))
        return CONFLICT_NONE;
    /* Where deletes travel an empty directory just goes; the store keeps one that is not. */
    if (found == ITEM_DIRECTORY)
        return evidence->deletes ? CONFLICT_NONE : CONFLICT_IN_THE_WAY;
    if (offers_directory && !evidence->deletes)
        return CONFLICT_IN_THE_WAY;
    if (overwrite_is_foreign(evidence))
        return CONFLICT_FOREIGN;
    return holds_ancestor(evidence) ? CONFLICT_NONE : CONFLICT_NO_ANCESTOR;
}

static uint64_t item_size(const struct item *item)
{
    return item->type == ITEM_FIFO ? 0 : item->fingerprint.size;
}

static bool could_be_same(const struct evidence *evidence)
{
    const struct attributes *offered = &evidence->offer->attributes;

    return evidence->found.type == offered->type && item_size(&evidence->found) == offered->size;
}

/*
 * Attributes set in place show under every name of the file. That is right only while those names
 * are still one file at the source, and a new time would make the others look foreign.
 */
static bool can_take_attributes(const struct offer *offer, const struct item *file,
                                uint64_t held_link_group)
{
    return file->link_group == 0 ||
           (offer->link.group != 0 && offer->link.group == held_link_group &&
            file->fingerprint.modified_ns == wrapped_ns(offer->attributes.modified));
}

static bool can_adopt_in_place(const struct evidence *evidence)
{
    return can_take_attributes(evidence->offer, &evidence->found,
                               overwrite_is_foreign(evidence) ? 0 : evidence->held_link_group);
}

/* An earlier version will do, where it is known that the renamed one descends from it. */
static bool is_renamed_or_ancestor(const struct version *held, const struct pedigree *tombstone)
{
    int order = version_compare(held, &tombstone->parent);

    return order == 0 || (order < 0 && tombstone->solo &&
                          origins_are_kin(&held->origin, &tombstone->parent.origin));
}

bool overwrite_holds_old_name(const struct evidence *evidence)
{
    const struct move *move = &evidence->offer->move;
    const struct old_name *old = &evidence->old_name;

    return move->from && old->found.type != ITEM_ABSENT && old->found.type != ITEM_DIRECTORY &&
           item_matches(&old->held_item, &old->found) &&
           is_renamed_or_ancestor(&old->held, &move->tombstone);
}

bool overwrite_can_vacate(const struct evidence *evidence)
{
    return !evidence->offer->move.is_copy && overwrite_holds_old_name(evidence);
}

/* A copy shares nothing with other names, and is needless where the content is at hand. */
static bool can_use_old_name(const struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;
    const struct old_name *old = &evidence->old_name;

    if (offer->move.is_copy)
        return !evidence->has_sibling && !offer->has_content;
    return can_take_attributes(offer, &old->found, old->held_link_group) &&
           (!evidence->has_sibling || evidence->sibling_id == old->found.fingerprint.id);
}

static enum likeness likeness_of_old_name(const struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;
    const struct old_name *old = &evidence->old_name;

    if (!overwrite_holds_old_name(evidence) || old->found.type != offer->attributes.type ||
        item_size(&old->found) != offer->attributes.size || !can_use_old_name(evidence))
        return LIKENESS_DIFFERENT;
    if (evidence->has_sibling ||
        (offer->move.intact && version_compare(&old->held, &offer->move.tombstone.parent) == 0))
        return LIKENESS_SAME;
    return old->likeness;
}

static struct ruling rule_on_content(const struct evidence *evidence)
{
    enum conflict_cause conflict = conflict_with_found(evidence);
    enum step replace = evidence->has_sibling ? STEP_LINK : STEP_TRANSFER;

    /* What is in the way may be the same content, and then is no conflict. */
    if (conflict == CONFLICT_NONE || !could_be_same(evidence)) {
        enum likeness old_name = likeness_of_old_name(evidence);

        if (old_name == LIKENESS_UNKNOWN)
            return (struct ruling){STEP_COMPARE_OLD_NAME, CONFLICT_NONE};
        if (old_name == LIKENESS_SAME)
            return (struct ruling){evidence->offer->move.is_copy ? STEP_COPY_OLD_NAME : STEP_MOVE,
                                   conflict};
    }
    if (!could_be_same(evidence) || evidence->likeness == LIKENESS_DIFFERENT)
        return (struct ruling){replace, conflict};
    if (evidence->has_sibling && conflict == CONFLICT_NONE)
        return (struct ruling){STEP_LINK, CONFLICT_NONE};
    if (evidence->likeness == LIKENESS_UNKNOWN)
        return (struct ruling){STEP_COMPARE, CONFLICT_NONE};

    /* Equal content is no conflict. A seeded copy keeps its holes; our own follows the source's. */
    if (evidence->has_sibling ||
        (evidence->likeness == LIKENESS_SAME_BUT_HOLES && conflict == CONFLICT_NONE))
        return (struct ruling){replace, CONFLICT_NONE};
    if (can_adopt_in_place(evidence))
        return (struct ruling){STEP_ADOPT, CONFLICT_NONE};
    return (struct ruling){evidence->offer->has_content ? STEP_TRANSFER : STEP_COPY, CONFLICT_NONE};
}

/* What no master sent is an extra, and stays. A directory goes only if it is empty. */
static struct ruling rule_on_tombstone(const struct evidence *evidence)
{
    enum item_type found = evidence->found.type;

    if (found == ITEM_DIRECTORY && (evidence->deletes || evidence->offer->vacated))
        return (struct ruling){STEP_REMOVE, CONFLICT_NONE};
    /* Left over under a stranger's tombstone, it would pass for an ancestor of what follows that.
     */
    if (found != ITEM_ABSENT && found != ITEM_DIRECTORY && !evidence->deletes &&
        !overwrite_is_foreign(evidence) && !holds_ancestor(evidence))
        return (struct ruling){STEP_DUPLICATE, CONFLICT_NONE};
    if (found == ITEM_ABSENT || !evidence->deletes || evidence->held_item.type == ITEM_ABSENT)
        return (struct ruling){STEP_RECORD, CONFLICT_NONE};
    return (struct ruling){STEP_REMOVE, conflict_with_found(evidence)};
}

bool overwrite_may_replace(const struct evidence *evidence)
{
    return !overwrite_is_foreign(evidence) && holds_ancestor(evidence);
}

/* What was dropped may be allowed by now, and so may a delete that was not carried out. */
static bool stands_as_offered(const struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;

    if (overwrite_is_foreign(evidence) || (evidence->held_dropped & ~offer->dropped))
        return false;
    return offer->attributes.type != ITEM_ABSENT || evidence->found.type == ITEM_ABSENT;
}

/* A key that outlived its directory has brought that back, with no attributes but these. */
static bool dresses_placeholder(const struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;

    return (offer->attributes.type == ITEM_DIRECTORY || offer->is_left_over) &&
           evidence->held_is_tombstone && evidence->is_placeholder;
}

struct ruling overwrite_rule(const struct evidence *evidence)
{
    const struct offer *offer = evidence->offer;
    int order = version_compare(&offer->pedigree.version, &evidence->held);

    if (order < 0)
        return (struct ruling){dresses_placeholder(evidence) ? STEP_LEFTOVER : STEP_NEWER,
                               CONFLICT_NONE};
    if (order > 0 && evidence->has_unminted_change)
        return (struct ruling){STEP_MINT, CONFLICT_NONE};
    /* A local change descends from the version that it was made to. */
    if (order == 0 && (evidence->has_unminted_change || stands_as_offered(evidence)))
        return (struct ruling){overwrite_can_vacate(evidence) ? STEP_VACATE : STEP_DUPLICATE,
                               CONFLICT_NONE};
    if (!holds_it_or_parent(evidence) && !offer->pedigree.solo && !evidence->lineage)
        return (struct ruling){STEP_QUERY, CONFLICT_NONE};

    switch (offer->attributes.type) {
    case ITEM_ABSENT:
        if (dresses_placeholder(evidence))
            return (struct ruling){STEP_LEFTOVER, CONFLICT_NONE};
        return rule_on_tombstone(evidence);
    case ITEM_DIRECTORY:
        return (struct ruling){STEP_DIRECTORY, conflict_with_found(evidence)};
    case ITEM_DEVICE:
    case ITEM_SOCKET:
        return (struct ruling){STEP_RECORD, CONFLICT_NONE};
    default:
        return rule_on_content(evidence);
    }
}
