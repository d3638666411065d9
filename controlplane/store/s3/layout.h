/* How an object is cut into parts. Pure. */
#pragma once

#include "controlplane/store/item.h"

#define LAYOUT_PART_MIN (UINT64_C(5) << 20)
#define LAYOUT_PART_MAX (UINT64_C(5) << 30) /* and the most that a single PUT or copy takes */
#define LAYOUT_OBJECT_MAX (UINT64_C(5) << 40)

enum {
    LAYOUT_PARTS_MAX = 10000,
};

struct layout {
    uint64_t size;
    uint64_t part_size; /* of all parts but the last */
    uint32_t parts;     /* 0: a single PUT */
    bool streams;       /* a request begins before all of its content is there */
};

struct layout_terms {
    size_t memory;
    bool streams_whole; /* a single PUT may stream, if its MD5 is known */
    bool streams_parts; /* a checksum may follow the content */
};

/*
 * The source's layout if that is known and can be kept, else Spate's own. -EFBIG if no object is so
 * large; -ENOMEM if not even a part of Spate's own can be sent on these terms.
 */
int layout_plan(const struct attributes *attributes, struct layout_terms terms,
                struct layout *layout);
/* The memory with which layout_plan() takes any object of this size. */
uint64_t layout_memory_needed(uint64_t size);

/* The same for a copy on the server, which takes no memory. */
struct layout layout_of_copy(uint64_t size, const struct object_facts *source);

/* Parts count from 0 here. A single PUT has one. */
uint64_t layout_offset(const struct layout *layout, uint32_t part);
uint64_t layout_length(const struct layout *layout, uint32_t part);
