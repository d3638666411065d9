/* Where a bucket's requests go: from its settings, else from the daemon's AWS variables and files.
 */
#pragma once

#include "controlplane/store/store.h"

#define ENDPOINT_USUAL_REGION "us-east-1"

enum {
    ENDPOINT_REGION_MAX = 63
};

struct endpoint {
    char *shown;  /* the server's URL, for messages */
    char *origin; /* scheme and `host` */
    char *host;   /* with the port, and the bucket's name if that goes there */
    char *path;   /* of the bucket: empty, or with a slash before and none after */
    char *region;
    char *ca_file;       /* or NULL */
    int64_t patience_us; /* how long the server may be silent */
    bool is_loopback;
};

/* NULL on failure. May read files. */
struct endpoint *endpoint_find(const char *bucket, const struct bucket_access *access,
                               GError **error);
/* Takes NULL too. */
void endpoint_free(struct endpoint *endpoint);
bool endpoint_is_region(const char *text);
