/* The request that makes an object visible, and the condition that it is held to. */
#pragma once

#include "controlplane/store/s3/client.h"

struct publication {
    bool is_conditional;
    bool replaces_anything;
    const char *displaced; /* the ETag that the key must have; NULL: it must be absent */

    char *etag;        /* of the new object; the caller g_free()s it */
    bool is_ambiguous; /* it failed, perhaps because an earlier attempt had taken effect */
};

static inline void publication_begin(const struct publication *publication,
                                     struct s3_request *request)
{
    if (publication->is_conditional && publication->displaced)
        s3_header(request, "if-match", publication->displaced);
    else if (publication->is_conditional)
        s3_header(request, "if-none-match", "*");
}

static inline void publication_end(struct publication *publication,
                                   const struct s3_request *request)
{
    publication->is_ambiguous = request->attempts > 1 && request->error != -STORE_EUNREACHABLE &&
                                request->error != -STORE_EMISMATCH;
}
