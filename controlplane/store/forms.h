/*
 * How what a tree holds is named and described in a bucket, and back. It is rclone's convention:
 * `a/` marks the directory `a`, `a.rclonelink` holds the target of the symbolic link `a`, and the
 * metadata `mode`, `uid`, `gid` and `mtime` hold the attributes. All of it is pure.
 *
 * A bucket describes an object's headers, metadata and tags as these xattrs:
 *
 *   user.cache-control, user.content-disposition, user.content-encoding, user.content-language,
 *   user.content-type, user.expires, user.x-amz-website-redirect-location
 *                          those headers
 *   user.x-amz-tagging     the tags: sorted, as a query string
 *   user.NAME              the metadata NAME, in lower case
 *   user.x-amz-meta-NAME   the same, where NAME is one of the above or begins with `x-amz-`
 *
 * A file's other xattrs are bundled in the metadata `spate-xattrs`. A file without a content type
 * is an object of the type FORM_NO_TYPE.
 */
#pragma once

#include "controlplane/store/xattrs.h"

#include <glib.h>

#define FORM_LINK_SUFFIX ".rclonelink"
#define FORM_METADATA_PREFIX "x-amz-meta-"
#define FORM_TAGS_XATTR "user.x-amz-tagging"
#define FORM_TYPE_XATTR "user.content-type"
/* Given none, or application/octet-stream, SeaweedFS guesses a type from the name. */
#define FORM_NO_TYPE "binary/octet-stream"
/* The key, in a bucket, of the marker of a tree's root. The only one under `.spate`. */
#define FORM_ROOT_MARKER ".spate/root"

enum form {
    FORM_PLAIN,
    FORM_MARKER,
    FORM_LINK,
    FORMS,
};

/* Attributes, and packed xattrs. */
struct guise {
    struct attributes attributes;
    GByteArray *xattrs; /* the caller's */
    unsigned dropped;   /* bits of enum dropped_kind */
};

enum form form_of_type(enum item_type type);
/* By the name alone. */
enum form form_of_object(const char *name);
/* Would the key come back from a bucket as it is? */
bool form_has_object(const char *key, enum form form);

/*
 * The caller g_free()s these. The root has no form but a marker: its other names are "". The second
 * may give what is no valid key.
 */
char *form_object_name(const char *key, enum form form);
char *form_tree_key(const char *name);

/*
 * The object for what a tree holds under `key`: an ITEM_FILE whose xattrs a bucket can hold. Gives
 * 0, -STORE_ENAME for a name that would not come back as it is, or -EBADMSG. What passes S3's 2 KB
 * of metadata is dropped, the largest first. A device, a socket and an absence keep their type.
 */
int form_object(const char *key, const struct attributes *attributes, struct bytes xattrs,
                struct guise *object);
/*
 * The reverse. Without metadata that says otherwise, a file has mode 0644, a directory 0755, and
 * both belong to `owner` and `group`. Gives 0, -EINVAL for a marker with content or a link whose
 * size no target has, or -EBADMSG.
 */
int form_file(const char *name, const struct attributes *attributes, struct bytes xattrs,
              uint32_t owner, uint32_t group, struct guise *file);

/* The header for an xattr, in lower case; or NULL if no request can carry it as it is. */
char *form_header_of_xattr(const char *name, struct bytes value);
/* The reverse; NULL for one that does not travel, as the imprint. The caller g_free()s both. */
char *form_xattr_of_header(const char *header);
/* Is it a Content-Type that some server gives to an object that names none? */
bool form_is_default_type(const struct xattr *xattr);

/* Nothing of these is copied, so they are the same on both sides. */
static inline bool form_is_only_recorded(enum item_type type)
{
    return type == ITEM_ABSENT || type == ITEM_DEVICE || type == ITEM_SOCKET;
}
