/* An object's headers, metadata and tags, to and from what the rest of Spate knows. */
#pragma once

#include "controlplane/store/s3/bucket.h"
#include "controlplane/store/xattrs.h"

#define OBJECT_IMPRINT_HEADER "x-amz-meta-spate"

/* All that the server says of one state of an object. */
struct object {
    const char *key;
    int error;
    bool is_archived;
    bool is_size_known; /* the caller expects `content_max` bytes exactly */
    size_t content_max; /* from the caller: content up to this size is wanted too */
    struct item item;   /* ITEM_ABSENT if there is none */
    char *etag;         /* as the server wrote it */
    struct attributes attributes;
    GByteArray *xattrs;  /* as store/forms.h names them; without the imprint */
    GByteArray *content; /* all of it, or NULL */
    struct imprint imprint;
};

struct etag etag_parse(const char *text);
/* 32 hexadecimal digits, and perhaps a count of parts. Accepts NULL. */
bool etag_is_usual(const char *text);

/* Looks at objects whose `key` is set, and nothing but the caller's part, side by side. Blocks. */
void objects_look(struct bucket *bucket, struct object *objects, size_t count);
void object_clear(struct object *object);

/* The item that the reply to a HEAD or a GET tells of, without `details`; or -STORE_ESERVER. */
int object_item_of_reply(const struct s3_request *request, struct item *item);
/* Parses the ETag of any reply that has one, and returns whether that is the content's MD5. */
bool object_md5_of_reply(const struct s3_request *request, struct etag *etag);
/* All that the reply to a HEAD or a GET tells. `tags` are as tags_of_document() gives them, or
 * NULL. */
int object_of_reply(struct object *object, const struct s3_request *request, const char *tags);

/* The bytes [from, to) of an object of `size`. */
struct object_range {
    uint64_t from;
    uint64_t to;
    uint64_t size;
};

/* What the body of a reply holds. False if its headers do not say. */
bool object_range_of_reply(const struct s3_request *request, struct object_range *range);

/*
 * Gives a request that makes an object of `parts` parts (0 for a single PUT) the op's headers,
 * metadata and tags, and unless `parts` is negative its imprint. Returns the bits of enum
 * dropped_kind for what the bucket cannot hold.
 */
unsigned object_dress(const struct bucket *bucket, struct s3_request *request,
                      const struct store_op *op, int parts);
bool object_would_bear_imprint(const struct bucket *bucket, const struct store_op *op);

enum object_difference {
    OBJECT_ALIKE,
    OBJECT_TAGS_DIFFER, /* and nothing else */
    OBJECT_HEADERS_DIFFER,
};

/* From what object_dress() would make of the op, the imprint and the server's defaults aside. */
enum object_difference object_compare(const struct bucket *bucket, const struct object *object,
                                      const struct store_op *op);
