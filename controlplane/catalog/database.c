#include "controlplane/catalog/database.h"

#include "controlplane/base/error.h"
#include "controlplane/catalog/log_files.h"
#include "controlplane/catalog/receipt.h"
#include "dataplane/checksum.h"

#include <errno.h>
#include <fcntl.h>
#include <isa-l/crc.h>
#include <rocksdb/c.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

enum {
    CATALOG_FORMAT = 1,
    TABLE_PREFIX = 9, /* the store and the table */
    TOUCHED_BITS = 1 << 20,
    OPEN_FILES_MIN = 128,
    OPEN_FILES_SHARE = 32,            /* one in so many of the process's */
    MEMORY_PER_OPEN_FILE = 96 * 1024, /* each pins the top of its index and filter in the cache */
    FILE_SIZE_MAX = 64 << 20,
    ROOM_TO_OPEN = 1 << 20,
    /* Of a reader: */
    STEPS_MAX = 3,
    READS_BEFORE_FIRST_SEEK = 3,
    READS_BETWEEN_SEEKS_MAX = 63,
};

/* Shorter than any store's row. */
static const char FORMAT_ROW[] = "format";
/* Each commit adds 1 to it, so it falls short of the receipt whichever of them are lost. */
static const char COMMITS_ROW[] = "commits";

/* RocksDB begins its own reports of damage so. */
#define DAMAGE "Corruption: "

struct database {
    char *path;
    rocksdb_t *rocks;
    struct log_files *logs;
    struct receipt *receipt;
    _Atomic uint64_t commits;
    uint64_t commits_found; /* when it was opened */
    rocksdb_readoptions_t *reading;
    rocksdb_writeoptions_t *writing;
    _Atomic(char *) failure;
    void (*failed)(void *context);
    void *context;
};

struct batch {
    struct database *database;
    rocksdb_writebatch_t *changes;
    GArray *touched_words; /* uint32_t: which words of `touched` to clear */
    uint64_t touched[TOUCHED_BITS / 64];
};

static void fail(struct database *database, const char *cause)
{
    char *none = NULL;
    char *failure = g_strdup(cause);

    if (!atomic_compare_exchange_strong(&database->failure, &none, failure))
        g_free(failure);
    else if (database->failed)
        database->failed(database->context);
}

/* Takes over one of RocksDB's error strings, or NULL. */
static bool succeeded(struct database *database, char *problem)
{
    if (problem)
        fail(database, problem);
    rocksdb_free(problem);
    return !database_failure(database);
}

const char *database_failure(const struct database *database)
{
    return atomic_load(&database->failure);
}

static bool is_damage(const char *cause)
{
    return g_str_has_prefix(cause, DAMAGE) || strstr(cause, g_strerror(ENOENT));
}

bool database_check(const struct database *database, GError **error)
{
    const char *cause = database_failure(database);

    if (!cause)
        return true;
    /* The advice comes first, since a peer is told only the beginning. */
    if (is_damage(cause))
        return error_set(error,
                         "the catalog is damaged; move %s away, and it is rebuilt from the stores "
                         "(%s)",
                         database->path, cause);
    error_set(error, "the catalog in %s failed: %s; mend its disk, or make room there",
              database->path, cause);
    return error_mark_outage(error);
}

/*
 * Debian's RocksDB computes each commit's CRC32C without the processor's instruction. The dynamic
 * linker gives its calls to this function instead.
 */
uint32_t database_crc32c(uint32_t crc, const char *data, size_t length)
{
    for (size_t step; length > 0; data += step, length -= step) {
        step = MIN(length, INT_MAX);
        crc = ~crc32_iscsi((unsigned char *)data, (int)step, ~crc);
    }
    return crc;
}

/* To open a file again costs more than several lookups. */
static size_t open_files_for(size_t memory)
{
    struct rlimit files = {0};

    getrlimit(RLIMIT_NOFILE, &files);
    return MAX(MIN(files.rlim_cur / OPEN_FILES_SHARE, memory / MEMORY_PER_OPEN_FILE),
               OPEN_FILES_MIN);
}

/*
 * Indexes and filters are partitioned and live in the cache, so memory does not grow with keys.
 * Each table of each store has an insert hint, which halves the cost of a write.
 *
 * Every flush spans all tables, so each merge into the first level rewrites the whole of it. That
 * level is therefore no larger than what is merged into it at once.
 */
static rocksdb_options_t *options_for(size_t memory, char **problem)
{
    g_autofree char *text = g_strdup_printf(
        "create_if_missing=true;info_log_level=HEADER_LEVEL;keep_log_file_num=2;"
        "max_log_file_size=1M;stats_dump_period_sec=0;stats_persist_period_sec=0;"
        "max_open_files=%zu;max_file_opening_threads=1;allow_fallocate=false;"
        "compression=kLZ4Compression;level_compaction_dynamic_level_bytes=true;"
        "write_buffer_size=%zu;max_write_buffer_number=2;allow_concurrent_memtable_write=false;"
        "enable_write_thread_adaptive_yield=false;merge_operator=uint64add;"
        "max_bytes_for_level_base=%zu;target_file_size_base=%zu;target_file_size_multiplier=2;"
        "memtable_insert_with_hint_prefix_extractor=fixed:9;"
        "memtable_whole_key_filtering=true;memtable_prefix_bloom_size_ratio=0.02;"
        "block_based_table_factory={block_cache=%zu;filter_policy=bloomfilter:10:false;"
        "index_type=kTwoLevelIndexSearch;partition_filters=true;index_block_restart_interval=8;"
        "cache_index_and_filter_blocks=true;pin_top_level_index_and_filter=true}",
        open_files_for(memory), memory / 8 * 3, memory / 3 * 2, MIN(memory / 8, FILE_SIZE_MAX),
        memory / 4);
    rocksdb_options_t *defaults = rocksdb_options_create();
    rocksdb_options_t *options = rocksdb_options_create();

    rocksdb_get_options_from_string(defaults, text, options, problem);
    rocksdb_options_destroy(defaults);
    return options;
}

static void read_format(void *context, struct decoder *value)
{
    *(uint64_t *)context = decode_number(value);
}

/* Gives the stored format, storing ours in a new database. */
static uint64_t settle_format(struct database *database)
{
    struct row row = {.length = 0};
    uint64_t format = CATALOG_FORMAT;

    row_add_text(&row, FORMAT_ROW);
    if (!database_read(database, &row, read_format, &format)) {
        uint8_t buffer[CODEC_NUMBER_MAX];
        struct encoder value = encoder_over(buffer, sizeof(buffer));
        struct batch *batch = batch_new(database);

        encode_number(&value, format);
        batch_put(batch, &row, &value);
        batch_commit(batch);
        batch_free(batch);
    }
    return format;
}

static void read_commits(void *context, struct decoder *value)
{
    *(uint64_t *)context = decode_word(value);
}

/* To go on from an older state would take what has landed since for users' writes and deletes. */
static void count_commits(struct database *database)
{
    struct row row = {.length = 0};

    row_add_text(&row, COMMITS_ROW);
    database_read(database, &row, read_commits, &database->commits_found);
    database->commits = database->commits_found;
    if (database->commits_found < receipt_commits(database->receipt))
        fail(database, DAMAGE "changes that were durable are missing");
}

/*
 * This RocksDB aborts when it adds to its own log after a write to that has failed. So it logs
 * nothing but a header as it opens, and is not opened without room for that.
 */
static int try_for_room(const char *path)
{
    g_autofree char *name = g_build_filename(path, "room", NULL);

    if (mkdir(path, 0700) != 0 && errno != EEXIST)
        return -errno;

    int fd = open(name, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return -errno;
    unlink(name);

    int result = -posix_fallocate(fd, 0, ROOM_TO_OPEN);
    close(fd);
    return result;
}

static bool open_rocks(struct database *database, size_t memory, GError **error)
{
    char *problem = NULL;
    rocksdb_options_t *options = options_for(memory, &problem);

    if (!problem)
        database->rocks = rocksdb_open(options, database->path, &problem);
    rocksdb_options_destroy(options);
    if (succeeded(database, problem))
        count_commits(database);

    uint64_t format = settle_format(database);

    if (format > CATALOG_FORMAT)
        return error_set(error,
                         "the catalog in %s has format %" G_GUINT64_FORMAT
                         ", and this Spate reads up to %d; run a newer Spate",
                         database->path, format, CATALOG_FORMAT);
    return database_check(database, error);
}

struct database *database_open(const char *path, size_t memory, void (*failed)(void *context),
                               void *context, GError **error)
{
    int room = try_for_room(path);
    struct log_files *logs = room == 0 ? log_files_open(path) : NULL;
    struct receipt *receipt = logs ? receipt_open(path) : NULL;

    if (!receipt) {
        error_set(error, "cannot write the catalog in %s: %s; mend its disk, or make room there",
                  path, g_strerror(room != 0 ? -room : errno));
        error_mark_outage(error);
        g_clear_pointer(&logs, log_files_close);
        return NULL;
    }

    struct database *database = g_new0(struct database, 1);

    database->path = g_strdup(path);
    database->logs = logs;
    database->receipt = receipt;
    database->reading = rocksdb_readoptions_create();
    database->writing = rocksdb_writeoptions_create();
    if (!open_rocks(database, memory, error)) {
        database_close(database);
        return NULL;
    }
    database->failed = failed;
    database->context = context;
    return database;
}

bool database_is_cramped(const struct database *database)
{
    struct statvfs disk;

    return statvfs(database->path, &disk) == 0 && disk.f_bavail < disk.f_blocks / 4 &&
           disk.f_bavail * disk.f_frsize < UINT64_C(1) << 30;
}

/* The first commit is that of the format. */
bool database_was_used(const struct database *database)
{
    return database->commits_found > 1;
}

void database_close(struct database *database)
{
    if (database->rocks)
        rocksdb_close(database->rocks);
    rocksdb_readoptions_destroy(database->reading);
    rocksdb_writeoptions_destroy(database->writing);
    log_files_close(database->logs);
    receipt_close(database->receipt);
    g_free(database->failure);
    g_free(database->path);
    g_free(database);
}

bool database_sync(struct database *database)
{
    uint64_t commits = database->commits;
    int result = database_failure(database) ? 0 : log_files_sync(database->logs);

    if (result < 0) {
        g_autofree char *cause = g_strdup_printf("cannot sync its log: %s", g_strerror(-result));

        fail(database, cause);
    }
    if (database_failure(database))
        return false;
    receipt_raise(database->receipt, commits);
    return true;
}

static void row_add(struct row *row, const void *data, size_t length)
{
    g_assert(length <= sizeof(row->bytes) - row->length);
    memcpy(row->bytes + row->length, data, length);
    row->length += length;
}

void row_begin(struct row *row, uint64_t store, enum table table)
{
    uint8_t byte = table;

    row->length = 0;
    row_add_number(row, store);
    row_add(row, &byte, 1);
}

void row_add_number(struct row *row, uint64_t number)
{
    number = htobe64(number);
    row_add(row, &number, sizeof(number));
}

void row_add_text(struct row *row, const char *text)
{
    row_add(row, text, strlen(text));
}

uint64_t row_decode_number(struct decoder *name)
{
    return GUINT64_SWAP_LE_BE(decode_word(name));
}

/* The first address past all that begin with the prefix. A table's byte is never 0xff. */
static void row_after_prefix(struct row *after, const struct row *row, size_t prefix_length)
{
    after->length = 0;
    row_add(after, row->bytes, prefix_length);
    while (after->bytes[after->length - 1] == 0xff)
        after->length--;
    after->bytes[after->length - 1]++;
}

static bool decoded(struct database *database, const struct decoder *value)
{
    if (value->failed)
        fail(database, DAMAGE "a record cannot be decoded");
    return !value->failed;
}

/* Unless a thread says otherwise, RocksDB counts each comparison of two addresses for it. */
static void stop_counting(void)
{
    rocksdb_set_perf_level(rocksdb_disable);
}

bool database_read(struct database *database, const struct row *row, row_reader_fn *read,
                   void *context)
{
    if (database_failure(database))
        return false;
    stop_counting();

    char *problem = NULL;
    rocksdb_pinnableslice_t *slice = rocksdb_get_pinned(
        database->rocks, database->reading, (const char *)row->bytes, row->length, &problem);

    succeeded(database, problem);
    if (!slice)
        return false;

    size_t length;
    const char *data = rocksdb_pinnableslice_value(slice, &length);
    struct decoder value = decoder_over(data, length);

    if (read)
        read(context, &value);
    rocksdb_pinnableslice_destroy(slice);
    return decoded(database, &value);
}

struct reader {
    struct database *database;
    rocksdb_readoptions_t *options;
    struct row bound;
    rocksdb_iterator_t *rows; /* NULL until the first seek */
    struct row asked;         /* it has passed no row from this one on */
    unsigned reads_before_seek;
    unsigned pause;
};

struct reader *reader_new(struct database *database)
{
    struct reader *reader = g_new(struct reader, 1);

    stop_counting();
    reader->database = database;
    reader->rows = NULL;
    reader->reads_before_seek = reader->pause = READS_BEFORE_FIRST_SEEK;
    return reader;
}

/* An error looks like the end of the rows. It must be known before anyone acts on an absence. */
static bool has_row(const struct reader *reader)
{
    char *problem = NULL;

    if (rocksdb_iter_valid(reader->rows))
        return true;
    rocksdb_iter_get_error(reader->rows, &problem);
    succeeded(reader->database, problem);
    return false;
}

void reader_free(struct reader *reader)
{
    if (reader->rows) {
        rocksdb_iter_destroy(reader->rows);
        rocksdb_readoptions_destroy(reader->options);
    }
    g_free(reader);
}

/* Without the bound, a seek could wade through another table's deleted rows. */
static void seek(struct reader *reader, const struct row *row, size_t prefix_length)
{
    if (!reader->rows) {
        row_after_prefix(&reader->bound, row, prefix_length);
        reader->options = rocksdb_readoptions_create();
        rocksdb_readoptions_set_iterate_upper_bound(
            reader->options, (const char *)reader->bound.bytes, reader->bound.length);
        reader->rows = rocksdb_create_iterator(reader->database->rocks, reader->options);
    }
    rocksdb_iter_seek(reader->rows, (const char *)row->bytes, row->length);
}

static int compare_address(const void *address, size_t length, const struct row *row)
{
    int order = memcmp(address, row->bytes, MIN(length, row->length));

    return order != 0 ? order : (length > row->length) - (length < row->length);
}

/* Below 0 if the reader has yet to come to the row. */
static int compare_place(const struct reader *reader, const struct row *row)
{
    if (!has_row(reader))
        return 1;

    size_t length;
    const char *address = rocksdb_iter_key(reader->rows, &length);

    return compare_address(address, length, row);
}

static void note_asked(struct reader *reader, const struct row *row)
{
    reader->asked.length = 0;
    row_add(&reader->asked, row->bytes, row->length);
}

/* Below 0 if it is too far, or the reader may have passed it. */
static int step_to(struct reader *reader, const struct row *row)
{
    if (!reader->rows || compare_address(reader->asked.bytes, reader->asked.length, row) > 0)
        return -1;
    int order = compare_place(reader, row);

    note_asked(reader, row);
    for (int steps = 0; order < 0 && steps < STEPS_MAX; steps++) {
        rocksdb_iter_next(reader->rows);
        order = compare_place(reader, row);
    }
    return order;
}

/* A seek costs several reads, so each that no neighbour follows makes the next wait longer. */
static bool seek_to(struct reader *reader, const struct row *row)
{
    if (reader->reads_before_seek > 0)
        return false;
    reader->reads_before_seek = reader->pause;
    reader->pause = MIN(2 * reader->pause + 1, READS_BETWEEN_SEEKS_MAX);
    note_asked(reader, row);
    seek(reader, row, TABLE_PREFIX);
    return true;
}

bool reader_read(struct reader *reader, const struct row *row, row_reader_fn *read, void *context)
{
    struct database *database = reader->database;
    int order = step_to(reader, row);

    if (order >= 0) {
        reader->reads_before_seek = reader->pause = 0;
    } else if (seek_to(reader, row)) {
        order = compare_place(reader, row);
    } else {
        reader->reads_before_seek--;
        return database_read(database, row, read, context);
    }
    if (order != 0 || database_failure(database))
        return false;

    size_t length;
    const char *data = rocksdb_iter_value(reader->rows, &length);
    struct decoder value = decoder_over(data, length);

    read(context, &value);
    return decoded(database, &value);
}

void database_visit(struct database *database, const struct row *from, size_t prefix_length,
                    row_visitor_fn *visit, void *context)
{
    if (database_failure(database))
        return;

    struct reader *reader = reader_new(database);

    for (seek(reader, from, prefix_length); has_row(reader); rocksdb_iter_next(reader->rows)) {
        size_t name_length;
        size_t value_length;
        const char *address = rocksdb_iter_key(reader->rows, &name_length);
        const char *data = rocksdb_iter_value(reader->rows, &value_length);
        struct decoder name = decoder_over(address + prefix_length, name_length - prefix_length);
        struct decoder value = decoder_over(data, value_length);
        bool go_on = visit(context, &name, &value);

        if (!decoded(database, &value) || !go_on)
            break;
    }
    reader_free(reader);
}

struct batch *batch_new(struct database *database)
{
    struct batch *batch = g_new0(struct batch, 1);

    batch->database = database;
    batch->changes = rocksdb_writebatch_create();
    batch->touched_words = g_array_new(false, false, sizeof(uint32_t));
    return batch;
}

void batch_free(struct batch *batch)
{
    rocksdb_writebatch_destroy(batch->changes);
    g_array_unref(batch->touched_words);
    g_free(batch);
}

static uint32_t touched_bit(const struct row *row)
{
    return checksum(0, row->bytes, row->length) % TOUCHED_BITS;
}

static void touch(struct batch *batch, const struct row *row)
{
    uint32_t bit = touched_bit(row);
    uint32_t word = bit / 64;

    if (batch->touched[word] == 0)
        g_array_append_val(batch->touched_words, word);
    batch->touched[word] |= UINT64_C(1) << bit % 64;
}

bool batch_touches(const struct batch *batch, const struct row *row)
{
    uint32_t bit = touched_bit(row);

    return batch->touched[bit / 64] >> bit % 64 & 1;
}

void batch_put(struct batch *batch, const struct row *row, const struct encoder *value)
{
    touch(batch, row);
    rocksdb_writebatch_put(batch->changes, (const char *)row->bytes, row->length,
                           (const char *)value->start, encoded_length(value));
}

void batch_delete(struct batch *batch, const struct row *row)
{
    touch(batch, row);
    rocksdb_writebatch_delete(batch->changes, (const char *)row->bytes, row->length);
}

bool batch_is_empty(const struct batch *batch)
{
    return rocksdb_writebatch_count(batch->changes) == 0;
}

void batch_commit(struct batch *batch)
{
    struct database *database = batch->database;
    const uint64_t one = GUINT64_TO_LE(1);
    char *problem = NULL;

    stop_counting();
    rocksdb_writebatch_merge(batch->changes, COMMITS_ROW, strlen(COMMITS_ROW), (const char *)&one,
                             sizeof(one));
    if (!database_failure(database))
        rocksdb_write(database->rocks, database->writing, batch->changes, &problem);
    if (succeeded(database, problem))
        database->commits++;
    rocksdb_writebatch_clear(batch->changes);
    for (guint i = 0; i < batch->touched_words->len; i++)
        batch->touched[g_array_index(batch->touched_words, uint32_t, i)] = 0;
    g_array_set_size(batch->touched_words, 0);
}

/*
 * This RocksDB lets a range delete share, and so corrupt, the insert hint of its first address. An
 * address with no table is too short to have a hint; no other range may be deleted.
 */
void database_drop_store(struct database *database, uint64_t store)
{
    struct batch *batch = batch_new(database);
    struct row first = {.length = 0};
    struct row past_last;

    row_add_number(&first, store);
    row_begin(&past_last, store, UINT8_MAX);
    rocksdb_writebatch_delete_range(batch->changes, (const char *)first.bytes, first.length,
                                    (const char *)past_last.bytes, past_last.length);
    batch_commit(batch);
    batch_free(batch);
}
