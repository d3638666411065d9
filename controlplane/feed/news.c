#include "controlplane/feed/news.h"

#include "controlplane/catalog/nodes.h"

bool news_is_ruled_out(const struct record *known, const struct item *found, bool accepting)
{
    /* A link that is made within a tick of the last change need not move the ctime. */
    if (!item_matches(&known->item, found) ||
        (known->item.link_group == 0) != (found->link_group == 0))
        return false;
    if (known->item.fingerprint.details == 0 && found->fingerprint.details != 0)
        return false;
    if (!accepting || found->type == ITEM_ABSENT)
        return true;
    return found->type == ITEM_DIRECTORY ? known->appearance.sum != 0
                                         : known->item.fingerprint.changed_ns != 0;
}

static enum news news_of_directory(const struct record *known, const struct item *found,
                                   const struct appearance *seen)
{
    bool is_leftover = known->flags & RECORD_LEFTOVER;

    if (!nodes_same(&known->item, found))
        return appearance_is_placeholder(seen) ? NEWS_PLACEHOLDER : NEWS_CHANGE;
    if (is_leftover && appearance_is_placeholder(seen))
        return NEWS_FINGERPRINT;
    /* The store was a source when it was last seen; or it is left over, and is to be revived. */
    if (known->appearance.sum == 0)
        return !is_leftover && item_matches(&known->item, found) ? NEWS_FINGERPRINT : NEWS_CHANGE;
    if (known->appearance.sum != seen->sum)
        return NEWS_CHANGE;
    /* A new time alone is not worth taking from the other sites what could not be held here. */
    return appearance_equal(&known->appearance, seen) || known->dropped != 0 ? NEWS_FINGERPRINT
                                                                             : NEWS_TIME;
}

enum news news_of(const struct record *known, const struct item *found,
                  const struct appearance *seen, bool accepting)
{
    if (news_is_ruled_out(known, found, accepting))
        return NEWS_NONE;
    if (found->fingerprint.details != 0 && item_matches(&known->item, found))
        return NEWS_FINGERPRINT;
    if (!accepting)
        return NEWS_CHANGE;
    if (found->type == ITEM_DIRECTORY)
        return news_of_directory(known, found, seen);
    return known->item.fingerprint.changed_ns == 0 && item_matches(&known->item, found)
               ? NEWS_FINGERPRINT
               : NEWS_CHANGE;
}

bool news_is_a_change(enum news news, const struct record *known)
{
    return news == NEWS_PLACEHOLDER ? !record_is_tombstone(known) : news >= NEWS_TIME;
}
