/* The requests of a multipart upload, but for those that carry content. All block. */
#pragma once

#include "controlplane/store/s3/ask.h"
#include "controlplane/store/s3/layout.h"
#include "controlplane/store/s3/publication.h"

struct multipart {
    char *key; /* from the folder; may be under `.spate` */
    char *id;
    struct layout layout;
    bool has_crc32c;
};

/* What the server has acknowledged of a part. */
struct receipt {
    char *etag;
    char *crc32c; /* in base64, if the upload has them */
};

void receipts_free(struct receipt *receipts, size_t count);

/* `request` is from errand_init(), a POST, and dressed. Sets `id`. */
int multipart_create(struct bucket *bucket, struct multipart *upload, struct s3_request *request);
/* Makes a PUT one of part `part`, counted from 0. */
void multipart_address(const struct multipart *upload, struct s3_request *request, uint32_t part);
/* Fills in the first `count` receipts; -ENOENT unless the server has all of those parts. */
int multipart_list(struct bucket *bucket, const struct multipart *upload, struct receipt *receipts,
                   uint32_t count);
int multipart_complete(struct bucket *bucket, const struct multipart *upload,
                       const struct receipt *receipts, struct publication *publication);
/* Succeeds if the upload is gone already. */
int multipart_abort(struct bucket *bucket, const struct multipart *upload);
