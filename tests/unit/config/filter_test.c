#include "controlplane/config/pattern.h"
#include "controlplane/task/filter.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

/* Lists are separated by spaces. */
static struct filter *make(const char *prefix, const char *include, const char *exclude)
{
    g_auto(GStrv) includes = g_strsplit(include, " ", -1);
    g_auto(GStrv) excludes = g_strsplit(exclude, " ", -1);

    return filter_new(
        &(struct task_config){.prefix = (char *)prefix, .include = includes, .exclude = excludes});
}

/* A key that ends in a slash is a directory. */
static void assert_verdicts(const struct filter *filter, const char *keys, bool expected)
{
    g_auto(GStrv) list = g_strsplit(keys, " ", -1);

    for (GStrv key = list; *key; key++) {
        bool is_directory = g_str_has_suffix(*key, "/");
        g_autofree char *bare = g_strndup(*key, strlen(*key) - is_directory);
        if (filter_passes(filter, bare, is_directory) != expected)
            fail_msg("%s should %s", *key, expected ? "pass" : "not pass");
    }
}

static void check(struct filter *filter, const char *passing, const char *stopped)
{
    assert_true(filter_passes(filter, "", true));
    assert_verdicts(filter, passing, true);
    assert_verdicts(filter, stopped, false);
    filter_free(filter);
}

static void a_prefix_is_a_folder(void **state)
{
    (void)state;
    check(make("", "", ""), "a a/ a/b \xff", "");
    check(make("/./", "", ""), "a a/b", "");
    check(make("a/b", "", ""), "a/ a/b a/b/ a/b/c/d", "a a/bc a/bc/ a/c b/ ab/ x/a/b");
    check(make("/./a//b/", "", ""), "a/ a/b/c", "a/c");
    check(make("a*", "", ""), "a*/x", "ab/x");
    check(make("a", "*.c", "/a/old"), "a/x.c a/d/", "b/x.c a/x.h a/old/x.c");
}

static void excludes(void **state)
{
    (void)state;
    check(make("", "", "*.tmp"), "a.tmpx a/tmp", "a.tmp .tmp d/e/a.tmp a.tmp/ a.tmp/x");
    check(make("", "", "cache"), "caches a/xcache", "cache a/cache/ a/cache/b/c");
    check(make("", "", "cache/"), "cache a/cache", "cache/ a/cache/ a/cache/b");
    check(make("", "", "/top ./dot"), "a/top a/dot", "top top/x dot");
    check(make("", "", "a/b"), "a/ x/a/b", "a/b a/b/c");
    check(make("", "", "a/*.c"), "a/d/x.c x/a/x.c", "a/x.c");
    check(make("", "", "a/**"), "a/ a ab/x", "a/x a/x/y/");
    check(make("", "", "a/**/b"), "a/xb a/x/bb", "a/b a/x/b a/x/y/b/c");
    check(make("", "", "**/a/b"), "xa/b", "a/b x/y/a/b");
    check(make("", "", "/src/**.o"), "lib/x.o", "src/x.o src/d/x.o");
    check(make("", "", "\\* \\[x]"), "x", "* [x]");
    check(make("", "", "v[0-9] w[!a] x[[:upper:]] y[]]"), "va wa xa w/b", "v1 wb xA y]");
    check(make("", "", "a?b \xff*"),
          "a/b a\xc3\xa9"
          "b",
          "a\xfe"
          "b a\nb d/\xffx");
}

static void includes(void **state)
{
    (void)state;
    check(make("", "*.c", ""), "x.c d/ d/e/ d/e/x.c d.c/any", "x.h d/x.h");
    check(make("", "docs", ""), "a/ a/docs/x docs", "a/x");
    check(make("", "docs/", ""), "docs/ a/docs/x/y", "docs a/docs");
    check(make("", "/a/b/c", ""), "a/ a/b/ a/b/c a/b/c/d/e", "a a/x/ b/ a/b/x a/b/cd/");
    check(make("", "a/*/x.c", ""), "a/ a/d/ a/d/x.c", "b/ a/d/e/ a/x.c");
    check(make("", "a-b/c a/d", ""), "a/ a-b/", "a-/ a.b/");
    check(make("", "*.c keep/", "old/ x.c"), "y.c keep/y", "x.c old/ old/y.c keep/old/y keep/x.c");
}

static void refuses_patterns_that_would_mislead(void **state)
{
    static const char *const wrong[] = {"",      "/",       ".",   "../a",          "a/../b",
                                        "a[",    "a[]",     "[!]", "a\\",           "a\\/",
                                        "!keep", "- *.tmp", "+ a", "caf[e\xc3\xa9]"};
    static const char *const right[] = {"*", "..a", "a\\[", "\\!a", "[]]", "a\\\\", "-a", "[\xff]"};

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(wrong); i++)
        assert_non_null(pattern_fault(wrong[i]));
    for (size_t i = 0; i < G_N_ELEMENTS(right); i++)
        assert_null(pattern_fault(right[i]));
}

/* A matcher that backtracks would never end. */
static void many_stars_cost_little(void **state)
{
    g_autoptr(GString) pattern = g_string_new("/");
    g_autofree char *key = g_strnfill(4000, 'a');

    (void)state;
    for (int i = 0; i < 500; i++)
        g_string_append(pattern, "**a*a");
    g_string_append_c(pattern, 'b');

    g_autofree char *matching = g_strconcat(key, "b", NULL);
    check(make("", "", pattern->str), key, matching);
}

static void a_pattern_works_wherever_it_stands_in_the_list(void **state)
{
    (void)state;
    for (int before = 1; before < 140; before++) {
        g_autofree char *padding = g_strnfill(before, '?');
        g_autofree char *patterns = g_strdup_printf("/z%s a/**/b *.c", padding);

        check(make("", "", patterns), "a/xb x.cc", "a/b a/x/y/b x.c d/x.c");
    }
}

static char *draw(GRand *random, const char *pieces, int most)
{
    g_auto(GStrv) choices = g_strsplit(pieces, " ", -1);
    GString *text = g_string_new(NULL);

    for (int count = g_rand_int_range(random, 1, most + 1); count > 0; count--)
        g_string_append(text, choices[g_rand_int_range(random, 0, (int)g_strv_length(choices))]);
    return g_string_free(text, FALSE);
}

/* The same rules, for GLib's regular expressions. A directory's key has a final slash. */
static void append_as_regex(GString *regex, const char *text)
{
    struct pattern pattern = pattern_parse(text);

    g_string_append(regex, pattern.anchored ? "|^" : "|(^|/)");
    for (const char *at = pattern.body; *at; at++) {
        size_t stars = strspn(at, "*");

        if (stars > 1 && at[stars] == '/' && (at == pattern.body || at[-1] == '/')) {
            g_string_append(regex, "(.*/)?");
            at += stars;
        } else if (stars > 0) {
            g_string_append(regex, stars > 1 ? ".*" : "[^/]*");
            at += stars - 1;
        } else {
            g_string_append_len(regex, *at == '?' ? "[^/]" : at, *at == '?' ? 4 : 1);
        }
    }
    g_string_append(regex, pattern.only_directories ? "(?<!/)/" : "(?<!/)(/|$)");
    g_free(pattern.body);
}

static void compare_with_regex(GRand *random, const char *patterns, const GRegex *regex)
{
    struct filter *excluding = make("", "", patterns);
    struct filter *including = make("", patterns, "");

    for (int i = 0; i < 60; i++) {
        g_autofree char *drawn = draw(random, "a b c a/ b/ c/", 6);
        bool is_directory = g_str_has_suffix(drawn, "/");
        bool matches = g_regex_match(regex, drawn, 0, NULL);

        assert_verdicts(excluding, drawn, !matches);
        if (matches || !is_directory)
            assert_verdicts(including, drawn, matches);
        for (char *slash; matches && (slash = strrchr(drawn, '/'));) {
            *slash = '\0';
            assert_true(filter_passes(including, drawn, true));
        }
    }
    filter_free(excluding);
    filter_free(including);
}

static void agrees_with_regular_expressions(void **state)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(7);

    (void)state;
    for (int round = 0; round < 1500; round++) {
        /* It matches nothing, and moves the others across the automaton's word boundary. */
        g_autofree char *padding = g_strnfill(40 + round % 30, 'z');
        g_autoptr(GString) patterns = g_string_new(NULL);
        g_autoptr(GString) source = g_string_new("(?!)");

        g_string_printf(patterns, "/%s?", padding);
        for (int i = 0; i < 2; i++) {
            g_autofree char *text = draw(random, "a b c / / * ** **/ ? [ab]", 6);
            if (pattern_fault(text))
                continue;
            g_string_append_printf(patterns, " %s", text);
            append_as_regex(source, text);
        }

        g_autoptr(GRegex) regex = g_regex_new(source->str, 0, 0, NULL);
        compare_with_regex(random, patterns->str, regex);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_prefix_is_a_folder),
        cmocka_unit_test(excludes),
        cmocka_unit_test(includes),
        cmocka_unit_test(refuses_patterns_that_would_mislead),
        cmocka_unit_test(many_stars_cost_little),
        cmocka_unit_test(a_pattern_works_wherever_it_stands_in_the_list),
        cmocka_unit_test(agrees_with_regular_expressions),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
