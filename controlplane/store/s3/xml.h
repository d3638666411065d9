/* The little of XML that S3 needs. */
#pragma once

#include "controlplane/store/item.h"

#include <glib.h>

/*
 * Told of the end of each element, by its path: "ListBucketResult/Contents/Key". `text` is what it
 * holds, if that is no element.
 */
typedef void xml_visitor_fn(void *context, const char *path, const char *text);

/* False if the document is malformed, cut off, nested too deeply or declares a type. */
bool xml_visit(struct bytes document, xml_visitor_fn *visit, void *context);
/* The text of the first element at `path`, for the caller to g_free(); or NULL. */
char *xml_find(struct bytes document, const char *path);
