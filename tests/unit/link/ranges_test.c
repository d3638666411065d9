#include "dataplane/link/ranges.h"
#include "tests/sim/chance.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

enum {
    NUMBERS = 200
};

static bool any_in(const bool *present, uint64_t start, uint64_t end)
{
    for (uint64_t number = start; number < end; number++) {
        if (present[number])
            return true;
    }
    return false;
}

static void expect_same(const struct ranges *ranges, const bool *present)
{
    uint32_t count = 0;
    for (uint64_t number = 1; number < NUMBERS; number++) {
        if (present[number] && !present[number - 1])
            assert_int_equal(ranges->items[count].start, number);
        if (!present[number] && present[number - 1])
            assert_int_equal(ranges->items[count++].end, number);
    }
    assert_int_equal(ranges->count, count);
}

static void agrees_with_a_bitmap(void **state)
{
    (void)state;
    for (uint64_t seed = 0; seed < 200; seed++) {
        uint64_t chance = seed;
        struct ranges ranges = {0};
        bool present[NUMBERS] = {false};
        for (unsigned step = 0; step < 60; step++) {
            uint64_t start = chance_between(&chance, 1, NUMBERS - 22);
            struct range range = {start, start + chance_between(&chance, 1, 1 + seed % 20)};
            assert_int_equal(ranges_overlap(&ranges, range), any_in(present, start, range.end));
            assert_int_equal(ranges_touch(&ranges, range),
                             any_in(present, start - 1, range.end + 1));
            ranges_add(&ranges, range);
            for (uint64_t number = start; number < range.end; number++)
                present[number] = true;
            expect_same(&ranges, present);
        }
        ranges_clear(&ranges);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(agrees_with_a_bitmap)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
