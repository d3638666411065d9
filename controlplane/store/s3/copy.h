/* What is done to objects on the server, without moving their content. All block. */
#pragma once

#include "controlplane/store/s3/object.h"
#include "controlplane/store/s3/publication.h"

/*
 * Gives the op's key the content of `source`, in the same parts if it has any, and the op's
 * attributes. -ESTALE if the source has changed.
 */
int copy_dressed(struct bucket *bucket, const struct object *source, struct store_op *op,
                 struct publication *publication);

/* Gives an object the op's tags. */
int copy_tags(struct bucket *bucket, const struct store_op *op);

/*
 * Where a state of a key is kept aside, from the folder. It is the same at every try, and after a
 * crash. The caller g_free()s it.
 */
char *copy_aside_name(const struct bucket *bucket, const char *key,
                      const struct fingerprint *fingerprint);
/* Copies an object there as it is, and sets `kept_as`. */
int copy_aside(struct bucket *bucket, const struct object *object, struct store_op *op);
