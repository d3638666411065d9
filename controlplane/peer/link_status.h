/* The figures of a peer's links, as status gives them. */
#pragma once

#include "controlplane/peer/hello.h"

#include <jansson.h>

struct link_report {
    struct link_statistics statistics;
    const struct hello *hello; /* the other end's; NULL unless the link is up */
};

/* Sums, with the longest round trip and the least packet size, and each connection that is up. */
void link_status_fill(json_t *peer, const struct link_report *links, size_t count);
