/*
 * Stands in for the calls that catalog/database.c makes to RocksDB. The rows are a sorted array
 * that is never changed, only succeeded by another, so snapshots and backups are pointers.
 */
#include "controlplane/catalog/log_files.h"
#include "controlplane/catalog/receipt.h"
#include "tests/sim/sites/moments.h"
#include "tests/sim/sites/site.h"

#include <rocksdb/c.h>

struct stored_row {
    struct bytes name;
    struct bytes value; /* no data: a deletion, in a batch */
};

struct rows {
    size_t count;
    const struct stored_row *at[];
};

struct rocksdb_t {
    struct disk *disk;
};

struct rocksdb_readoptions_t {
    struct bytes bound;
};

struct rocksdb_iterator_t {
    const struct rows *rows;
    size_t place;
    size_t end;
};

static struct bytes bytes_of(const char *data, size_t length)
{
    return (struct bytes){(const uint8_t *)data, length};
}

static int compare_names(struct bytes a, struct bytes b)
{
    int order = memcmp(a.data, b.data, MIN(a.length, b.length));

    return order != 0 ? order : (a.length > b.length) - (a.length < b.length);
}

/* Of the first row that is not below `name`. */
static size_t place_of(const struct rows *rows, struct bytes name)
{
    size_t low = 0;

    for (size_t high = rows ? rows->count : 0; low < high;) {
        size_t middle = (low + high) / 2;

        if (compare_names(rows->at[middle]->name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const struct rows *rows, size_t place, struct bytes name)
{
    return rows && place < rows->count && compare_names(rows->at[place]->name, name) == 0;
}

static void apply(struct rows *rows, const struct stored_row *change)
{
    size_t place = place_of(rows, change->name);
    size_t before = is_at(rows, place, change->name);
    size_t after = change->value.data != NULL;

    memmove(rows->at + place + after, rows->at + place + before,
            (rows->count - place - before) * sizeof(void *));
    rows->count += after - before;
    if (after)
        rows->at[place] = change;
}

void rocksdb_write(rocksdb_t *db, const rocksdb_writeoptions_t *options,
                   rocksdb_writebatch_t *batch, char **errptr)
{
    const GPtrArray *changes = (GPtrArray *)batch;
    struct disk *disk = db->disk;
    size_t count = disk->rows ? disk->rows->count : 0;
    struct rows *rows = world_allocate(sizeof(*rows) + (count + changes->len) * sizeof(void *));

    (void)options;
    (void)errptr;
    if (disk->rows)
        memcpy(rows, disk->rows, sizeof(*rows) + count * sizeof(void *));
    for (guint i = 0; i < changes->len; i++)
        apply(rows, changes->pdata[i]);
    disk->rows = rows;
    /* The kernel writes back when it likes. */
    if (roll_percent(10))
        disk->durable_rows = rows;
}

struct log_files {
    struct disk *disk;
};

struct log_files *log_files_open(const char *catalog_path)
{
    struct log_files files = {sites.running->disk};

    (void)catalog_path;
    return world_copy(&files, sizeof(files));
}

void log_files_close(struct log_files *files)
{
    files->disk = NULL;
}

int log_files_sync(struct log_files *files)
{
    struct disk *disk = files->disk;
    struct rows *written = disk->rows;
    const struct rows *durable = disk->durable_rows;

    moment(MOMENT_SYNCING, NO_SLOT);
    /* What is written during a sync need not be covered by it. */
    disk->durable_rows = disk->durable_rows == durable ? written : disk->rows;
    moment(MOMENT_SYNCING, NO_SLOT);
    return 0;
}

rocksdb_t *rocksdb_open(const rocksdb_options_t *options, const char *name, char **errptr)
{
    rocksdb_t db = {sites.running->disk};

    (void)options;
    (void)name;
    (void)errptr;
    return world_copy(&db, sizeof(db));
}

void rocksdb_close(rocksdb_t *db)
{
    db->disk = NULL;
}

rocksdb_pinnableslice_t *rocksdb_get_pinned(rocksdb_t *db, const rocksdb_readoptions_t *options,
                                            const char *key, size_t keylen, char **errptr)
{
    const struct rows *rows = db->disk->rows;
    size_t place = place_of(rows, bytes_of(key, keylen));

    (void)options;
    (void)errptr;
    return is_at(rows, place, bytes_of(key, keylen)) ? (void *)&rows->at[place]->value : NULL;
}

const char *rocksdb_pinnableslice_value(const rocksdb_pinnableslice_t *t, size_t *vlen)
{
    const struct bytes *value = (const struct bytes *)t;

    *vlen = value->length;
    return (const char *)value->data;
}

void rocksdb_set_perf_level(int level)
{
    (void)level;
}

void rocksdb_pinnableslice_destroy(rocksdb_pinnableslice_t *v)
{
    (void)v;
}

rocksdb_iterator_t *rocksdb_create_iterator(rocksdb_t *db, const rocksdb_readoptions_t *options)
{
    rocksdb_iterator_t iterator = {db->disk->rows, 0, place_of(db->disk->rows, options->bound)};

    return g_memdup2(&iterator, sizeof(iterator));
}

void rocksdb_iter_destroy(rocksdb_iterator_t *iterator)
{
    g_free(iterator);
}

void rocksdb_iter_seek(rocksdb_iterator_t *iterator, const char *k, size_t klen)
{
    iterator->place = place_of(iterator->rows, bytes_of(k, klen));
}

void rocksdb_iter_next(rocksdb_iterator_t *iterator)
{
    iterator->place++;
}

unsigned char rocksdb_iter_valid(const rocksdb_iterator_t *iterator)
{
    return iterator->place < iterator->end;
}

const char *rocksdb_iter_key(const rocksdb_iterator_t *iterator, size_t *klen)
{
    *klen = iterator->rows->at[iterator->place]->name.length;
    return (const char *)iterator->rows->at[iterator->place]->name.data;
}

const char *rocksdb_iter_value(const rocksdb_iterator_t *iterator, size_t *vlen)
{
    return rocksdb_pinnableslice_value((const void *)&iterator->rows->at[iterator->place]->value,
                                       vlen);
}

void rocksdb_iter_get_error(const rocksdb_iterator_t *iterator, char **errptr)
{
    (void)iterator;
    (void)errptr;
}

rocksdb_writebatch_t *rocksdb_writebatch_create(void)
{
    return (rocksdb_writebatch_t *)g_ptr_array_new();
}

void rocksdb_writebatch_destroy(rocksdb_writebatch_t *batch)
{
    g_ptr_array_unref((GPtrArray *)batch);
}

void rocksdb_writebatch_clear(rocksdb_writebatch_t *batch)
{
    g_ptr_array_set_size((GPtrArray *)batch, 0);
}

int rocksdb_writebatch_count(rocksdb_writebatch_t *batch)
{
    return (int)((GPtrArray *)batch)->len;
}

static struct stored_row *add_change(rocksdb_writebatch_t *batch, const char *key, size_t length)
{
    struct stored_row *change = world_allocate(sizeof(*change));

    change->name = bytes_of(world_copy(key, length), length);
    g_ptr_array_add((GPtrArray *)batch, change);
    return change;
}

void rocksdb_writebatch_put(rocksdb_writebatch_t *batch, const char *key, size_t klen,
                            const char *val, size_t vlen)
{
    add_change(batch, key, klen)->value = bytes_of(world_copy(val, vlen), vlen);
}

void rocksdb_writebatch_delete(rocksdb_writebatch_t *batch, const char *key, size_t klen)
{
    add_change(batch, key, klen);
}

/* No file is damaged here, so commits are not counted and the receipt stays at 0. */
void rocksdb_writebatch_merge(rocksdb_writebatch_t *batch, const char *key, size_t klen,
                              const char *val, size_t vlen)
{
    (void)batch;
    (void)key;
    (void)klen;
    (void)val;
    (void)vlen;
}

struct receipt *receipt_open(const char *catalog_path)
{
    (void)catalog_path;
    return world_allocate(1);
}

void receipt_close(struct receipt *receipt)
{
    (void)receipt;
}

uint64_t receipt_commits(struct receipt *receipt)
{
    (void)receipt;
    return 0;
}

void receipt_raise(struct receipt *receipt, uint64_t commits)
{
    (void)receipt;
    (void)commits;
}

rocksdb_readoptions_t *rocksdb_readoptions_create(void)
{
    return g_new0(rocksdb_readoptions_t, 1);
}

void rocksdb_readoptions_destroy(rocksdb_readoptions_t *options)
{
    g_free(options);
}

void rocksdb_readoptions_set_iterate_upper_bound(rocksdb_readoptions_t *options, const char *key,
                                                 size_t keylen)
{
    options->bound = bytes_of(key, keylen);
}

/* Parsing the options would take longer than a run. The other calls on them are RocksDB's own. */
void rocksdb_get_options_from_string(const rocksdb_options_t *base_options, const char *opts_str,
                                     rocksdb_options_t *new_options, char **errptr)
{
    (void)base_options;
    (void)opts_str;
    (void)new_options;
    (void)errptr;
}
