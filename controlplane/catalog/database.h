/*
 * The site's one RocksDB: rows in tables, apart for each store.
 *
 * The first failure is final. After it reads find nothing, writes are dropped and syncs fail, so
 * nothing more is offered or acknowledged; callers need check only what they are about to promise.
 * The engine then stops every store and, unless the database is damaged, opens it anew.
 */
#pragma once

#include "controlplane/base/codec.h"
#include "controlplane/store/item.h"

enum {
    ROW_NAME_MAX = KEY_MAX + 32
};

/* These numbers are stored. Each line gives a row's name, and its value. */
enum table {
    TABLE_TOTALS = 1,     /* nothing: the oplog's head, its origin, and sums over all keys */
    TABLE_KEYS = 2,       /* key: record */
    TABLE_OPLOG = 3,      /* number: key and record */
    TABLE_LINEAGES = 4,   /* key: lineage, unless it is solo */
    TABLE_LINKS = 5,      /* link mark and number, downward: a replica's item and key that has it */
    TABLE_ORIGINS = 6,    /* an earlier origin: the last number logged under it */
    TABLE_CURSORS = 7,    /* route: the number up to which all is settled */
    TABLE_PARKED = 8,     /* route and key: since when, and why */
    TABLE_SUPERSEDED = 9, /* route and key: the same */
    TABLE_POSITIONS = 10, /* route and sender: what that master has declared */
    TABLE_INTENTS = 11,   /* landing: what it is about to publish */
    TABLE_CONFLICTS = 12, /* a count, downward: what was kept aside */
    TABLE_MOVES = 13,     /* key: the key that it was renamed from, and that one's tombstone */
    TABLE_NODES = 14,     /* inode: the key that had it last */
    TABLE_NAMES = 15,     /* inode and key: nothing, for each name of a file with several */
    TABLE_BOUNDS = 16,    /* task and target: where its part of the oplog begins and ends */
    TABLE_HELD = 17,      /* route and key: a delete that waits to be confirmed */
    TABLE_WANTED = 18,    /* 0 and key: what masters are asked to offer again */
    TABLE_HINTS = 19,     /* key: the last bundle that it was put in */
    TABLE_FEED = 20,      /* a part: an outside oplog's position, and what scans owe */
    TABLE_TENURES = 21,   /* a range's first key: the lease under which its keys were catalogued */
    TABLE_BUNDLES = 22,   /* serial: keys that are yet to be looked at */
    TABLE_SURPLUS = 23,   /* route and key: the target has it, and the source seems not to */
    TABLE_SET_SUMS = 24,  /* route and table: the count, bytes and age of a large set of keys */
};

struct database;

/*
 * `failed` runs once, on whichever thread meets the first failure. Errors are as those of
 * database_check(); to have lost what was durable is damage.
 */
struct database *database_open(const char *path, size_t memory, void (*failed)(void *context),
                               void *context, GError **error);
void database_close(struct database *database);

/* NULL while all is well. Any thread. */
const char *database_failure(const struct database *database);
/* The same for an operator. The error is marked as an outage, unless it is damage. */
bool database_check(const struct database *database, GError **error);

/* Had any store been catalogued in it when it was opened? */
bool database_was_used(const struct database *database);

/* Has its file system less free than a quarter of its size, and than 1 GiB? Any thread. */
bool database_is_cramped(const struct database *database);

/* Makes all that was committed durable. Blocks; any thread. */
bool database_sync(struct database *database);

/* A row's address. Numbers in names are big-endian, so that rows sort by them. */
struct row {
    size_t length;
    uint8_t bytes[9 + ROW_NAME_MAX];
};

void row_begin(struct row *row, uint64_t store, enum table table);
void row_add_number(struct row *row, uint64_t number);
void row_add_text(struct row *row, const char *text);
uint64_t row_decode_number(struct decoder *name);

/* A value that does not decode is damage, and fails the database. */
typedef void row_reader_fn(void *context, struct decoder *value);
/* `name` is what follows the prefix. Returns whether to go on. */
typedef bool row_visitor_fn(void *context, struct decoder *name, struct decoder *value);

/* These see what is committed. Any thread. */
bool database_read(struct database *database, const struct row *row, row_reader_fn *read,
                   void *context);
/* Visits, in order, the rows that share the first `prefix_length` bytes of `from`, from it on. */
void database_visit(struct database *database, const struct row *from, size_t prefix_length,
                    row_visitor_fn *visit, void *context);

/*
 * Reads rows of one table, each as it is now or as it was at some time since the reader was made.
 * Neighbours that come in ascending order cost far less than one by one, and others hardly more.
 */
struct reader *reader_new(struct database *database);
void reader_free(struct reader *reader);
bool reader_read(struct reader *reader, const struct row *row, row_reader_fn *read, void *context);

/* Changes that are committed together and in order. One thread owns a batch. */
struct batch;

struct batch *batch_new(struct database *database);
void batch_free(struct batch *batch);
void batch_put(struct batch *batch, const struct row *row, const struct encoder *value);
void batch_delete(struct batch *batch, const struct row *row);
bool batch_is_empty(const struct batch *batch);
/* Might the batch change this row? */
bool batch_touches(const struct batch *batch, const struct row *row);
/* Visible on return, and safe from kill -9; durable after the next database_sync(). */
void batch_commit(struct batch *batch);

/* Drops every row of a store that was removed. */
void database_drop_store(struct database *database, uint64_t store);

/* Takes the place of rocksdb::crc32c::Extend(). */
#define DATABASE_CRC32C "_ZN7rocksdb6crc32c6ExtendEjPKcm"
uint32_t database_crc32c(uint32_t crc, const char *data, size_t length) __asm__(DATABASE_CRC32C);
