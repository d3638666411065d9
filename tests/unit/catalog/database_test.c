#include "controlplane/catalog/database.h"

#include <errno.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stddef.h>
#include <sys/resource.h>

#include <cmocka.h>
#include <glib/gstdio.h>

enum {
    MEMORY = 16 << 20,
    FILE_SIZE_MAX = 128 << 10,
    THREADS = 6,
    ROUNDS = 10,
};

static void *sync_until_failure(void *database)
{
    while (database_sync(database))
        g_thread_yield();
    return NULL;
}

static void *commit_until_failure(void *database)
{
    struct batch *batch = batch_new(database);
    uint8_t buffer[4096] = {0};

    for (uint64_t number = 0; !database_failure(database); number++) {
        struct encoder value = encoder_over(buffer, sizeof(buffer));
        struct row row = {.length = 0};

        for (size_t i = 0; i < sizeof(buffer) / sizeof(number); i++)
            encode_word(&value, number);
        row_add_number(&row, number);
        batch_put(batch, &row, &value);
        batch_commit(batch);
    }
    batch_free(batch);
    return NULL;
}

static void remove_catalog(const char *path)
{
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);

    for (const char *name; (name = g_dir_read_name(directory));) {
        g_autofree char *file = g_build_filename(path, name, NULL);

        assert_int_equal(g_unlink(file), 0);
    }
    assert_int_equal(g_rmdir(path), 0);
}

static void fail_amid_syncs(void)
{
    g_autofree char *path = g_dir_make_tmp("spate-test-XXXXXX", NULL);
    struct database *database = database_open(path, MEMORY, NULL, NULL, NULL);
    GThread *threads[THREADS];
    struct rlimit usual;

    assert_non_null(database);
    assert_true(database_sync(database));
    getrlimit(RLIMIT_FSIZE, &usual);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_SIZE_MAX, usual.rlim_max});
    for (int i = 0; i < THREADS; i++)
        threads[i] =
            g_thread_new(NULL, i % 2 ? commit_until_failure : sync_until_failure, database);
    for (int i = 0; i < THREADS; i++)
        g_thread_join(threads[i]);
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_non_null(g_strrstr(database_failure(database), g_strerror(EFBIG)));
    database_close(database);
    remove_catalog(path);
}

static void a_write_that_fails_amid_syncs_ends_only_the_catalog(void **state)
{
    (void)state;
    signal(SIGXFSZ, SIG_IGN);
    for (int round = 0; round < ROUNDS; round++)
        fail_amid_syncs();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_write_that_fails_amid_syncs_ends_only_the_catalog),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
