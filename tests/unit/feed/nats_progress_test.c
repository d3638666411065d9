#include "controlplane/feed/nats_progress.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define MADE ((int64_t)1 << 60)

static enum nats_loss survey(struct nats_progress *progress, struct nats_survey survey)
{
    survey.consumer_made += MADE;
    return nats_progress_survey(progress, &survey);
}

/* Of a stream that holds 1 to 10, all acknowledged. */
static struct nats_progress begun(bool takes_all_subjects)
{
    struct nats_progress progress = nats_progress_decode(NULL);

    assert_int_equal(
        survey(&progress, (struct nats_survey){.takes_all_subjects = takes_all_subjects,
                                               .acknowledged = 10,
                                               .first = 1,
                                               .last = 10}),
        NATS_LOST_THE_PAST);
    assert_int_equal(nats_progress_floor(&progress), 11);
    return progress;
}

static void a_hole_between_deliveries_is_a_loss_only_without_a_filter(void **state)
{
    (void)state;
    for (int takes_all = 0; takes_all < 2; takes_all++) {
        struct nats_progress progress = begun(takes_all);

        assert_int_equal(nats_progress_take(&progress, 11, true), NATS_LOST_NOTHING);
        assert_int_equal(nats_progress_take(&progress, 20, true),
                         takes_all ? NATS_LOST_MESSAGES : NATS_LOST_NOTHING);
    }
}

static void what_was_skipped_is_lost_if_it_goes_before_it_is_accounted_for(void **state)
{
    struct nats_progress progress = begun(true);

    (void)state;
    assert_int_equal(nats_progress_take(&progress, 20, false), NATS_LOST_NOTHING);

    g_autoptr(GBytes) position = nats_progress_encode(&progress);
    struct nats_progress restarted = nats_progress_decode(position);
    struct nats_survey kept = {.acknowledged = 20, .first = 11, .last = 20};
    struct nats_survey dropped = {.acknowledged = 20, .first = 12, .last = 20};

    assert_int_equal(survey(&progress, kept), NATS_LOST_NOTHING);
    assert_int_equal(survey(&progress, dropped), NATS_LOST_NOTHING);
    assert_int_equal(survey(&restarted, dropped), NATS_LOST_MESSAGES);
    assert_int_equal(survey(&restarted, dropped), NATS_LOST_NOTHING);
}

static void other_subjects_may_expire_once_the_consumer_was_drained_after_them(void **state)
{
    struct nats_progress progress = begun(false);
    struct nats_survey idle = {.is_drained = true, .acknowledged = 10, .first = 1, .last = 50};

    (void)state;
    survey(&progress, idle);
    assert_int_equal(nats_progress_floor(&progress), 11);
    survey(&progress, idle);
    idle.first = 51;
    assert_int_equal(survey(&progress, idle), NATS_LOST_NOTHING);
}

static void another_consumer_or_a_shorter_stream_is_a_loss(void **state)
{
    struct nats_progress progress = begun(true);

    (void)state;
    assert_int_equal(survey(&progress, (struct nats_survey){-1000, .first = 1, .last = 10}),
                     NATS_LOST_NOTHING);
    assert_int_equal(survey(&progress, (struct nats_survey){.first = 1, .last = 9}),
                     NATS_LOST_MESSAGES);
    assert_int_equal(survey(&progress, (struct nats_survey){MADE, .first = 1, .last = 10}),
                     NATS_LOST_CONSUMER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hole_between_deliveries_is_a_loss_only_without_a_filter),
        cmocka_unit_test(what_was_skipped_is_lost_if_it_goes_before_it_is_accounted_for),
        cmocka_unit_test(other_subjects_may_expire_once_the_consumer_was_drained_after_them),
        cmocka_unit_test(another_consumer_or_a_shorter_stream_is_a_loss),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
