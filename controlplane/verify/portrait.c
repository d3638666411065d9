#include "controlplane/verify/portrait.h"

#include "controlplane/steward/hashing.h"
#include "controlplane/store/forms.h"
#include "controlplane/store/xattrs.h"
#include "controlplane/verify/sheet.h"

#define NO_ID UINT32_MAX

enum {
    GROUP_MAX = 64, /* keys that are described together */
};

typedef enum xattr_class classifier_fn(const struct xattr *xattr);

struct sitting {
    struct steward *steward;
    const struct sheet *look;
    const atomic_bool *cancelled;
    struct chunk *buffer;
    size_t count;
    struct store_description descriptions[GROUP_MAX];
    struct portrait *portraits[GROUP_MAX];
};

static enum xattr_class class_in_file(const struct xattr *xattr)
{
    const char *name = xattr->name;

    if (strcmp(name, FORM_TAGS_XATTR) == 0)
        return XATTRS_OF_TAGS;
    if (g_str_has_prefix(name, "user."))
        return XATTRS_OF_USERS;
    if (xattr_is_acl(name))
        return XATTRS_OF_ACLS;
    /* Each machine gives its own labels. */
    return strcmp(name, "security.selinux") == 0 ? XATTR_CLASSES : XATTRS_OF_SYSTEM;
}

static enum xattr_class class_in_object(const struct xattr *xattr)
{
    if (strcmp(xattr->name, FORM_TAGS_XATTR) == 0)
        return XATTRS_OF_TAGS;
    if (strcmp(xattr->name, FORM_TYPE_XATTR) == 0)
        return form_is_default_type(xattr) ? XATTR_CLASSES : XATTRS_OF_TYPE;

    g_autofree char *header = form_header_of_xattr(xattr->name, (struct bytes){0});

    return header && !g_str_has_prefix(header, FORM_METADATA_PREFIX) ? XATTRS_OF_HEADERS
                                                                     : XATTRS_OF_METADATA;
}

static uint64_t hash_xattrs(struct bytes packed, classifier_fn *class_of, enum xattr_class class)
{
    EVP_MD_CTX *context = NULL;
    struct xattr xattr;

    for (const uint8_t *start = packed.data; xattrs_next(&packed, &xattr); start = packed.data) {
        if (class_of(&xattr) != class)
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

static void take_file(struct portrait *portrait, const struct attributes *attributes,
                      struct bytes xattrs)
{
    portrait->attributes = *attributes;
    for (size_t class = 0; class <= XATTRS_OF_TAGS; class ++)
        portrait->xattrs[class] = hash_xattrs(xattrs, class_in_file, class);
}

/* One that can be no file is left with the type ITEM_ABSENT. */
static void take_object(struct portrait *portrait, const struct store_description *object)
{
    g_autoptr(GByteArray) xattrs = g_byte_array_new();
    struct guise file = {.xattrs = xattrs};
    struct attributes timeless = {ITEM_FILE, .modified.tv_nsec = -1,
                                  .size = object->attributes.size};

    portrait->item.fingerprint.details = object->details;
    for (size_t class = XATTRS_OF_TAGS; class < XATTR_CLASSES; class ++)
        portrait->xattrs[class] = hash_xattrs(object->xattrs, class_in_object, class);
    if (form_file(object->key, &timeless, object->xattrs, NO_ID, NO_ID, &file) < 0)
        return;
    if (file.attributes.owner == NO_ID || file.attributes.group == NO_ID)
        portrait->unstated |= 1U << DROPPED_OWNER;
    if (file.attributes.modified.tv_nsec < 0) {
        portrait->unstated |= 1U << DROPPED_TIME;
        file.attributes.modified.tv_nsec = 0;
    }
    take_file(portrait, &file.attributes, (struct bytes){xattrs->data, xattrs->len});
}

bool portrait_is_short(const struct item *item)
{
    return item_bytes(item) <= PUSH_MAX;
}

static int take_content(const struct sitting *sitting, const struct store_description *file,
                        struct portrait *portrait)
{
    const struct sheet *look = sitting->look;
    struct digest digest;

    if (!file->has_content && file->attributes.type != ITEM_FILE)
        return 0;
    int error =
        hashing_digest(sitting->steward, file, look->flags & SHEET_PLAIN ? NULL : &look->key,
                       sitting->cancelled, &digest);

    memcpy(&portrait->content, digest.content, sizeof(portrait->content));
    return error;
}

static void take_described(const struct sitting *sitting, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        const struct store_description *description = &sitting->descriptions[i];
        struct portrait *portrait = sitting->portraits[i];

        portrait->error = description->error;
        if (portrait->error)
            continue;
        if (sitting->steward->store->is_flat)
            take_object(portrait, description);
        else
            take_file(portrait, &description->attributes, description->xattrs);
        portrait->error = take_content(sitting, description, portrait);
        portrait->whole = portrait->error == 0;
    }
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

void portraits_take(struct steward *steward, const struct sheet *look, const bool *wanted,
                    struct portrait *portraits, const atomic_bool *cancelled)
{
    struct chunk *buffer = chunk_take(dataplane_send_pool(steward->host.dataplane), CHUNK_CAPACITY);
    struct sitting sitting = {steward, look, cancelled, .buffer = buffer};

    for (size_t i = 0; i < look->count; i++) {
        struct portrait *portrait = &portraits[i];

        if (!wanted[i] || portrait->whole || portrait->error || portrait->item.type == ITEM_ABSENT)
            continue;

        bool is_short = portrait_is_short(&portrait->item);

        sitting.portraits[sitting.count] = portrait;
        sitting.descriptions[sitting.count++] = (struct store_description){
            look->keys[i].key, portrait->item, .want_content = is_short, .is_fresh = true,
            .is_hasty = is_short && !(look->flags & SHEET_CLOSELY)};
        if (sitting.count == GROUP_MAX)
            take_group(&sitting);
    }
    take_group(&sitting);
    chunk_unref(buffer);
}
