#include "controlplane/base/units.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

struct reading {
    const char *text;
    uint64_t value;
};

typedef bool parser(const char *text, uint64_t *value, GError **error);

static void assert_reads(parser *parse, const struct reading *readings)
{
    for (; readings->text; readings++) {
        uint64_t value = UINT64_MAX;
        if (!parse(readings->text, &value, NULL) || value != readings->value)
            fail_msg("misread \"%s\"", readings->text);
    }
}

static void reads_sizes(void **state)
{
    (void)state;
    assert_reads(units_parse_size, (struct reading[]){{"0", 0},
                                                      {"512", 512},
                                                      {"512B", 512},
                                                      {"4k", 4096},
                                                      {"256M", 256 << 20},
                                                      {"256m", 256 << 20},
                                                      {"256 MiB", 256 << 20},
                                                      {"256mb", 256000000},
                                                      {"1.5G", 3 << 29},
                                                      {"2T", UINT64_C(2) << 40},
                                                      {0}});
}

static void reads_rates(void **state)
{
    static const char *const refused[] = {
        "",      "200",   "200M",  "50mb/s",     "50Mb",      "Mbit",    "-1Mbit",  "1e3kbit",
        "5Xbit", "5MB/h", "5MBPS", "1Mbit2Mbit", "99999Tbit", "1Mbit\n", "\377bit",
    };
    uint64_t rate;

    (void)state;
    assert_reads(units_parse_rate, (struct reading[]){{"200Mbit", 25000000},
                                                      {"200mbit", 25000000},
                                                      {"200 MBit/s ", 25000000},
                                                      {"200Mbps", 25000000},
                                                      {"200mbps", 25000000},
                                                      {"200Mb/s", 25000000},
                                                      {"1.5Gbit", 187500000},
                                                      {"800000bit", 100000},
                                                      {"8Mibit", 1 << 20},
                                                      {"50MB/s", 50000000},
                                                      {"50MBps", 50000000},
                                                      {"50kB", 50000},
                                                      {"2 mbytes/sec", 2000000},
                                                      {"4MiB/s", 4 << 20},
                                                      {0}});
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        if (units_parse_rate(refused[i], &rate, NULL))
            fail_msg("took \"%s\"", refused[i]);
    assert_string_equal(units_rate(1e5).text, "100 kbit/s");
    assert_string_equal(units_rate(2.5e9).text, "2.5 Gbit/s");
}

static void reads_times(void **state)
{
    (void)state;
    assert_reads(units_parse_time, (struct reading[]){{"30", 30000000},
                                                      {"0.5", 500000},
                                                      {"30S", 30000000},
                                                      {"250ms", 250000},
                                                      {"2m", 120000000},
                                                      {"2 Min", 120000000},
                                                      {"1.5h", 5400000000},
                                                      {"1h30m", 5400000000},
                                                      {"1h 30m", 5400000000},
                                                      {"7d", 604800000000},
                                                      {"1w", 604800000000},
                                                      {"5000305w1s", 3024184464001000000},
                                                      {0}});
}

static void refuses_the_rest(void **state)
{
    static const char *const texts[] = {
        "",      " ",    "M",     "s",    "-1",
        "+1",    "1e3",  "0x10",  "1,5",  "1.2.3",
        ".",     "inf",  "nan",   "4X",   "1h30",
        "30 1h", "1M 1", "1Mbit", "1:30", "99999999999999999999999",
    };
    uint64_t value;

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        if (units_parse_size(texts[i], &value, NULL) || units_parse_time(texts[i], &value, NULL))
            fail_msg("took \"%s\"", texts[i]);
}

static void writes_for_people(void **state)
{
    (void)state;
    assert_string_equal(units_size(0).text, "0 B");
    assert_string_equal(units_size(1023).text, "1023 B");
    assert_string_equal(units_size(1536).text, "1.5 KiB");
    assert_string_equal(units_size((1 << 20) - 1).text, "1.0 MiB");
    assert_string_equal(units_size(0x1p64).text, "16.0 EiB");
    assert_string_equal(units_time(0).text, "0s");
    assert_string_equal(units_time(0.00001).text, "0s");
    assert_string_equal(units_time(0.25).text, "0.25s");
    assert_string_equal(units_time(59.99).text, "59.9s");
    assert_string_equal(units_time(125).text, "2m 5s");
    assert_string_equal(units_time(3720).text, "1h 2m");
    assert_string_equal(units_time(90000).text, "1d 1h");
    assert_string_equal(units_exact_time(0).text, "0s");
    assert_string_equal(units_exact_time(90001).text, "1d1h1s");
    assert_string_equal(units_exact_time(UINT64_MAX).text, "213503982334601d7h15s");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_sizes),       cmocka_unit_test(reads_rates),
        cmocka_unit_test(reads_times),       cmocka_unit_test(refuses_the_rest),
        cmocka_unit_test(writes_for_people),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
