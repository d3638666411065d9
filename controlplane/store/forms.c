#include "controlplane/store/forms.h"

#include "controlplane/store/dir/acl.h"
#include "controlplane/store/errors.h"
#include "controlplane/store/form_values.h"

#include <errno.h>

/* Holds the xattrs that a bucket cannot hold as they are, packed, in base64. */
#define BUNDLE_XATTR "user.spate-xattrs"

enum {
    METADATA_MAX = 2048 - 160, /* S3's bound on names and values, less room for the imprint */
    LINK_TARGET_MAX = 4095,
};

/* An attribute gives way to a user's value under its name that could not be taken for it. */
static const struct {
    const char *name;
    const char *spare_name;
} attribute_xattrs[FORM_ATTRIBUTES] = {
    [FORM_MODE] = {"user.mode", "user.spate-mode"},
    [FORM_OWNER] = {"user.uid", "user.spate-uid"},
    [FORM_GROUP] = {"user.gid", "user.spate-gid"},
    [FORM_TIME] = {"user.mtime", "user.spate-mtime"},
};

enum form form_of_type(enum item_type type)
{
    if (type == ITEM_DIRECTORY)
        return FORM_MARKER;
    return type == ITEM_SYMLINK ? FORM_LINK : FORM_PLAIN;
}

enum form form_of_object(const char *name)
{
    const char *slash = strrchr(name, '/');
    const char *last = slash ? slash + 1 : name;

    if ((slash && last[0] == '\0') || strcmp(name, FORM_ROOT_MARKER) == 0)
        return FORM_MARKER;
    return last[0] != '\0' && g_str_has_suffix(last + 1, FORM_LINK_SUFFIX) ? FORM_LINK : FORM_PLAIN;
}

bool form_has_object(const char *key, enum form form)
{
    return g_utf8_validate(key, -1, NULL) && (form != FORM_PLAIN || form_of_object(key) == form);
}

static const char *suffix_of(enum form form)
{
    if (form == FORM_MARKER)
        return "/";
    return form == FORM_LINK ? FORM_LINK_SUFFIX : "";
}

char *form_object_name(const char *key, enum form form)
{
    if (key[0] == '\0')
        return g_strdup(form == FORM_MARKER ? FORM_ROOT_MARKER : "");
    return g_strconcat(key, suffix_of(form), NULL);
}

char *form_tree_key(const char *name)
{
    if (strcmp(name, FORM_ROOT_MARKER) == 0)
        return g_strdup("");
    /* Only the root's own marker may stand for the root. */
    if (strcmp(name, "/") == 0)
        return g_strdup(name);
    return g_strndup(name, strlen(name) - strlen(suffix_of(form_of_object(name))));
}

static struct bytes bytes_of_text(const char *text)
{
    return (struct bytes){(const uint8_t *)text, strlen(text)};
}

static bool spells(struct bytes value, const char *text)
{
    return value.length == strlen(text) && memcmp(value.data, text, value.length) == 0;
}

bool form_is_default_type(const struct xattr *xattr)
{
    return strcmp(xattr->name, FORM_TYPE_XATTR) == 0 &&
           (spells(xattr->value, FORM_NO_TYPE) ||
            spells(xattr->value, "application/octet-stream") ||
            spells(xattr->value, "httpd/unix-directory"));
}

static bool names_no_type(const struct xattr *xattr)
{
    return strcmp(xattr->name, FORM_TYPE_XATTR) == 0 && spells(xattr->value, FORM_NO_TYPE);
}

static GArray *list_new(void)
{
    return g_array_new(false, false, sizeof(struct xattr));
}

static struct xattr *list_at(GArray *list, unsigned index)
{
    return (struct xattr *)(void *)list->data + index;
}

static int list_find(GArray *list, const char *name)
{
    for (unsigned i = 0; i < list->len; i++) {
        if (strcmp(list_at(list, i)->name, name) == 0)
            return (int)i;
    }
    return -1;
}

static void list_add(GArray *list, const char *name, struct bytes value)
{
    g_array_append_vals(list, &(struct xattr){name, value}, 1);
}

static int list_pack(GArray *list, GByteArray *packed)
{
    return xattrs_pack((struct xattr *)(void *)list->data, list->len, packed) < 0 ? -EBADMSG : 0;
}

/* What is known of the file before the object's metadata is read. */
static struct attributes bare_file(enum form form, const struct attributes *object)
{
    static const struct attributes bare[FORMS] = {
        [FORM_PLAIN] = {.type = ITEM_FILE, .mode = 0644},
        [FORM_MARKER] = {.type = ITEM_DIRECTORY, .mode = 0755},
        [FORM_LINK] = {.type = ITEM_SYMLINK, .mode = 0777},
    };
    struct attributes file = bare[form];

    file.modified = object->modified;
    file.size = object->size;
    file.sparse = object->sparse && form == FORM_PLAIN;
    return file;
}

/* A file's xattrs on their way into an object. */
struct sorting {
    GArray *open;    /* held as they are */
    GArray *bundled; /* in BUNDLE_XATTR */
    struct form_text attributes[FORM_ATTRIBUTES];
};

/* Would form_file() take it for something else than an xattr? */
static bool is_mistakable(const struct xattr *xattr, const struct attributes *file)
{
    for (enum form_attribute which = 0; which < FORM_ATTRIBUTES; which++) {
        if (strcmp(xattr->name, attribute_xattrs[which].name) == 0) {
            struct attributes read = bare_file(form_of_type(file->type), file);
            return form_attribute_parse(which, xattr->value, &read);
        }
    }
    return g_str_has_prefix(xattr->name, "user.spate-") || names_no_type(xattr);
}

static size_t open_cost(const struct xattr *xattr)
{
    g_autofree char *header = form_header_of_xattr(xattr->name, xattr->value);

    return g_str_has_prefix(header, FORM_METADATA_PREFIX) ? strlen(header) + xattr->value.length
                                                          : 0;
}

/* Its share of the base64, rounded up. */
static size_t bundled_cost(const struct xattr *xattr)
{
    return (strlen(xattr->name) + 1 + sizeof(uint32_t) + xattr->value.length + 2) / 3 * 4;
}

struct claim {
    struct xattr xattr;
    size_t cost;
    bool is_open;
};

static int compare_claims(const void *left, const void *right)
{
    const struct claim *a = left;
    const struct claim *b = right;

    if (a->cost != b->cost)
        return a->cost < b->cost ? -1 : 1;
    return strcmp(a->xattr.name, b->xattr.name);
}

/* The smallest first. */
static GArray *claims_of(const struct attributes *file, struct bytes xattrs)
{
    GArray *claims = g_array_new(false, false, sizeof(struct claim));

    for (struct claim claim; xattrs_next(&xattrs, &claim.xattr);) {
        claim.is_open = form_is_portable(claim.xattr.name, claim.xattr.value) &&
                        !is_mistakable(&claim.xattr, file);
        claim.cost = claim.is_open ? open_cost(&claim.xattr) : bundled_cost(&claim.xattr);
        g_array_append_val(claims, claim);
    }
    g_array_sort(claims, compare_claims);
    return claims;
}

/* Room for the attributes under their longer names, and for the name of the bundle. */
static size_t fixed_cost(const struct sorting *sorting)
{
    size_t per_name = strlen(FORM_METADATA_PREFIX) - strlen("user.");
    size_t cost = per_name + strlen(BUNDLE_XATTR);

    for (enum form_attribute which = 0; which < FORM_ATTRIBUTES; which++)
        cost += per_name + strlen(attribute_xattrs[which].spare_name) +
                strlen(sorting->attributes[which].text);
    return cost;
}

/* Returns the bits of enum dropped_kind for what finds no room. */
static unsigned sort_xattrs(struct sorting *sorting, const struct attributes *file,
                            struct bytes xattrs)
{
    g_autoptr(GArray) claims = claims_of(file, xattrs);
    size_t used = fixed_cost(sorting);
    unsigned dropped = 0;

    for (unsigned i = 0; i < claims->len; i++) {
        const struct claim *claim = (struct claim *)(void *)claims->data + i;

        used += claim->cost;
        if (used <= METADATA_MAX)
            g_array_append_val(claim->is_open ? sorting->open : sorting->bundled, claim->xattr);
        else
            dropped |= 1U << (xattr_is_acl(claim->xattr.name) ? DROPPED_ACL : DROPPED_XATTR);
    }
    return dropped;
}

/* Without its ACL, a mode's group bits would give the group what the mask allowed to others. */
static unsigned narrow_mode(struct sorting *sorting, const struct attributes *file,
                            struct bytes xattrs)
{
    struct attributes narrowed = *file;
    struct bytes acl;

    if (!xattrs_find(xattrs, ACL_ACCESS_XATTR, &acl) ||
        list_find(sorting->bundled, ACL_ACCESS_XATTR) >= 0)
        return 0;
    narrowed.mode = acl_mode_without(acl.data, acl.length, file->mode);
    sorting->attributes[FORM_MODE] = form_attribute_format(FORM_MODE, &narrowed);
    return narrowed.mode != file->mode ? 1U << DROPPED_MODE : 0;
}

static int pack_sorted(struct sorting *sorting, GByteArray *packed)
{
    g_autofree char *bundle = NULL;

    for (enum form_attribute which = 0; which < FORM_ATTRIBUTES; which++) {
        bool is_taken = list_find(sorting->open, attribute_xattrs[which].name) >= 0;

        list_add(sorting->open,
                 is_taken ? attribute_xattrs[which].spare_name : attribute_xattrs[which].name,
                 bytes_of_text(sorting->attributes[which].text));
    }
    if (list_find(sorting->open, FORM_TYPE_XATTR) < 0)
        list_add(sorting->open, FORM_TYPE_XATTR, bytes_of_text(FORM_NO_TYPE));
    if (sorting->bundled->len > 0) {
        if (list_pack(sorting->bundled, packed) < 0)
            return -EBADMSG;
        bundle = g_base64_encode(packed->data, packed->len);
        list_add(sorting->open, BUNDLE_XATTR, bytes_of_text(bundle));
    }
    return list_pack(sorting->open, packed);
}

static void begin_guise(struct guise *guise, const struct attributes *attributes)
{
    guise->attributes = *attributes;
    guise->dropped = 0;
    g_byte_array_set_size(guise->xattrs, 0);
}

int form_object(const char *key, const struct attributes *attributes, struct bytes xattrs,
                struct guise *object)
{
    begin_guise(object, attributes);
    if (!form_has_object(key, form_of_type(attributes->type)))
        return -STORE_ENAME;
    if (form_is_only_recorded(attributes->type))
        return 0;
    if (!xattrs_are_valid(xattrs))
        return -EBADMSG;
    object->attributes = (struct attributes){
        .type = ITEM_FILE,
        .modified = attributes->modified,
        .size = attributes->size,
        .sparse = attributes->sparse,
        .object.is_of_tree = true,
    };

    g_autoptr(GArray) open = list_new();
    g_autoptr(GArray) bundled = list_new();
    struct sorting sorting = {.open = open, .bundled = bundled};

    for (enum form_attribute which = 0; which < FORM_ATTRIBUTES; which++)
        sorting.attributes[which] = form_attribute_format(which, attributes);
    object->dropped = sort_xattrs(&sorting, attributes, xattrs);
    object->dropped |= narrow_mode(&sorting, attributes, xattrs);
    return pack_sorted(&sorting, object->xattrs);
}

/* Takes it off the list if it is well formed. */
static bool take_attribute(GArray *list, const char *name, enum form_attribute which,
                           struct attributes *file)
{
    int index = list_find(list, name);

    if (index < 0 || !form_attribute_parse(which, list_at(list, index)->value, file))
        return false;
    g_array_remove_index(list, index);
    return true;
}

/* Replaces a well-formed bundle by what it holds. Returns the memory that this points into. */
static uint8_t *unbundle(GArray *list)
{
    int index = list_find(list, BUNDLE_XATTR);

    if (index < 0)
        return NULL;
    struct bytes value = list_at(list, index)->value;
    g_autofree char *text = g_strndup((const char *)value.data, value.length);
    size_t length = 0;
    uint8_t *memory = g_base64_decode(text, &length);
    g_autofree char *again = g_base64_encode(memory, length);
    struct bytes rest = {memory, length};

    if (length == 0 || strlen(again) != value.length || strcmp(again, text) != 0 ||
        !xattrs_are_valid(rest))
        return memory;
    g_array_remove_index(list, index);
    /* What a user has set on the object since then comes first. */
    for (struct xattr xattr; xattrs_next(&rest, &xattr);) {
        if (list_find(list, xattr.name) < 0)
            g_array_append_val(list, xattr);
    }
    return memory;
}

int form_file(const char *name, const struct attributes *attributes, struct bytes xattrs,
              uint32_t owner, uint32_t group, struct guise *file)
{
    enum form form = form_of_object(name);

    begin_guise(file, attributes);
    if (form_is_only_recorded(attributes->type))
        return 0;
    if (!xattrs_are_valid(xattrs))
        return -EBADMSG;
    if ((form == FORM_MARKER && attributes->size > 0) ||
        (form == FORM_LINK && (attributes->size == 0 || attributes->size > LINK_TARGET_MAX)))
        return -EINVAL;
    file->attributes = bare_file(form, attributes);
    file->attributes.owner = owner;
    file->attributes.group = group;

    g_autoptr(GArray) list = list_new();

    for (struct xattr xattr; xattrs_next(&xattrs, &xattr);) {
        if (!names_no_type(&xattr))
            g_array_append_val(list, xattr);
    }
    for (enum form_attribute which = 0; which < FORM_ATTRIBUTES; which++) {
        take_attribute(list, attribute_xattrs[which].spare_name, which, &file->attributes);
        take_attribute(list, attribute_xattrs[which].name, which, &file->attributes);
    }

    g_autofree uint8_t *bundle = unbundle(list);

    return list_pack(list, file->xattrs);
}
