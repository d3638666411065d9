#include "controlplane/store/s3/layout.h"

#include <errno.h>
#include <glib.h>

enum {
    MEBIBYTE = 1 << 20,
    OWN_PART = 8 * MEBIBYTE,
    OWN_SINGLE_MAX = 2 * OWN_PART,
    PARTS_IN_MEMORY = 2, /* one is sent while the next arrives */
};

static uint64_t divide_up(uint64_t number, uint64_t divisor)
{
    return number / divisor + (number % divisor != 0);
}

static struct layout whole(uint64_t size)
{
    return (struct layout){size, size, 0, false};
}

static struct layout in_parts(uint64_t size, uint64_t part_size)
{
    return (struct layout){size, part_size, divide_up(size, part_size), false};
}

static struct layout own_layout(uint64_t size)
{
    uint64_t least = divide_up(divide_up(size, LAYOUT_PARTS_MAX), MEBIBYTE) * MEBIBYTE;

    return size <= OWN_SINGLE_MAX ? whole(size) : in_parts(size, MAX(least, OWN_PART));
}

static bool source_layout(uint64_t size, const struct object_facts *source, struct layout *layout)
{
    uint32_t parts = source->etag.parts;
    uint64_t part_size = parts <= 1 ? size : source->part_size;

    if (!etag_exists(&source->etag) || part_size == 0 || part_size > LAYOUT_PART_MAX)
        return false;
    if (parts > 1 && (parts > LAYOUT_PARTS_MAX || part_size < LAYOUT_PART_MIN ||
                      divide_up(size, part_size) != parts))
        return false;
    *layout = parts == 0 ? whole(size) : in_parts(size, part_size);
    return true;
}

static bool can_be_sent(struct layout *layout, bool has_md5, struct layout_terms terms)
{
    uint64_t fits = MAX(terms.memory / PARTS_IN_MEMORY, OWN_SINGLE_MAX);

    if (layout->parts == 0)
        layout->streams = terms.streams_whole && has_md5 && layout->size > OWN_PART;
    else
        layout->streams = terms.streams_parts && layout->part_size > MAX(fits / 2, OWN_SINGLE_MAX);
    return layout->streams || layout->part_size <= fits;
}

int layout_plan(const struct attributes *attributes, struct layout_terms terms,
                struct layout *layout)
{
    const struct object_facts *source = &attributes->object;

    if (attributes->size > LAYOUT_OBJECT_MAX)
        return -EFBIG;
    if (source_layout(attributes->size, source, layout) &&
        can_be_sent(layout, source->has_md5, terms))
        return 0;
    *layout = own_layout(attributes->size);
    return can_be_sent(layout, source->has_md5, terms) ? 0 : -ENOMEM;
}

uint64_t layout_memory_needed(uint64_t size)
{
    return own_layout(size).part_size * PARTS_IN_MEMORY;
}

struct layout layout_of_copy(uint64_t size, const struct object_facts *source)
{
    struct layout layout;

    return source_layout(size, source, &layout) ? layout : own_layout(size);
}

uint64_t layout_offset(const struct layout *layout, uint32_t part)
{
    return part * layout->part_size;
}

uint64_t layout_length(const struct layout *layout, uint32_t part)
{
    return MIN(layout->part_size, layout->size - layout_offset(layout, part));
}
