#include "controlplane/volume/disk/records.h"

#include "controlplane/base/file_io.h"
#include "controlplane/base/zeros.h"
#include "controlplane/volume/disk/image.h"
#include "dataplane/checksum.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>

enum {
    CELL_WORDS = 7,
    CELLS = 64,
    FANOUT = CELLS * CELL_WORDS,
    GROUP_BLOCKS = CELLS * FANOUT,
    ROOT_LEVEL = 3, /* records are at level 0 */
    /* In pages. Level 2 follows the root; then each page of level 1 leads its own records. */
    ROOT_PLACE = RECORDS_START / IO_PAGE,
    GROUPS_PLACE = ROOT_PLACE + 1 + FANOUT,
    PREFETCH_PAGES = 64,
};

/* Little-endian. One that is all zeros is sound. */
struct cell {
    uint64_t words[CELL_WORDS];
    uint64_t check;
};

G_STATIC_ASSERT(CELLS * sizeof(struct cell) == IO_PAGE);

/* A page stays in the cache while any of its children does. */
struct page {
    struct page *parent;
    unsigned level;
    uint64_t ordinal;  /* within its level */
    uint64_t unsealed; /* a bit for each cell that has changed since the page was written */
    uint64_t damaged;
    bool was_used;
    unsigned cached_children;
    unsigned prefetched_to;
    GList in_cache;
    GList in_dirty;
    struct cell cells[CELLS];
    struct page *children[]; /* above level 0 */
};

struct records {
    int fd;
    uint64_t seed;
    size_t cache_pages;
    struct page *root;
    GQueue cache; /* all but the root */
    GQueue dirty;
    uint64_t highest;
    int failure;
};

/* How many blocks a page of each level stands for. */
static const uint64_t span[] = {CELLS, GROUP_BLOCKS, (uint64_t)FANOUT *GROUP_BLOCKS,
                                (uint64_t)FANOUT *FANOUT *GROUP_BLOCKS};

static uint64_t offset_of(unsigned level, uint64_t ordinal)
{
    uint64_t places[] = {
        GROUPS_PLACE + ordinal / FANOUT * (1 + FANOUT) + 1 + ordinal % FANOUT,
        GROUPS_PLACE + ordinal * (1 + FANOUT),
        ROOT_PLACE + 1 + ordinal,
        ROOT_PLACE,
    };

    return places[level] * IO_PAGE;
}

uint64_t records_end(uint64_t size)
{
    return offset_of(0, size / VOLUME_GEOMETRY.block / CELLS) + IO_PAGE;
}

static uint64_t bit(unsigned cell)
{
    return UINT64_C(1) << cell;
}

static uint64_t entry_of(const struct page *page, unsigned child)
{
    return le64toh(page->cells[child / CELL_WORDS].words[child % CELL_WORDS]);
}

/* A cell that is written to another place, or into another file, fails it. */
static uint64_t check_of(const struct records *records, const struct page *page, unsigned cell)
{
    uint64_t offset = offset_of(page->level, page->ordinal) + cell * sizeof(struct cell);

    return htole64(
        checksum(records->seed + offset, page->cells[cell].words, offsetof(struct cell, check)));
}

static void mark_changed(struct records *records, struct page *page, unsigned cell)
{
    if (!page->unsealed)
        g_queue_push_tail_link(&records->dirty, &page->in_dirty);
    page->unsealed |= bit(cell);
}

static void write_page(struct records *records, struct page *page)
{
    for (; page->unsealed; page->unsealed &= page->unsealed - 1) {
        unsigned cell = (unsigned)__builtin_ctzll(page->unsealed);

        page->cells[cell].check = check_of(records, page, cell);
    }
    g_queue_unlink(&records->dirty, &page->in_dirty);
    if (!records->failure)
        records->failure =
            file_write(records->fd, page->cells, IO_PAGE, offset_of(page->level, page->ordinal));
}

int records_write(struct records *records)
{
    while (records->dirty.head)
        write_page(records, records->dirty.head->data);
    return records->failure;
}

/* After a failure the file lacks what was dropped from the cache, so none of it is believed. */
static struct page *read_page(struct records *records, unsigned level, uint64_t ordinal)
{
    struct page *page = g_malloc0(sizeof(*page) + (level > 0 ? FANOUT * sizeof(void *) : 0));

    page->level = level;
    page->ordinal = ordinal;
    page->in_cache.data = page;
    page->in_dirty.data = page;
    if (!records->failure)
        records->failure = io_read(records->fd, page->cells, IO_PAGE, offset_of(level, ordinal));
    if (!records->failure && is_all_zeros(page->cells, IO_PAGE))
        return page;
    for (unsigned cell = 0; cell < CELLS; cell++) {
        bool is_blank = is_all_zeros(&page->cells[cell], sizeof(struct cell));

        if (records->failure ||
            (!is_blank && page->cells[cell].check != check_of(records, page, cell)))
            page->damaged |= bit(cell);
    }
    return page;
}

/* An entry that is too high only costs a look at the page below. */
static void mend_index(struct records *records, struct page *page, uint64_t highest)
{
    for (unsigned cell = 0; cell < CELLS; cell++) {
        if (!(page->damaged & bit(cell)))
            continue;
        for (unsigned word = 0; word < CELL_WORDS; word++)
            page->cells[cell].words[word] = htole64(highest);
        mark_changed(records, page, cell);
    }
    page->damaged = 0;
}

static void make_room(struct records *records)
{
    while (records->cache.length >= records->cache_pages) {
        struct page *page = g_queue_pop_head_link(&records->cache)->data;

        if (page->was_used || page->cached_children > 0) {
            page->was_used = false;
            g_queue_push_tail_link(&records->cache, &page->in_cache);
            continue;
        }
        if (page->unsealed)
            write_page(records, page);
        page->parent->children[page->ordinal % FANOUT] = NULL;
        page->parent->cached_children--;
        g_free(page);
    }
}

static void load_child(struct records *records, struct page *parent, unsigned child)
{
    parent->cached_children++;
    make_room(records);

    struct page *page = read_page(records, parent->level - 1, parent->ordinal * FANOUT + child);

    page->parent = parent;
    parent->children[child] = page;
    g_queue_push_tail_link(&records->cache, &page->in_cache);
    if (page->level > 0)
        mend_index(records, page, entry_of(parent, child));
}

static inline struct page *child_of(struct records *records, struct page *parent, unsigned child)
{
    if (G_UNLIKELY(!parent->children[child]))
        load_child(records, parent, child);
    parent->children[child]->was_used = true;
    return parent->children[child];
}

static inline struct page *descend(struct records *records, struct page *page, unsigned child,
                                   uint64_t sequence)
{
    struct page *below = child_of(records, page, child);

    if (sequence > entry_of(page, child)) {
        page->cells[child / CELL_WORDS].words[child % CELL_WORDS] = htole64(sequence);
        mark_changed(records, page, child / CELL_WORDS);
    }
    return below;
}

/* Raises the index to `sequence` on the way. A cut may have kept one level and lost another. */
static struct page *page_of(struct records *records, uint64_t block, uint64_t sequence)
{
    struct page *page = records->root;

    g_assert(block < span[ROOT_LEVEL]);
    page = descend(records, page, block / span[2], sequence);
    page = descend(records, page, block / span[1] % FANOUT, sequence);
    return descend(records, page, block / span[0] % FANOUT, sequence);
}

bool records_get(struct records *records, uint64_t block, struct block_record *record)
{
    const struct page *page = page_of(records, block, 0);
    const uint64_t *words = page->cells[block % CELLS].words;

    if (page->damaged & bit(block % CELLS)) {
        *record = (struct block_record){0};
        return false;
    }
    *record = (struct block_record){
        .sequence = le64toh(words[0]),
        .previous = le64toh(words[1]),
        .epoch = le64toh(words[2]),
        .number = le64toh(words[3]),
        .offset = (uint32_t)le64toh(words[4]),
        .length = (uint32_t)le64toh(words[5]),
        .checksum = le64toh(words[6]),
    };
    return true;
}

void records_put(struct records *records, uint64_t block, const struct block_record *record)
{
    struct page *page = page_of(records, block, record->sequence);
    uint64_t *words = page->cells[block % CELLS].words;

    words[0] = htole64(record->sequence);
    words[1] = htole64(record->previous);
    words[2] = htole64(record->epoch);
    words[3] = htole64(record->number);
    words[4] = htole64(record->offset);
    words[5] = htole64(record->length);
    words[6] = htole64(record->checksum);
    page->damaged &= ~bit(block % CELLS);
    mark_changed(records, page, block % CELLS);
    records->highest = MAX(records->highest, record->sequence);
}

/* A search from a cold cache would otherwise wait for the disk once for each page. */
static void prefetch(struct records *records, struct page *page, unsigned child, uint64_t sequence)
{
    unsigned asked = 0;

    if (page->children[child] || child < page->prefetched_to)
        return;
    while (++child < FANOUT && asked < PREFETCH_PAGES) {
        if (page->children[child] || entry_of(page, child) <= sequence)
            continue;
        posix_fadvise(records->fd,
                      (off_t)offset_of(page->level - 1, page->ordinal * FANOUT + child), IO_PAGE,
                      POSIX_FADV_WILLNEED);
        asked++;
    }
    page->prefetched_to = child;
}

/* A record above `highest` outlived its index in a cut, and is among those that may be missed. */
static uint64_t search_cells(const struct records *records, const struct page *page, uint64_t block,
                             uint64_t sequence)
{
    for (unsigned cell = block % CELLS; cell < CELLS; cell++) {
        uint64_t found = le64toh(page->cells[cell].words[0]);

        if ((page->damaged & bit(cell)) || (found > sequence && found <= records->highest))
            return page->ordinal * CELLS + cell;
    }
    return DISK_NONE;
}

/*
 * Goes down to the first page of records from `block` on that the index names, and moves `block` to
 * it. If that leads nowhere, it returns NULL and moves `block` past what it has ruled out.
 */
static struct page *find_page(struct records *records, uint64_t *block, uint64_t sequence)
{
    struct page *page = records->root;

    while (page->level > 0) {
        uint64_t step = span[page->level - 1];
        unsigned child = *block / step % FANOUT;

        while (child < FANOUT && entry_of(page, child) <= sequence)
            child++;
        *block = MAX(*block, (page->ordinal * FANOUT + child) * step);
        if (child == FANOUT)
            return NULL;
        prefetch(records, page, child, sequence);
        page = child_of(records, page, child);
    }
    return page;
}

uint64_t records_next_above(struct records *records, uint64_t block, uint64_t sequence)
{
    while (block < span[ROOT_LEVEL]) {
        struct page *page = find_page(records, &block, sequence);

        if (!page)
            continue;

        uint64_t found = search_cells(records, page, block, sequence);

        if (found != DISK_NONE)
            return found;
        block = (page->ordinal + 1) * CELLS;
    }
    return DISK_NONE;
}

uint64_t records_highest(const struct records *records)
{
    return records->highest;
}

struct records *records_open(int fd, uint64_t seed, size_t cache_pages, int *cause)
{
    struct records *records = g_new0(struct records, 1);

    g_assert(cache_pages >= ROOT_LEVEL && VOLUME_SIZE_MAX / VOLUME_GEOMETRY.block <= span[3]);
    records->fd = fd;
    records->seed = seed;
    records->cache_pages = cache_pages;
    records->root = read_page(records, ROOT_LEVEL, 0);
    for (unsigned child = 0; child < FANOUT; child++)
        records->highest = MAX(records->highest, entry_of(records->root, child));
    if (!records->root->damaged)
        return records;
    *cause = records->failure ? records->failure : -EUCLEAN;
    records_free(records);
    return NULL;
}

void records_free(struct records *records)
{
    while (records->cache.head)
        g_free(g_queue_pop_head_link(&records->cache)->data);
    g_free(records->root);
    g_free(records);
}
