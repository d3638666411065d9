/* Values from which several targets make their seeds. */
#pragma once

#include "controlplane/config/config.h"
#include "controlplane/store/version.h"

#define SAMPLE_PEER_KEY "spate125njqamcweflpvkl73j4szahhihoc4xt3ktcgjnpaingr5yhkencd7rr"

static const struct pedigree SAMPLE_PEDIGREE = {{9, {5, 6}}, {7, {5, 6}}, false};
static const struct lineage SAMPLE_LINEAGE = {2, {{9, {5, 6}}, {3, {1, 2}}}};
static const struct item SAMPLE_ITEM = {ITEM_FILE, {11, 5, 1000, 2000, 3}, 500, 11};
static const struct attributes SAMPLE_ATTRIBUTES = {
    ITEM_FILE, 0644, 1000, 100, {1700000000, 5}, 5, .object = {.etag = {{1, 2, 3}, 2}},
};

/* Of the site berlin, as `apply` gets them. A cluster can have the first. */
extern const char SAMPLE_BUCKETS[];
extern const char SAMPLE_DIRECTORIES[];

/* What applying one of those to an empty site would store. */
struct config *sample_config(const char *parameters);
