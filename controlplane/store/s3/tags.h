/*
 * An object's tags as a query string in one canonical form: sorted by name, and with all but the
 * unreserved characters escaped. No tags are "". The caller g_free()s what these give.
 */
#pragma once

#include "controlplane/store/item.h"

/* From the reply to GetObjectTagging; NULL if that is malformed. */
char *tags_of_document(struct bytes document);
/* From any query string; NULL unless S3 allows an object these tags. */
char *tags_of_query(struct bytes query);
