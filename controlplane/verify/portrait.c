#include "controlplane/verify/portrait.h"

#include "controlplane/steward/hashing.h"
#include "controlplane/store/xattrs.h"

#include <sys/stat.h>

/* Of the keys that are described and hashed together. */
enum {
    GROUP_MAX = 64
};

struct sitting {
    struct steward *steward;
    bool plain;
    const atomic_bool *cancelled;
    struct chunk *buffer;
    size_t count;
    struct store_description descriptions[GROUP_MAX];
    struct portrait *portraits[GROUP_MAX];
};

static enum xattr_class class_of(const char *name)
{
    if (g_str_has_prefix(name, "user."))
        return XATTRS_OF_USERS;
    if (xattr_is_acl(name))
        return XATTRS_OF_ACLS;
    /* Each machine gives its own labels. */
    return strcmp(name, "security.selinux") == 0 ? XATTR_CLASSES : XATTRS_OF_SYSTEM;
}

static uint64_t hash_xattrs(struct bytes packed, enum xattr_class class)
{
    EVP_MD_CTX *context = NULL;
    struct xattr xattr;

    for (const uint8_t *start = packed.data; xattrs_next(&packed, &xattr); start = packed.data) {
        if (class_of(xattr.name) != class)
            continue;
        if (!context)
            context = sha256_begin();
        EVP_DigestUpdate(context, start, (size_t)(packed.data - start));
    }
    if (!context)
        return 0;

    struct sha256 sum = sha256_end(context);
    struct decoder in = decoder_over(&sum, sizeof(sum));

    return decode_word(&in) | 1;
}

static bool is_short(const struct item *item)
{
    return item_bytes(item) <= SHA256_SHORT_MAX;
}

/* A short file's hash is always plain, even if its holes kept its content from coming along. */
static void hash_by_reading(const struct sitting *sitting, const struct store_description *file,
                            struct portrait *portrait)
{
    struct digest digest;

    portrait->error =
        hashing_digest(sitting->steward, file, sitting->plain || is_short(&file->expected),
                       sitting->cancelled, &digest);
    memcpy(&portrait->content, digest.content, sizeof(portrait->content));
}

static void take_described(const struct sitting *sitting, size_t first, size_t end)
{
    struct bytes contents[GROUP_MAX];
    struct portrait *owners[GROUP_MAX];
    struct sha256 sums[GROUP_MAX];
    size_t count = 0;

    for (size_t i = first; i < end; i++) {
        const struct store_description *description = &sitting->descriptions[i];
        struct portrait *portrait = sitting->portraits[i];

        portrait->error = description->error;
        portrait->attributes = description->attributes;
        for (size_t class = 0; class < XATTR_CLASSES; class ++)
            portrait->xattrs[class] = hash_xattrs(description->xattrs, class);
        if (description->has_content) {
            owners[count] = portrait;
            contents[count++] = description->content;
        } else if (description->attributes.type == ITEM_FILE) {
            hash_by_reading(sitting, description, portrait);
        }
        portrait->whole = portrait->error == 0;
    }
    if (count == 0)
        return;
    sha256_many(contents, count, sums);
    for (size_t i = 0; i < count; i++)
        owners[i]->content = sums[i];
}

static void take_group(struct sitting *sitting)
{
    struct store *store = sitting->steward->store;

    for (size_t first = 0; first < sitting->count && !*sitting->cancelled;) {
        size_t room = CHUNK_CAPACITY;
        size_t end =
            first + store->calls->describe(store, sitting->descriptions + first,
                                           sitting->count - first, sitting->buffer->data, &room);

        take_described(sitting, first, end);
        first = end;
    }
    sitting->count = 0;
}

void portraits_take(struct steward *steward, const struct store_lookup *keys, const bool *wanted,
                    struct portrait *portraits, size_t count, bool plain,
                    const atomic_bool *cancelled)
{
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_CAPACITY);
    struct sitting sitting = {steward, plain, cancelled, .buffer = buffer};

    for (size_t i = 0; i < count; i++) {
        struct portrait *portrait = &portraits[i];

        if (!wanted[i] || portrait->whole || portrait->error || portrait->item.type == ITEM_ABSENT)
            continue;
        sitting.portraits[sitting.count] = portrait;
        sitting.descriptions[sitting.count++] =
            (struct store_description){keys[i].key, portrait->item,
                                       .want_content = is_short(&portrait->item), .is_fresh = true};
        if (sitting.count == GROUP_MAX)
            take_group(&sitting);
    }
    take_group(&sitting);
    chunk_unref(buffer);
}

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

unsigned portraits_differ(const struct portrait *source, const struct portrait *target,
                          bool target_is_writable)
{
    enum item_type type = source->item.type;

    if (source->error || target->error)
        return DIFFERENCE_UNKNOWN;
    if (type != target->item.type)
        return was_dropped_whole(type, target) ? 0 : DIFFERS_IN_TYPE;
    if (type == ITEM_ABSENT)
        return 0;
    if (!portrait_same_shape(&source->item, &target->item))
        return DIFFERS_IN_SIZE;
    if (!source->whole || !target->whole)
        return DIFFERENCE_UNKNOWN;

    unsigned difference =
        attributes_differ(&source->attributes, target) | xattrs_differ(source->xattrs, target);

    if (memcmp(&source->content, &target->content, sizeof(source->content)) != 0)
        difference |= type == ITEM_SYMLINK ? DIFFERS_IN_LINK_TARGET : DIFFERS_IN_CONTENT;
    /* There, a directory's time follows the site's own writes too. */
    if (type == ITEM_DIRECTORY && target_is_writable)
        difference &= ~(unsigned)DIFFERS_IN_TIME;
    return difference;
}

char *difference_text(unsigned difference)
{
    static const char *const names[] = {"type",  "size",  "content", "link target", "mode",
                                        "owner", "mtime", "xattrs",  "ACL"};
    GString *text = g_string_new(NULL);

    for (size_t bit = 0; bit < G_N_ELEMENTS(names); bit++) {
        if (difference & (1U << bit))
            g_string_append_printf(text, "%s%s", text->len > 0 ? ", " : "", names[bit]);
    }
    return g_string_free(text, false);
}
