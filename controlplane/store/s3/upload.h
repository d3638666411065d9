/*
 * The content of one put on its way to the server, from `stage` to `release`: what `staged` points
 * to. Nothing of it is visible before upload_publish(). Its thread is the op's.
 */
#pragma once

#include "controlplane/store/s3/bucket.h"
#include "controlplane/store/s3/publication.h"

struct upload;

/* Makes no request. Sets `staged`, `dropped`, `is_resumable` and `progress`. */
int upload_stage(struct bucket *bucket, struct store_op *op);
/* Aborts what is not published, or leaves a partial. */
void upload_release(struct upload *upload);

/* Takes up the partial, or drops it and clears `progress`. */
int upload_resume(struct upload *upload);

/* The content is in order. One that is given does not wait for memory. */
int upload_give(struct upload *upload, struct bytes content);
int upload_write(struct upload *upload, const struct store_piece *pieces, size_t count);
int upload_finish(struct upload *upload);
/* Waits for the parts before `reached`, and records them. Also on another thread. */
void upload_checkpoint(struct upload *upload, const struct checkpoint *reached);

/* Waits until only publishing is left. */
int upload_await(struct upload *upload);
/* Sends a single PUT ahead of upload_publish(), if a condition is all that it needs. */
bool upload_launch(struct upload *upload);
/* Will the server itself hold upload_publish() to a condition? */
bool upload_takes_conditions(const struct upload *upload);
int upload_publish(struct upload *upload, struct publication *publication);
/* Ends its requests and frees its content. Only upload_release() may follow. */
void upload_halt(struct upload *upload);
