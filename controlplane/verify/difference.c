/* How two portraits differ. */
#include "controlplane/verify/portrait.h"

#include <sys/stat.h>

bool portrait_same_shape(const struct item *one, const struct item *other)
{
    return one->type == other->type && item_bytes(one) == item_bytes(other);
}

static bool has_dropped(const struct portrait *target, enum dropped_kind kind)
{
    return target->dropped & (1U << kind);
}

static unsigned attributes_differ(const struct attributes *source, const struct portrait *target)
{
    const struct attributes *held = &target->attributes;
    uint32_t lost_bits = has_dropped(target, DROPPED_SETID) ? S_ISUID | S_ISGID : 0;
    unsigned difference = 0;

    if (((source->mode & ~lost_bits) != (held->mode & ~lost_bits) || held->mode & ~source->mode) &&
        source->type != ITEM_SYMLINK && !has_dropped(target, DROPPED_MODE))
        difference |= DIFFERS_IN_MODE;
    if ((source->owner != held->owner || source->group != held->group) &&
        !has_dropped(target, DROPPED_OWNER))
        difference |= DIFFERS_IN_OWNER;
    if ((source->modified.tv_sec != held->modified.tv_sec ||
         source->modified.tv_nsec != held->modified.tv_nsec) &&
        !has_dropped(target, DROPPED_TIME))
        difference |= DIFFERS_IN_TIME;
    return difference;
}

/* A replica leaves the system's xattrs in place where the source has none. */
static unsigned xattrs_differ(const uint64_t *source, const struct portrait *target)
{
    const uint64_t *held = target->xattrs;
    unsigned difference = 0;

    if ((source[XATTRS_OF_USERS] != held[XATTRS_OF_USERS] ||
         (source[XATTRS_OF_SYSTEM] != 0 && source[XATTRS_OF_SYSTEM] != held[XATTRS_OF_SYSTEM])) &&
        !has_dropped(target, DROPPED_XATTR))
        difference |= DIFFERS_IN_XATTRS;
    if (source[XATTRS_OF_ACLS] != held[XATTRS_OF_ACLS] && !has_dropped(target, DROPPED_ACL) &&
        !has_dropped(target, DROPPED_MODE))
        difference |= DIFFERS_IN_ACL;
    return difference;
}

static bool was_dropped_whole(enum item_type type, const struct portrait *target)
{
    return target->item.type == ITEM_ABSENT &&
           ((type == ITEM_DEVICE && has_dropped(target, DROPPED_DEVICE)) ||
            (type == ITEM_SOCKET && has_dropped(target, DROPPED_SOCKET)));
}

static bool contents_differ(const struct portrait *source, const struct portrait *target)
{
    return memcmp(&source->content, &target->content, sizeof(source->content)) != 0;
}

static unsigned tags_differ(const struct portrait *source, const struct portrait *target)
{
    bool is_excused = has_dropped(target, DROPPED_TAGS) || has_dropped(target, DROPPED_XATTR);

    return source->xattrs[XATTRS_OF_TAGS] != target->xattrs[XATTRS_OF_TAGS] && !is_excused
               ? DIFFERS_IN_TAGS
               : 0;
}

static unsigned objects_differ(const struct portrait *source, const struct portrait *target)
{
    const uint64_t *wanted = source->xattrs;
    const uint64_t *held = target->xattrs;
    unsigned difference = 0;

    /* For an object without a type, a server may guess any. */
    if ((wanted[XATTRS_OF_TYPE] != 0 && wanted[XATTRS_OF_TYPE] != held[XATTRS_OF_TYPE]) ||
        wanted[XATTRS_OF_HEADERS] != held[XATTRS_OF_HEADERS])
        difference |= DIFFERS_IN_HEADERS;
    if (wanted[XATTRS_OF_METADATA] != held[XATTRS_OF_METADATA])
        difference |= DIFFERS_IN_METADATA;
    if (has_dropped(target, DROPPED_XATTR))
        difference = 0;
    if (contents_differ(source, target))
        difference |= DIFFERS_IN_CONTENT;
    return difference | tags_differ(source, target);
}

static unsigned files_differ(const struct portrait *source, const struct portrait *target,
                             const struct pairing *pairing)
{
    enum item_type type = source->attributes.type;

    if (type != target->attributes.type)
        return DIFFERS_IN_TYPE;
    if (type == ITEM_FILE && source->attributes.size != target->attributes.size)
        return DIFFERS_IN_SIZE;

    unsigned difference = attributes_differ(&source->attributes, target) |
                          xattrs_differ(source->xattrs, target) | tags_differ(source, target);

    if ((type == ITEM_FILE || type == ITEM_SYMLINK) && contents_differ(source, target))
        difference |= type == ITEM_SYMLINK ? DIFFERS_IN_LINK_TARGET : DIFFERS_IN_CONTENT;
    if (source->unstated & (1U << DROPPED_OWNER))
        difference &= ~(unsigned)DIFFERS_IN_OWNER;
    /* In a writable tree, a directory's time follows the site's own writes too. */
    if (source->unstated & (1U << DROPPED_TIME) ||
        (type == ITEM_DIRECTORY && pairing->target_is_writable))
        difference &= ~(unsigned)DIFFERS_IN_TIME;
    return difference;
}

unsigned portraits_differ(const struct portrait *source, const struct portrait *target,
                          const struct pairing *pairing)
{
    enum item_type type = source->item.type;
    bool are_whole = source->whole && target->whole;

    if (source->error || target->error)
        return DIFFERENCE_UNKNOWN;
    if (are_whole && pairing_crosses(pairing))
        return files_differ(source, target, pairing);
    if (type != target->item.type)
        return was_dropped_whole(type, target) ? 0 : DIFFERS_IN_TYPE;
    if (type == ITEM_ABSENT)
        return 0;
    if (!portrait_same_shape(&source->item, &target->item))
        return DIFFERS_IN_SIZE;
    if (!are_whole)
        return DIFFERENCE_UNKNOWN;
    return pairing->source_is_flat ? objects_differ(source, target)
                                   : files_differ(source, target, pairing);
}

char *difference_text(unsigned difference)
{
    static const char *const names[] = {"type", "size",    "content",  "link target",
                                        "mode", "owner",   "mtime",    "xattrs",
                                        "ACL",  "headers", "metadata", "tags"};
    GString *text = g_string_new(NULL);

    for (size_t bit = 0; bit < G_N_ELEMENTS(names); bit++) {
        if (difference & (1U << bit))
            g_string_append_printf(text, "%s%s", text->len > 0 ? ", " : "", names[bit]);
    }
    return g_string_free(text, false);
}
