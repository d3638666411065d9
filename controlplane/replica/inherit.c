#include "controlplane/replica/inherit.h"

#include "controlplane/store/xattrs.h"

static bool lacks(unsigned kinds, enum dropped_kind kind)
{
    return kinds >> kind & 1;
}

/* Where a group is dropped, it and the world get only what both had. Any other mode is a chmod. */
static bool has_same_mode(const struct offer *offer, uint32_t own)
{
    uint32_t offered = offer->attributes.mode & ACCESSPERMS;
    uint32_t common = own >> 3 & own & S_IRWXO;

    return (offer->move.from && offer->move.intact) || offered == (own & ACCESSPERMS) ||
           offered == ((own & S_IRWXU) | common << 3 | common);
}

static bool is_inherited(const char *name, const struct offer *offer, unsigned kinds)
{
    struct bytes offered;

    if (xattr_is_acl(name))
        return lacks(kinds, DROPPED_ACL);
    return lacks(kinds, DROPPED_XATTR) && !xattrs_find(offer->xattrs, name, &offered);
}

static void inherit_xattrs(struct arrival *arrival, struct bytes own, unsigned kinds)
{
    g_autoptr(GArray) merged = g_array_new(false, false, sizeof(struct xattr));
    struct xattr xattr;

    for (struct bytes rest = arrival->offer.xattrs; xattrs_next(&rest, &xattr);) {
        if (!is_inherited(xattr.name, &arrival->offer, kinds))
            g_array_append_val(merged, xattr);
    }
    while (xattrs_next(&own, &xattr)) {
        if (is_inherited(xattr.name, &arrival->offer, kinds))
            g_array_append_val(merged, xattr);
    }
    if (!arrival->xattrs)
        arrival->xattrs = g_byte_array_new();
    if (xattrs_pack(&g_array_index(merged, struct xattr, 0), merged->len, arrival->xattrs) == 0)
        arrival->change.op.xattrs = (struct bytes){arrival->xattrs->data, arrival->xattrs->len};
}

/* Setuid bits and capabilities do not pass to new content, just as a write clears them. */
static void take_over(struct arrival *arrival, const struct store_description *own, unsigned kinds)
{
    struct store_op *op = &arrival->change.op;
    uint32_t setid = S_ISUID | S_ISGID;

    if (op->kind == STORE_PUT && !store_op_copies(op))
        kinds &= ~(1U << DROPPED_SETID | 1U << DROPPED_XATTR);
    if (!has_same_mode(&arrival->offer, own->attributes.mode))
        kinds &= ~(1U << DROPPED_SETID | 1U << DROPPED_ACL | 1U << DROPPED_MODE);
    if (lacks(kinds, DROPPED_OWNER)) {
        op->attributes.owner = own->attributes.owner;
        op->attributes.group = own->attributes.group;
    }
    if (lacks(kinds, DROPPED_MODE) || lacks(kinds, DROPPED_ACL))
        op->attributes.mode = (op->attributes.mode & setid) | (own->attributes.mode & ~setid);
    if (lacks(kinds, DROPPED_SETID))
        op->attributes.mode |= own->attributes.mode & setid;
    if (lacks(kinds, DROPPED_XATTR) || lacks(kinds, DROPPED_ACL))
        inherit_xattrs(arrival, own->xattrs, kinds);
}

int inherit(struct steward *steward, struct arrival *arrival, const char *key,
            const struct record *held)
{
    struct change *change = &arrival->change;
    struct store_description own = {.key = key, .expected = held->item};
    unsigned kinds = arrival->offer.dropped & ~held->dropped & INHERITED_KINDS;
    size_t room = XATTRS_MAX + KEY_MAX;

    if (!arrival->offer.minted_so || kinds == 0 || record_is_tombstone(held) ||
        held->item.type != arrival->offer.attributes.type)
        return 0;
    uint8_t *buffer = g_malloc(room);
    if (steward->store->calls->describe(steward->store, &own, 1, buffer, &room) == 1 &&
        !own.error) {
        take_over(arrival, &own, kinds);
        change->dropped_before &= ~kinds;
        change->appearance =
            appearance_of(&change->op.attributes, change->op.xattrs, steward->privileged);
    }
    g_free(buffer);
    return store_error_may_pass(own.error) ? own.error : 0;
}
