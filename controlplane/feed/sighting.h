/* What workers find in a store that the catalog does not know. Any thread; all of it blocks. */
#pragma once

#include "controlplane/steward/state.h"
#include "controlplane/store/appearance.h"

struct sighting {
    const char *key;
    struct item item;
    int error;
    const char *from;      /* a key that had this file and has it no more, or NULL */
    struct item from_item; /* what that holds now */
    bool growing;
    struct peek known;
    uint64_t tail;
    /* In a writable store: */
    struct appearance appearance;
    uint32_t file_mode; /* only where a landing can move, or has moved, its ctime */
    bool is_empty_root;
};

struct sightings {
    struct steward *steward;
    uint64_t head;     /* of the oplog, before anything was looked at */
    uint64_t clock;    /* the catalog's, */
    uint64_t landings; /* and own_writes_clock() */
    /* Look at a changed file's other names too. A whole scan comes to them by itself. */
    bool all_names;
    bool no_renames; /* there is no earlier state to have been renamed from */
    bool keeps_all;  /* even what is no news */
    GArray *list;    /* struct sighting */
    GStringChunk *keys;
    GHashTable *files_done;    /* the ids of those whose names have all been looked at */
    GHashTable *groups_missed; /* the link groups of which a name was found gone */
};

/* A file can replace another at one stroke, so then the old name may never have been absent. */
static inline bool sighting_is_copy(const struct sighting *sighting)
{
    enum item_type successor = sighting->from_item.type;

    return successor == ITEM_FILE || successor == ITEM_SYMLINK || successor == ITEM_FIFO;
}

/* On the steward's thread. */
void sightings_init(struct sightings *sightings, struct steward *steward, bool all_names);
void sightings_clear(struct sightings *sightings);

/* Adds a lookup that is news, or that failed. Its key must last as long as the sightings. */
void sightings_add(struct sightings *sightings, const struct store_lookup *lookup);

/* The same for many. With `all_absences`, those that are no news too. */
void sightings_add_all(struct sightings *sightings, const struct store_lookup *lookups,
                       size_t count, bool all_absences);
/* The same for a directory's page, which it sorts. */
void sightings_add_page(struct sightings *sightings, struct store_page *page);
void sightings_sort(struct store_lookup *lookups, size_t count);

/* The checksum of the last bytes that a file had as `item`. It may have grown since. */
int sighting_read_tail(struct store *store, const char *key, const struct item *item,
                       uint64_t *tail);
