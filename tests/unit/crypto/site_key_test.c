#include "crypto/site_key.h"

#include "tests/unit/crypto/harness.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first public key of RFC 8032. Configurations hold words, so this one must never change. */
#define KEY "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
#define WORD "spate125njqamcweflpvkl73j4szahhihoc4xt3ktcgjnpaingr5yhkencd7rr"

struct home {
    char *directory;
    char *file;
};

static int make_home(void **state)
{
    struct home *home = g_new(struct home, 1);

    home->directory = g_dir_make_tmp("spate-key-XXXXXX", NULL);
    home->file = g_build_filename(home->directory, "site.key", NULL);
    *state = home;
    return 0;
}

/* Fails if anything but the key is left there. */
static int remove_home(void **state)
{
    g_autofree struct home *home = *state;

    unlink(home->file);
    int result = rmdir(home->directory);
    g_free(home->directory);
    g_free(home->file);
    return result;
}

static void *open_word(void *directory)
{
    char error[512];
    struct site_key *key = site_key_open(directory, error, sizeof(error));
    char *word = key ? g_strdup(site_key_word(key)) : NULL;

    site_key_free(key);
    return word;
}

static char *contents_of(const struct home *home)
{
    g_autofree char *text = NULL;

    assert_true(g_file_get_contents(home->file, &text, NULL, NULL));
    return g_strdup(text);
}

static void assert_refused(const char *directory, const char *cause)
{
    char error[512] = "";

    assert_null(site_key_open(directory, error, sizeof(error)));
    assert_non_null(strstr(error, directory));
    assert_non_null(strstr(error, cause));
}

static void assert_refused_and_kept(const struct home *home, const char *text, const char *cause)
{
    assert_true(
        g_file_set_contents_full(home->file, text, -1, G_FILE_SET_CONTENTS_CONSISTENT, 0600, NULL));
    assert_refused(home->directory, cause);
    g_autofree char *after = contents_of(home);
    assert_string_equal(after, text);
}

static void makes_a_private_key_once(void **state)
{
    const struct home *home = *state;
    g_autofree char *first = open_word(home->directory);
    g_autofree char *second = open_word(home->directory);
    struct public_key key;
    struct stat status;

    assert_null(public_key_parse(first, &key));
    assert_string_equal(first, second);
    assert_int_equal(stat(home->file, &status), 0);
    assert_int_equal(status.st_mode & 07777, 0600);
}

static void race_to_create(const struct home *home)
{
    GThread *threads[8];
    g_autoptr(GPtrArray) words = g_ptr_array_new_with_free_func(g_free);

    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        threads[i] = g_thread_new(NULL, open_word, home->directory);
    for (size_t i = 0; i < G_N_ELEMENTS(threads); i++)
        g_ptr_array_add(words, g_thread_join(threads[i]));
    g_autofree char *kept = open_word(home->directory);
    for (size_t i = 0; i < words->len; i++)
        assert_string_equal(words->pdata[i], kept);
}

static void first_starts_that_race_agree_on_one_key(void **state)
{
    const struct home *home = *state;

    for (unsigned round = 0; round < 20; round++) {
        race_to_create(home);
        assert_int_equal(unlink(home->file), 0);
    }
}

static void a_damaged_file_is_refused_and_kept(void **state)
{
    const struct home *home = *state;

    g_free(open_word(home->directory));
    g_autofree char *text = contents_of(home);
    for (size_t size = 0; size < strlen(text) - 1; size += 7) {
        g_autofree char *truncated = g_strndup(text, size);

        assert_refused_and_kept(home, truncated, "damaged");
    }
    /* Still a well-formed key, but another one. */
    char *in_the_seed = strstr(text, "\n-----END") - 10;
    *in_the_seed = *in_the_seed == 'A' ? 'B' : 'A';
    assert_refused_and_kept(home, text, "damaged");
}

static void a_newer_file_is_refused_and_kept(void **state)
{
    assert_refused_and_kept(*state, "Spate site key, format 2, and so on\n", "newer version");
}

static void a_key_that_others_can_read_is_refused(void **state)
{
    const struct home *home = *state;

    g_free(open_word(home->directory));
    assert_int_equal(chmod(home->file, 0640), 0);
    assert_refused(home->directory, "chmod 600");
}

static void a_link_to_a_missing_key_is_not_replaced(void **state)
{
    const struct home *home = *state;

    assert_int_equal(symlink("unmounted/site.key", home->file), 0);
    assert_refused(home->directory, "No such file");
    assert_true(g_file_test(home->file, G_FILE_TEST_IS_SYMLINK));
}

static void a_missing_home_is_named(void **state)
{
    const struct home *home = *state;
    g_autofree char *missing = g_build_filename(home->directory, "missing", NULL);

    assert_refused(missing, "No such file");
}

static void a_key_has_one_fixed_word(void **state)
{
    struct public_key key, parsed;
    char word[PUBLIC_KEY_WORD_SIZE];

    (void)state;
    from_hex(KEY, key.bytes);
    public_key_format(&key, word);
    assert_string_equal(word, WORD);
    assert_null(public_key_parse(WORD, &parsed));
    assert_memory_equal(&parsed, &key, sizeof(key));
}

static void every_slip_of_one_letter_is_refused(void **state)
{
    struct public_key key;

    (void)state;
    for (size_t at = 0; at < strlen(WORD); at++) {
        char word[] = WORD;

        for (int byte = 0; byte < 256; byte++) {
            word[at] = (char)byte;
            assert_int_equal(public_key_parse(word, &key) == NULL, byte == WORD[at]);
        }
    }
    assert_non_null(strstr(public_key_parse("spate1abc", &key), "too short"));
    assert_non_null(strstr(public_key_parse(WORD "a", &key), "too long"));
    assert_non_null(strstr(public_key_parse("spate2abc", &key), "newer version"));
    assert_non_null(strstr(public_key_parse("tokyo.example.net", &key), "spate id"));
}

#define home_test(test) cmocka_unit_test_setup_teardown(test, make_home, remove_home)

int main(void)
{
    const struct CMUnitTest tests[] = {
        home_test(makes_a_private_key_once),
        home_test(first_starts_that_race_agree_on_one_key),
        home_test(a_damaged_file_is_refused_and_kept),
        home_test(a_newer_file_is_refused_and_kept),
        home_test(a_key_that_others_can_read_is_refused),
        home_test(a_link_to_a_missing_key_is_not_replaced),
        home_test(a_missing_home_is_named),
        cmocka_unit_test(a_key_has_one_fixed_word),
        cmocka_unit_test(every_slip_of_one_letter_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
