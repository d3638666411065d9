/*
 * The parts of one put on their way, side by side: a multipart upload from its opening to its end.
 * Its thread is the op's.
 */
#pragma once

#include "controlplane/store/s3/multipart.h"
#include "controlplane/store/s3/part.h"

struct convoy;

/* Makes no request. Sets the op's `dropped`, `is_resumable` and `progress`. */
struct convoy *convoy_new(struct bucket *bucket, struct store_op *op, const struct layout *layout);
/* Aborts what is not completed, or leaves a partial. */
void convoy_free(struct convoy *convoy);

/* Takes up the partial that the op's `progress` tells of, or drops it and clears that. Blocks. */
int convoy_resume(struct convoy *convoy);

/* When content begins to flow: thousands of puts may be staged. Does not wait for the server. */
void convoy_begin(struct convoy *convoy);
/* Takes the next part, and sends it as soon as it can. Returns the error of any part so far. */
int convoy_add(struct convoy *convoy, struct part *part);
/* As each part is closed: the checksum() of all up to its end. */
void convoy_note_sum(struct convoy *convoy, uint64_t sum);
/* For a thread of `openers`: begins the upload, and sends the parts that wait. */
void convoy_open(struct convoy *convoy);

/* Waits for the parts before `reached`, and records them. Also on another thread. */
void convoy_checkpoint(struct convoy *convoy, const struct checkpoint *reached);
/* Waits for all parts. */
int convoy_await(struct convoy *convoy);
int convoy_complete(struct convoy *convoy, struct publication *publication);
/* Ends its requests and frees its parts. Only convoy_free() may follow. */
void convoy_halt(struct convoy *convoy);
