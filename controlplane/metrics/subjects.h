/* The things in a daemon's status that metrics are about. */
#pragma once

#include <glib.h>
#include <jansson.h>

enum subject_kind {
    OF_SITE,
    OF_MEMBER,
    OF_CORE,
    OF_PEER,
    OF_STORE,
    OF_TASK,
    OF_TARGET,
    SUBJECT_KINDS,
};

/* Of a store. A target has those of its source. */
enum subject_trait {
    HAS_KEYS = 1 << 0,
    HAS_DISK = 1 << 1,
    HAS_FEED = 1 << 2,
    HAS_OUTSIDE_FEED = 1 << 3,
    ACCEPTS = 1 << 4,
    /*
     * All members of a cluster are told of all events, and of the whole of a peer's store. So that
     * sums are right, only one has this: that which holds the source's first key.
     */
    SPEAKS_FOR_SITE = 1 << 5,
};

struct subject {
    const json_t *fields;
    char *labels; /* as between the braces */
    unsigned traits;
};

struct subjects {
    GArray *of_kind[SUBJECT_KINDS]; /* struct subject */
};

/* They point into `status`, which gets the few fields that only metrics have. */
struct subjects subjects_find(json_t *status);
void subjects_clear(struct subjects *subjects);

/* `labels` and one more, with its value escaped. The caller g_free()s them. */
char *labels_with(const char *labels, const char *name, const char *value);
