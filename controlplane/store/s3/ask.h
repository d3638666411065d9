/* Single requests, for what goes step by step. All block. */
#pragma once

#include "controlplane/store/s3/errand.h"
#include "controlplane/store/s3/object.h"

#define S3_XMLNS "http://s3.amazonaws.com/doc/2006-03-01/"

/* Runs it, and gives the text at `path` in the reply, for the caller to g_free(). */
int bucket_ask_for(struct bucket *bucket, struct s3_request *request, const char *path,
                   char **text);
/* Succeeds if there is no such key. With an `etag`, the server may make it a condition. */
int bucket_delete(struct bucket *bucket, const char *key, const char *etag);
/* The caller clears `object` in any case. */
int bucket_look_at(struct bucket *bucket, const char *key, struct object *object);

/* Appends an element that holds a text. */
void document_add(GString *document, const char *element, const char *text);
