/* A target's end of a verify: it lists its store, and does what the master asks. */
#pragma once

#include "controlplane/steward/sideline.h"
#include "controlplane/verify/sheet.h"

/* On the steward's thread. Its jobs hold references, and find it closed if it ended meanwhile. */
struct witness {
    struct sideline sideline;
    struct steward *steward;
    char *sender;
    struct exchange exchange;
    struct timer pump;
    struct workers *workers;
    atomic_bool closed;

    uint64_t check;    /* a ticket of the store's health */
    struct tour *tour; /* NULL before the welcome, and after the last page */
    bool is_part;      /* of a cluster's verify */
    bool has_bounds;
    bool welcomed;
    struct sheet *pages[PAGES_MAX];
    size_t page_count;

    GQueue looks;  /* sheets that are not begun */
    GQueue orders; /* the same, of those that change the store, which go one by one */
    size_t looking;
    bool has_order; /* under way */
};

struct witness *witness_ref(struct witness *witness);
void witness_unref(struct witness *witness);

/* Each takes over a request, and sends its answer sooner or later. */
void witness_look(struct witness *witness, struct sheet *request);
void witness_obey(struct witness *witness, struct sheet *request);
