/*
 * Puts generated objects through a catalog, as a bucket's source would, and prints a line for each
 * step: its name, how many keys, seconds, and seconds of CPU. Then bytes on disk and in memory.
 */
#include "controlplane/catalog/hints.h"
#include "controlplane/feed/feed.h"
#include "controlplane/store/store.h"

#include <stdio.h>
#include <sys/resource.h>

enum {
    /* The catalog's share of the default --memory. */
    MEMORY = 96 << 20,
    LISTINGS = 16,
    NAME_SIZE = 96,
    KEYS_PER_LOOK = 32,
    OPLOG_SLICE = 1024,
    QUIET_MICROSECONDS = 500 * 1000,
};

struct trial {
    struct catalog *catalog;
    uint64_t keys;
    uint64_t probes; /* for each step that picks keys at random */
    uint64_t draws;
    uint64_t now_ns;
};

static uint64_t scramble(uint64_t number)
{
    number = (number + 1) * UINT64_C(0x9e3779b97f4a7c15);
    number = (number ^ number >> 29) * UINT64_C(0xd6e8feb86659fd93);
    return number ^ number >> 32;
}

static char *put_digits(char *at, uint64_t number, unsigned base, size_t count)
{
    for (size_t i = count; i-- > 0; number /= base)
        at[i] = "0123456789abcdef"[number % base];
    return at + count;
}

/* In the order of `index`, as tenant-0007/2026/03/17/camera-04/IMG_0123_9f3a1c2e07b4d518.jpg. */
static void name_of(uint64_t index, char *name)
{
    uint64_t day = index / 500 / 8;

    name = put_digits(stpcpy(name, "tenant-"), day / 28 / 12, 10, 4);
    name = put_digits(stpcpy(name, "/2026/"), day / 28 % 12 + 1, 10, 2);
    name = put_digits(stpcpy(name, "/"), day % 28 + 1, 10, 2);
    name = put_digits(stpcpy(name, "/camera-"), index / 500 % 8, 10, 2);
    name = put_digits(stpcpy(name, "/IMG_"), index % 500, 10, 4);
    name = put_digits(stpcpy(name, "_"), scramble(index), 16, 14);
    stpcpy(name, ".jpg");
}

static uint64_t draw(struct trial *trial)
{
    return scramble(~trial->draws++);
}

static void require(bool condition, const char *failure)
{
    if (!condition) {
        fprintf(stderr, "catalog_main: %s\n", failure);
        exit(1);
    }
}

static void mint(struct trial *trial, const char *key, struct record known, unsigned flags)
{
    uint64_t changed = (trial->now_ns / 1000000000 - draw(trial) % 10000000) * 1000000000;
    struct record minted = {
        .logged_at = trial->now_ns / 1000000000,
        .pedigree = version_mint(&known.pedigree, &trial->catalog->origin, changed, trial->now_ns),
        .item = {ITEM_FILE, .fingerprint = {.id = draw(trial),
                                            .size = draw(trial) % (8 << 20),
                                            .changed_ns = changed,
                                            .details = draw(trial)}},
        .flags = flags | RECORD_OWN,
    };

    trial->now_ns += 10000;
    catalog_log(trial->catalog, key, &known, &minted, NULL);
}

/* Each page is held against the catalog, and what is news is minted. Returns how much was. */
static uint64_t scan_page(struct trial *trial, uint64_t first, uint64_t end)
{
    static char news[STORE_PAGE_MAX][NAME_SIZE];
    struct reader *reader = reader_new(trial->catalog->database);
    struct peek none = {.clock = trial->catalog->committed_clock};
    size_t count = 0;

    for (uint64_t index = first; index < end; index++) {
        name_of(index, news[count]);
        count += catalog_peek_next(trial->catalog, reader, news[count]).number == 0;
    }
    reader_free(reader);
    for (size_t i = 0; i < count; i++)
        mint(trial, news[i], catalog_get_again(trial->catalog, news[i], &none), RECORD_ORIGINAL);
    catalog_commit(trial->catalog);
    return count;
}

static uint64_t scan(struct trial *trial)
{
    uint64_t share = (trial->keys + LISTINGS - 1) / LISTINGS;
    uint64_t news = 0;

    for (uint64_t done = 0; done < share; done += STORE_PAGE_MAX) {
        for (uint64_t start = 0; start < trial->keys; start += share)
            news += scan_page(trial, start + done,
                              MIN(start + MIN(done + STORE_PAGE_MAX, share), trial->keys));
    }
    return news;
}

static uint64_t insert(struct trial *trial)
{
    require(scan(trial) == trial->keys, "a first scan found keys that it had not minted");
    return trial->keys;
}

static uint64_t rescan(struct trial *trial)
{
    require(scan(trial) == 0, "a second scan missed keys");
    return trial->keys;
}

static uint64_t look_up(struct trial *trial)
{
    char key[NAME_SIZE];

    for (uint64_t i = 0; i < trial->probes; i++) {
        name_of(draw(trial) % trial->keys, key);
        require(catalog_peek(trial->catalog, key).number != 0, "a key is missing");
    }
    return trial->probes;
}

static uint64_t overwrite(struct trial *trial)
{
    char key[NAME_SIZE];

    for (uint64_t i = 1; i <= trial->probes; i++) {
        name_of(draw(trial) % trial->keys, key);
        mint(trial, key, catalog_get(trial->catalog, key), RECORD_LIVE);
        if (i % KEYS_PER_LOOK == 0)
            catalog_commit(trial->catalog);
    }
    catalog_commit(trial->catalog);
    return trial->probes;
}

struct walk {
    uint64_t next;
    uint64_t count;
};

static bool pass(void *context, const char *key, const struct record *record)
{
    struct walk *walk = context;

    (void)key;
    walk->next = record->number + 1;
    return ++walk->count % OPLOG_SLICE != 0;
}

static uint64_t walk_oplog(struct trial *trial)
{
    struct walk walk = {1, 0};

    while (walk.next <= trial->catalog->totals.head && !database_failure(trial->catalog->database))
        catalog_visit_oplog(trial->catalog, walk.next, pass, &walk);
    require(walk.count == trial->keys, "the oplog does not have each key once");
    return walk.count;
}

static uint64_t take_in(struct trial *trial)
{
    char key[NAME_SIZE];
    struct hints hints;

    hints_open(&hints, trial->catalog);
    for (uint64_t left = trial->probes; left > 0;) {
        g_autoptr(GPtrArray) batch = g_ptr_array_new_with_free_func(g_free);

        for (; left > 0 && batch->len < FEED_BATCH_KEYS_MAX; left--) {
            name_of(draw(trial) % trial->keys, key);
            g_ptr_array_add(batch, g_strdup(key));
        }
        hints_add(&hints, batch, false, trial->now_ns / 1000000000);
        catalog_commit(trial->catalog);
        database_sync(trial->catalog->database);
    }
    return trial->probes;
}

static int64_t cpu_microseconds(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

/* Returns when the compactions that a step has caused came to an end, for they are its cost. */
static int64_t await_compactions(void)
{
    for (int64_t busy_at = g_get_monotonic_time(), cpu = cpu_microseconds();;) {
        g_usleep(QUIET_MICROSECONDS / 25);

        int64_t used = cpu_microseconds() - cpu;

        cpu += used;
        if (used > 1000)
            busy_at = g_get_monotonic_time();
        else if (g_get_monotonic_time() - busy_at > QUIET_MICROSECONDS)
            return busy_at;
    }
}

static void measure(struct trial *trial, const char *name, uint64_t (*step)(struct trial *trial))
{
    int64_t began = g_get_monotonic_time();
    int64_t cpu = cpu_microseconds();
    uint64_t count = step(trial);

    require(database_sync(trial->catalog->database), database_failure(trial->catalog->database));

    int64_t ended = await_compactions();

    printf("%s %" G_GUINT64_FORMAT " %.6f %.6f\n", name, count, (double)(ended - began) / 1e6,
           (double)(cpu_microseconds() - cpu) / 1e6);
    fflush(stdout);
}

static uint64_t bytes_on_disk(const char *directory)
{
    g_autoptr(GDir) files = g_dir_open(directory, 0, NULL);
    uint64_t bytes = 0;
    struct stat status;

    for (const char *name; files && (name = g_dir_read_name(files));) {
        g_autofree char *path = g_build_filename(directory, name, NULL);

        bytes += stat(path, &status) == 0 ? (uint64_t)status.st_size : 0;
    }
    return bytes;
}

static void ignore(void *context, const char *key, const struct record *before,
                   const struct record *after)
{
    (void)context;
    (void)key;
    (void)before;
    (void)after;
}

int main(int count, char **arguments)
{
    struct trial trial = {.now_ns = (uint64_t)g_get_real_time() * 1000};
    g_autoptr(GError) error = NULL;
    struct rusage usage;
    struct rlimit files = {0};

    require(count == 4 &&
                g_ascii_string_to_unsigned(arguments[2], 10, 1, UINT32_MAX, &trial.keys, NULL) &&
                g_ascii_string_to_unsigned(arguments[3], 10, 1, UINT32_MAX, &trial.probes, NULL),
            "usage: catalog_main EMPTY-DIRECTORY KEYS PROBES");

    /* As the daemon does. */
    getrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    struct database *database = database_open(arguments[1], MEMORY, NULL, NULL, &error);

    require(database, error ? error->message : NULL);
    struct origin origin = {trial.now_ns, draw(&trial)};

    trial.catalog = catalog_open(database, origin.random, &origin, ignore, NULL);
    measure(&trial, "insert", insert);
    measure(&trial, "rescan", rescan);
    measure(&trial, "lookup", look_up);
    measure(&trial, "overwrite", overwrite);
    measure(&trial, "walk", walk_oplog);
    printf("disk %" G_GUINT64_FORMAT "\n", bytes_on_disk(arguments[1]));
    measure(&trial, "intake", take_in);
    getrusage(RUSAGE_SELF, &usage);
    printf("memory %ld\n", usage.ru_maxrss * 1024);
    catalog_close(trial.catalog);
    database_close(database);
    return 0;
}
