/* The headers, metadata and tags that an op's xattrs stand for. */
#include "controlplane/store/forms.h"
#include "controlplane/store/s3/imprint.h"
#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/tags.h"

enum {
    /* Of names and values together. MinIO counts each name with its `x-amz-meta-`. */
    METADATA_BYTES_MAX = 2048
};

struct outfit {
    GHashTable *headers;
    char *tags; /* NULL if there are none */
    size_t metadata_bytes;
    unsigned dropped;
    bool has_default_type;
};

static void add_tags(struct outfit *outfit, struct bytes query, bool holds_tags)
{
    if (query.length == 0)
        return;
    outfit->tags = holds_tags ? tags_of_query(query) : NULL;
    if (!outfit->tags)
        outfit->dropped |= 1U << DROPPED_TAGS;
}

static void add_header(struct outfit *outfit, const struct xattr *xattr)
{
    g_autofree char *header = form_header_of_xattr(xattr->name, xattr->value);
    g_autofree char *value = g_strndup((const char *)xattr->value.data, xattr->value.length);

    if (!header || g_hash_table_contains(outfit->headers, header)) {
        outfit->dropped |= 1U << (xattr_is_acl(xattr->name) ? DROPPED_ACL : DROPPED_XATTR);
        return;
    }
    if (g_str_has_prefix(header, FORM_METADATA_PREFIX))
        outfit->metadata_bytes += strlen(header) + strlen(value);
    outfit->has_default_type |= form_is_default_type(xattr);
    g_hash_table_insert(outfit->headers, g_steal_pointer(&header), g_steal_pointer(&value));
}

static struct outfit outfit_of(struct bytes xattrs, bool holds_tags)
{
    struct outfit outfit = {.headers =
                                g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free)};

    if (!xattrs_are_valid(xattrs)) {
        outfit.dropped = 1U << DROPPED_XATTR;
        xattrs.length = 0;
    }
    for (struct xattr xattr; xattrs_next(&xattrs, &xattr);) {
        if (strcmp(xattr.name, FORM_TAGS_XATTR) == 0)
            add_tags(&outfit, xattr.value, holds_tags);
        else
            add_header(&outfit, &xattr);
    }
    return outfit;
}

static void outfit_clear(struct outfit *outfit)
{
    g_hash_table_unref(outfit->headers);
    g_free(outfit->tags);
}

static bool has_room_for_imprint(const struct outfit *outfit)
{
    return outfit->metadata_bytes + strlen(OBJECT_IMPRINT_HEADER) + IMPRINT_LENGTH <=
           METADATA_BYTES_MAX;
}

bool object_would_bear_imprint(const struct bucket *bucket, const struct store_op *op)
{
    struct outfit outfit = outfit_of(op->xattrs, bucket->traits.holds_tags);
    bool has_room = has_room_for_imprint(&outfit);

    outfit_clear(&outfit);
    return has_room && (bucket->traits.holds_markers || !g_str_has_suffix(op->key, "/"));
}

/* Some servers keep the name of a folder's marker, and none of its metadata. */
static unsigned lost_by_marker(const struct bucket *bucket, const struct store_op *op,
                               const struct outfit *outfit)
{
    unsigned attributes = 1U << DROPPED_MODE | 1U << DROPPED_OWNER | 1U << DROPPED_TIME;

    if (bucket->traits.holds_markers || !g_str_has_suffix(op->key, "/") ||
        outfit->metadata_bytes == 0)
        return 0;
    return 1U << DROPPED_XATTR | (op->attributes.object.is_of_tree ? attributes : 0);
}

unsigned object_dress(const struct bucket *bucket, struct s3_request *request,
                      const struct store_op *op, int parts)
{
    struct outfit outfit = outfit_of(op->xattrs, bucket->traits.holds_tags);
    GHashTableIter each;

    g_hash_table_iter_init(&each, outfit.headers);
    for (void *name, *value; g_hash_table_iter_next(&each, &name, &value);)
        s3_header(request, name, value);
    /* Given none, some servers guess one from the content. */
    if (!g_hash_table_contains(outfit.headers, "content-type"))
        s3_header(request, "content-type", FORM_NO_TYPE);
    if (outfit.tags)
        s3_header(request, "x-amz-tagging", outfit.tags);
    if (parts >= 0 && has_room_for_imprint(&outfit)) {
        g_autofree char *imprint = imprint_write(op, parts);

        s3_header(request, OBJECT_IMPRINT_HEADER, imprint);
    }
    outfit.dropped |= lost_by_marker(bucket, op, &outfit);
    outfit_clear(&outfit);
    return outfit.dropped;
}

static gboolean differs_in(void *name, void *value, void *others)
{
    return g_strcmp0(value, g_hash_table_lookup(others, name)) != 0;
}

enum object_difference object_compare(const struct bucket *bucket, const struct object *object,
                                      const struct store_op *op)
{
    bool holds_tags = bucket->traits.holds_tags;
    struct outfit wanted = outfit_of(op->xattrs, holds_tags);
    struct outfit worn =
        outfit_of((struct bytes){object->xattrs->data, object->xattrs->len}, holds_tags);
    enum object_difference difference = OBJECT_ALIKE;

    if (wanted.has_default_type)
        g_hash_table_remove(wanted.headers, "content-type");
    if (worn.has_default_type)
        g_hash_table_remove(worn.headers, "content-type");
    if (g_hash_table_size(wanted.headers) != g_hash_table_size(worn.headers) ||
        g_hash_table_find(wanted.headers, differs_in, worn.headers))
        difference = OBJECT_HEADERS_DIFFER;
    else if (g_strcmp0(wanted.tags, worn.tags) != 0)
        difference = OBJECT_TAGS_DIFFER;
    outfit_clear(&wanted);
    outfit_clear(&worn);
    return difference;
}
