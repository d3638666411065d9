/* Which keys an event of a change stream names, and the stages that have the server send no more.
 */
#pragma once

#include "controlplane/config/mongodb_address.h"
#include "controlplane/store/s3/bucket.h"

#include <bson/bson.h>

enum {
    MONGODB_KEYS_PER_EVENT = 2, /* at most: the old one and the new */
};

/* Why an event may stand for a change that none of its keys names. */
enum mongodb_riddle {
    RIDDLE_NONE,
    RIDDLE_NO_KEY,       /* the document has no string in its key field */
    RIDDLE_NO_PRE_IMAGE, /* what the document's key was is not known */
    RIDDLE_COLLECTION,   /* it befell the collection as a whole */
};

/* Whether a collection's documents are kept as they were before and after each change. */
enum mongodb_images {
    IMAGES_UNSUPPORTED,
    IMAGES_OFF,
    IMAGES_ON,
};

/* What some events have said. */
struct mongodb_harvest {
    GPtrArray *keys;
    uint64_t taken;
    uint64_t ignored;
    uint64_t malformed;
    enum mongodb_riddle riddle; /* the last */
    bool is_full;               /* the server gave all that a batch may hold */
    bool is_invalidated;        /* the stream ends here */
};

struct mongodb_events;

struct mongodb_events *mongodb_events_new(const struct mongodb_address *address,
                                          const char *location);
void mongodb_events_free(struct mongodb_events *events);

/* An array of stages that goes on from `token`, or from now if that is NULL. The caller frees it.
 */
bson_t *mongodb_events_pipeline(const struct mongodb_events *events, enum mongodb_images images,
                                const char *token);

/* `event` has come through that pipeline, and stands before its first field. */
void mongodb_events_read(const struct mongodb_events *events, bson_iter_t *event,
                         struct mongodb_harvest *harvest);
/* What happened and what to do, for the caller to g_free(). */
char *mongodb_events_explain(const struct mongodb_events *events, enum mongodb_riddle riddle);
