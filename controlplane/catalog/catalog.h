/*
 * One store's keys and oplog. Its store's thread owns it; changes gather until catalog_commit(),
 * and that thread's reads see them meanwhile. See database.h for failures.
 */
#pragma once

#include "controlplane/catalog/database.h"
#include "controlplane/catalog/record.h"

/* These numbers are stored. */
enum catalog_index {
    INDEX_NODES = 1 << 0, /* of a store that mints: see nodes.h */
    INDEX_LINKS = 1 << 1, /* of one that accepts: see names.h */
};

struct catalog_totals {
    uint64_t head; /* the last number in the oplog */
    uint64_t keys; /* the root and tombstones are not counted */
    uint64_t bytes;
    uint64_t key_sum; /* of key_hash() over the same keys: lets a scan tell that none is missing */
    uint64_t conflicts;
    uint64_t first_loss;    /* in the oplog, or 0: see steward/losses.h */
    bool scanned;           /* once, to the end */
    bool holding;           /* a scan whose deletes are held has not ended */
    bool whole;             /* a master has once said that the first copy is done */
    unsigned indexes;       /* those that are complete */
    uint64_t last_received; /* these two in seconds since 1970, or 0 */
    uint64_t last_heard;
    uint64_t dropped[DROPPED_KINDS];
};

/* Told of each key's change. `after` is NULL if it is forgotten, and keeps its number if amended.
 */
typedef void catalog_observer_fn(void *context, const char *key, const struct record *before,
                                 const struct record *after);

/* What was read of a key, and the catalog's clock before that. All zeros: nothing was read. */
struct peek {
    uint64_t clock;
    struct record *record; /* owned; NULL if the key had none */
};

struct catalog {
    struct database *database;
    uint64_t store;
    struct origin origin;
    struct catalog_totals totals;
    bool totals_changed;
    unsigned indexes;    /* those that are kept */
    uint64_t indexed_to; /* in the oplog, while one is being built */
    struct batch *batch;
    /* If it was opened empty, a bit for each key since: most lookups of a first copy end here. */
    _Atomic uint8_t *ever_logged;
    uint64_t clock; /* counts the changes to records, from 1 */
    _Atomic uint64_t committed_clock;
    /* By a key's hash: the low half of the clock at the last change to such a key. */
    uint32_t *last_changed;
    /* A run of keys has its directory's record, or its sibling's, read for each. */
    struct {
        GString *key;
        struct peek peek;
    } last_read;
    GArray *retired; /* the numbers that leave the oplog with the next commit */
    /* The inode that last got a key in the index of nodes, if that key is one of several names. */
    uint64_t last_linked;
    catalog_observer_fn *observe;
    void *observer;
};

/* Returns whether to go on. Must not change the catalog. */
typedef bool record_visitor_fn(void *context, const char *key, const struct record *record);

uint64_t key_hash(const char *key);

/* Begins the history of `origin`. */
struct catalog *catalog_open(struct database *database, uint64_t store, const struct origin *origin,
                             catalog_observer_fn *observe, void *observer);
void catalog_close(struct catalog *catalog);
/* Comes before any change. A store that has changed its role lacks an index at first. */
void catalog_keep_indexes(struct catalog *catalog, unsigned indexes);
/* Builds a slice of what it lacks. Returns whether more is to be done. */
bool catalog_build_indexes(struct catalog *catalog);
void catalog_commit(struct catalog *catalog);

/* A key that is not there gives zeros. */
struct record catalog_get(struct catalog *catalog, const char *key);
/* The same, and nearly free unless the key has changed since the peek. */
struct record catalog_get_again(struct catalog *catalog, const char *key, const struct peek *peek);
/* As catalog_get() on any thread, of what is committed. */
struct record catalog_peek(const struct catalog *catalog, const char *key);
/* The same, and cheaper for neighbours that come in ascending order. */
struct record catalog_peek_next(const struct catalog *catalog, struct reader *reader,
                                const char *key);
/* `clock` is `committed_clock` from before the record was read, and before its reader was made. */
struct peek peek_of(const struct record *record, uint64_t clock);
void peek_clear(struct peek *peek);

/*
 * Replaces `before`, which must be the key's record, and gives `after` the next number. `lineage`
 * is NULL if `after` is solo or if its parent is `before`.
 */
void catalog_log(struct catalog *catalog, const char *key, const struct record *before,
                 struct record *after, const struct lineage *lineage);
/* Replaces `before` by a record of the same version, which is no news to any target. */
void catalog_amend(struct catalog *catalog, const char *key, const struct record *before,
                   struct record *after);
/* As if the key had never been heard of. */
void catalog_forget(struct catalog *catalog, const char *key, const struct record *before);

void catalog_lineage(struct catalog *catalog, const char *key, const struct record *record,
                     struct lineage *lineage);

/* The oplog, from `number` on. */
void catalog_visit_oplog(struct catalog *catalog, uint64_t number, record_visitor_fn *visit,
                         void *context);
/*
 * Up to `most` keys that begin with `prefix`, come after `after` (if not NULL) and are no
 * tombstones, in order.
 */
GPtrArray *catalog_list(struct catalog *catalog, const char *prefix, const char *after,
                        size_t most);

/* Does `matches` hold for any key beneath a directory, tombstones aside? NULL holds for all. */
bool catalog_any_beneath(struct catalog *catalog, const char *directory, record_visitor_fn *matches,
                         void *context);
/* Is a tombstone beneath a directory later in the oplog than `after`? */
bool catalog_any_deleted_beneath(struct catalog *catalog, const char *directory, uint64_t after);
/* Is there a record beneath it, live or not? An object named `directory/` is not beneath it. */
bool catalog_knows_beneath(struct catalog *catalog, const char *directory);

/* Calls `change`, which may change the catalog, for each key beneath a directory but tombstones. */
void catalog_change_beneath(struct catalog *catalog, const char *directory,
                            void (*change)(void *context, const char *key), void *context);

/* How far the history that knows `origin` is also this one's: 0 if it is a stranger's. */
uint64_t catalog_shared_history(struct catalog *catalog, const struct origin *origin);

/* For the catalog's other tables: these see changes that are not yet committed. */
bool catalog_read_row(struct catalog *catalog, const struct row *row, row_reader_fn *read,
                      void *context);
void catalog_visit_rows(struct catalog *catalog, const struct row *from, size_t prefix_length,
                        row_visitor_fn *visit, void *context);
void catalog_delete_rows(struct catalog *catalog, const struct row *prefix);
uint64_t catalog_read_number(struct catalog *catalog, const struct row *row);
void catalog_put_number(struct catalog *catalog, const struct row *row, uint64_t number);

/* False if nothing with this hash was ever noted. Any thread. */
bool catalog_may_know(const struct catalog *catalog, uint64_t hash);
void catalog_note(struct catalog *catalog, uint64_t hash);

/* Copies the rest of a row's name, which has no NUL, into a buffer of KEY_MAX + 1 bytes. */
void catalog_decode_key(struct decoder *name, char *key);
