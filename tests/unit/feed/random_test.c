/* A listener that is fed only by hints stays equal to a tree that changes at random. */
#include "tests/unit/feed/model.h"

#include <stdatomic.h>
#include <stdio.h>

enum {
    SEEDS = 4,
    ROUNDS = 40,
    CHANGES = 25,
};

static GRand *dice;
static int held = -1;
static atomic_bool changing;

static int below(int limit)
{
    return g_rand_int_range(dice, 0, limit);
}

static int by_name(const void *one, const void *other)
{
    return strcmp(*(char *const *)one, *(char *const *)other);
}

/* Walks down from inside or outside the tree, to something that exists or to a name beside it. */
static char *pick(bool existing)
{
    char *path = g_strdup(below(6) ? "tree" : "outside");

    for (unsigned depth = 0;; depth++) {
        g_autofree char *directory = path;
        g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
        g_autoptr(GDir) listing = g_dir_open(directory, 0, NULL);

        for (const char *name; listing && (name = g_dir_read_name(listing));)
            g_ptr_array_add(names, g_strdup(name));
        g_ptr_array_sort(names, by_name);
        if (names->len == 0 || (!existing && below(3) == 0))
            return g_strdup_printf("%s/%d", directory, below(200));
        path = g_build_filename(directory, names->pdata[below((int)names->len)], NULL);
        if (!g_file_test(path, G_FILE_TEST_IS_DIR) || below(3) == 0 || depth > 8)
            return path;
    }
}

static void append(int fd)
{
    if (fd >= 0)
        assert_int_equal(write(fd, "x", 1), 1);
}

/* Many of these fail, as they would for a careless user. */
static int change(void)
{
    g_autofree char *old = pick(true);
    g_autofree char *other = pick(false);

    switch (below(12)) {
    case 0:
    case 1:
    case 2:
        return mkdir(other, 0755);
    case 3:
    case 4:
        if (held >= 0)
            close(held);
        held = open(other, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0644);
        append(held);
        return 0;
    case 5:
        append(held);
        return truncate(old, below(100));
    case 6:
    case 7:
        return rename(old, other);
    case 8:
        return renameat2(AT_FDCWD, old, AT_FDCWD, other, RENAME_EXCHANGE);
    case 9:
        return remove(old) == 0 && below(2) ? mkdir(old, 0755) : 0;
    case 10:
        return chmod(old, 0700 | (mode_t)below(0100));
    default:
        return symlink("/nowhere/at/all", other);
    }
}

static void *change_many(void *unused)
{
    for (unsigned i = 0; i < CHANGES; i++)
        change();
    changing = false;
    return unused;
}

/* The feed, the listener or neither lags behind the changes. */
static void play_round(void)
{
    int lag = below(3);

    if (lag == 0) {
        model_stall();
        change_many(NULL);
        if (below(4) == 0)
            model_scan();
        model_resume();
    } else if (lag == 1) {
        change_many(NULL);
    } else {
        changing = true;
        GThread *thread = g_thread_new("changes", change_many, NULL);
        for (; changing; g_usleep(20))
            model_step();
        g_thread_join(thread);
    }
}

static void play(void)
{
    unsigned without_gap = 0;

    for (unsigned seed = 1; seed <= SEEDS; seed++) {
        dice = g_rand_new_with_seed(seed);
        model_close();
        yard_shell("rm -rf tree outside; mkdir outside");
        model_open(model_choice);
        for (unsigned round = 0; round < ROUNDS; round++) {
            model_forget();
            play_round();
            model_assert_equal();
            without_gap += model.gaps == 0;
        }
        g_rand_free(dice);
    }
    if (held >= 0)
        close(held);
    held = -1;
    /* A feed that always cried gap would pass the rest. */
    assert_in_range(without_gap, SEEDS * ROUNDS / 2, SEEDS * ROUNDS);
}

static void hints_keep_a_model_equal_to_the_tree(void **state)
{
    (void)state;
    model_everywhere(play);
}

int main(void)
{
    const struct CMUnitTest tests[] = {model_test(hints_keep_a_model_equal_to_the_tree)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
