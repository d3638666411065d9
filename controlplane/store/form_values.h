/* How single attributes and xattrs are spelt in a bucket. For store/forms.c. */
#pragma once

#include "controlplane/store/item.h"

enum form_attribute {
    FORM_MODE,
    FORM_OWNER,
    FORM_GROUP,
    FORM_TIME,
    FORM_ATTRIBUTES,
};

struct form_text {
    char text[48];
};

struct form_text form_attribute_format(enum form_attribute which, const struct attributes *file);
/*
 * Sets one attribute of `file`, whose type and size are known; a mode can make an empty file a
 * FIFO. False, and nothing is set, if the value is malformed or cannot be that file's.
 */
bool form_attribute_parse(enum form_attribute which, struct bytes value, struct attributes *file);

/* Does every server take this xattr as a header, metadata or tags, and give it back unchanged? */
bool form_is_portable(const char *name, struct bytes value);
