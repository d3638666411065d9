/* The parts of the client that need no server: signatures, XML and the pace. */
#include "controlplane/store/s3/pace.h"
#include "controlplane/store/s3/signature.h"
#include "controlplane/store/s3/xml.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    MS = 1000,
    PATIENCE = 15 * 1000 * MS,
};

/* The example of a GET in Amazon's reference on signing S3 requests. */
static void signs_as_the_reference_does(void **state)
{
    struct endpoint endpoint = {.origin = "https://examplebucket.s3.amazonaws.com",
                                .host = "examplebucket.s3.amazonaws.com",
                                .path = "",
                                .region = "us-east-1"};
    struct credentials *credentials = g_atomic_rc_box_new0(struct credentials);
    credentials->key_id = g_strdup("example");
    credentials->secret = g_strdup("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY");
    struct s3_signer *signer = s3_signer_new();
    g_auto(s3_request) request;
    g_autofree char *empty = g_compute_checksum_for_string(G_CHECKSUM_SHA256, "", 0);
    const time_t midnight = 1369353600;
    struct curl_slist *headers = NULL;
    (void)state;
    s3_request_init(&request, "GET", "test.txt");
    s3_header(&request, "x-amz-content-sha256", empty);
    s3_header(&request, "range", " bytes=0-9 ");
    s3_signer_sign(signer, &endpoint, credentials, (struct manner){0}, &request, midnight - 1,
                   &headers);
    s3_signer_sign(signer, &endpoint, credentials, (struct manner){0}, &request, midnight,
                   &headers);
    const struct curl_slist *last = headers;
    while (last->next)
        last = last->next;
    assert_string_equal(strrchr(last->data, '=') + 1,
                        "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");

    s3_header(&request, "x-amz-meta-a", "one\r\nx-amz-acl: public-read");
    assert_null(s3_signer_sign(signer, &endpoint, credentials, (struct manner){0}, &request,
                               midnight, &headers));
    curl_slist_free_all(headers);
    s3_signer_free(signer);
    credentials_unref(credentials);
}

static void reads_only_whole_and_plain_xml(void **state)
{
    static const char *const cases[][2] = {
        {"\n <?xml version=\"1.0\"?><A xmlns=\"x\"><C><B>no</B></C><B> a&amp;&#13;b</B><B/></A>",
         " a&\rb"},
        {"<s3:A xmlns:s3=\"x\"><s3:B/></s3:A>", ""},
        {"<A><B>cut off</B>", NULL},
        {"", NULL},
        {"<!DOCTYPE A [<!ENTITY e \"x\">]><A><B>&e;</B></A>", NULL},
        {"<A><B>b</B><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a><a/>"
         "</a></a></a></a></a></a></a></a></a></a></a></a></a></a></a></A>",
         NULL},
    };
    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *found =
            xml_find((struct bytes){(const uint8_t *)cases[i][0], strlen(cases[i][0])}, "A/B");
        if (g_strcmp0(found, cases[i][1]) != 0)
            fail_msg("misread %s", cases[i][0]);
    }
}

static void asks_more_at_once_of_a_server_that_is_far(void **state)
{
    struct pace near, far;
    (void)state;
    pace_init(&near, 1, 768);
    far = near;
    pace_measure(&near, false, MS / 2, true);
    pace_measure(&near, false, 200 * MS, true);
    pace_measure(&near, true, 200 * MS, true);
    assert_in_range(pace_limit(&near), 16, 48);
    pace_measure(&far, false, 80 * MS, true);
    for (int i = 0; i < 1000; i++) {
        pace_measure(&far, false, 160 * MS, true);
        pace_measure(&far, false, 81 * MS, false);
    }
    assert_in_range(pace_limit(&far), 128, 256);
    for (int i = 0; i < 1000; i++)
        pace_measure(&far, false, 81 * MS, true);
    assert_in_range(pace_limit(&far), 400, 600);
}

static int64_t note_first(struct pace *pace, enum outcome outcome, int64_t sent_at, int64_t now)
{
    struct tries tries = {.first_at = sent_at, .last_at = sent_at};
    return pace_note(pace, &tries, outcome, pace_limit(pace), PATIENCE, now);
}

static void slows_down_once_for_each_round_of_throttling(void **state)
{
    struct pace pace;
    (void)state;
    pace_init(&pace, 1, 768);
    unsigned full = pace_limit(&pace);
    for (int i = 0; i < 30; i++)
        assert_true(note_first(&pace, OUTCOME_THROTTLED, 1, 2) > 0);
    assert_in_range(pace_limit(&pace), full / 2, full - 1);
    for (int now = 10; now < 100; now += 2)
        note_first(&pace, OUTCOME_THROTTLED, now, now + 1);
    assert_int_equal(pace_limit(&pace), 1);
    for (int i = 0; i < 300; i++)
        note_first(&pace, OUTCOME_ANSWERED, 100, 101);
    assert_int_equal(pace_limit(&pace), full);
}

/* In seconds, for a request that always ends so, perhaps while others succeed. */
static int64_t time_to_give_up(struct pace *pace, enum outcome outcome, bool others_succeed)
{
    const int64_t start = pace->answered_at + 1;
    struct tries tries = {.first_at = start};
    int64_t now = start;
    for (int64_t wait = 0; wait >= 0;) {
        tries.last_at = now += wait;
        now += outcome == OUTCOME_TIMED_OUT ? PATIENCE : 1;
        if (others_succeed)
            note_first(pace, OUTCOME_ANSWERED, now, now);
        wait = pace_note(pace, &tries, outcome, 1, PATIENCE, now);
    }
    return (now - start) / G_USEC_PER_SEC;
}

static void bounds_every_kind_of_retry(void **state)
{
    struct pace pace;
    (void)state;
    pace_init(&pace, 1, 768);
    assert_in_range(time_to_give_up(&pace, OUTCOME_FAILED, false), 2, 4);
    assert_in_range(time_to_give_up(&pace, OUTCOME_THROTTLED, false), 60, 61);
    assert_in_range(time_to_give_up(&pace, OUTCOME_THROTTLED, true), 600, 601);
    assert_int_equal(time_to_give_up(&pace, OUTCOME_TIMED_OUT, false), 45);
    assert_int_equal(time_to_give_up(&pace, OUTCOME_TIMED_OUT, false), 15);
    assert_int_equal(time_to_give_up(&pace, OUTCOME_BROKEN, false), 0);
    assert_in_range(time_to_give_up(&pace, OUTCOME_BROKEN, true), 2, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(signs_as_the_reference_does),
        cmocka_unit_test(reads_only_whole_and_plain_xml),
        cmocka_unit_test(asks_more_at_once_of_a_server_that_is_far),
        cmocka_unit_test(slows_down_once_for_each_round_of_throttling),
        cmocka_unit_test(bounds_every_kind_of_retry),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
