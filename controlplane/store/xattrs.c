#include "controlplane/store/xattrs.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static int compare_names(const void *left, const void *right)
{
    return strcmp(((const struct xattr *)left)->name, ((const struct xattr *)right)->name);
}

int xattrs_pack(struct xattr *xattrs, size_t count, GByteArray *packed)
{
    g_byte_array_set_size(packed, 0);
    if (count > 1)
        qsort(xattrs, count, sizeof(*xattrs), compare_names);
    for (size_t i = 0; i < count; i++) {
        size_t name_length = strlen(xattrs[i].name);
        struct bytes value = xattrs[i].value;
        uint32_t length = GUINT32_TO_LE(value.length);
        if (name_length == 0 || (i > 0 && compare_names(&xattrs[i - 1], &xattrs[i]) == 0))
            return -EINVAL;
        if (name_length > XATTRS_NAME_MAX || value.length > XATTRS_VALUE_MAX ||
            packed->len + name_length + 1 + sizeof(length) + value.length > XATTRS_MAX)
            return -E2BIG;
        g_byte_array_append(packed, (const uint8_t *)xattrs[i].name, name_length + 1);
        g_byte_array_append(packed, (const uint8_t *)&length, sizeof(length));
        g_byte_array_append(packed, value.data, value.length);
    }
    return 0;
}

bool xattrs_next(struct bytes *rest, struct xattr *xattr)
{
    if (rest->length == 0)
        return false;
    uint32_t length;
    size_t name_length = strnlen((const char *)rest->data, rest->length);
    size_t header = name_length + 1 + sizeof(length);
    if (name_length == 0 || name_length > XATTRS_NAME_MAX || header > rest->length)
        return false;
    memcpy(&length, rest->data + name_length + 1, sizeof(length));
    length = GUINT32_FROM_LE(length);
    if (length > XATTRS_VALUE_MAX || length > rest->length - header)
        return false;
    *xattr = (struct xattr){(const char *)rest->data, {rest->data + header, length}};
    *rest = (struct bytes){rest->data + header + length, rest->length - header - length};
    return true;
}

bool xattrs_are_valid(struct bytes packed)
{
    if (packed.length > XATTRS_MAX)
        return false;
    const char *previous = "";
    for (struct xattr xattr; xattrs_next(&packed, &xattr); previous = xattr.name) {
        if (strcmp(previous, xattr.name) >= 0)
            return false;
    }
    return packed.length == 0;
}

bool xattrs_find(struct bytes packed, const char *name, struct bytes *value)
{
    for (struct xattr xattr; xattrs_next(&packed, &xattr);) {
        if (strcmp(xattr.name, name) == 0) {
            *value = xattr.value;
            return true;
        }
    }
    return false;
}

bool xattr_is_acl(const char *name)
{
    return strcmp(name, ACL_ACCESS_XATTR) == 0 || strcmp(name, ACL_DEFAULT_XATTR) == 0;
}

bool xattr_is_ordinary(const char *name)
{
    return g_str_has_prefix(name, "user.") || xattr_is_acl(name);
}
