#include "controlplane/nats/address.h"

#include <string.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void gives_every_server_a_host_and_a_port(void **state)
{
    struct nats_address *address = nats_address_parse(
        "nats://one,two:5,[::1]/s%C3%BC?subject=a.%3E&user=me&password_file=/a%20b&ca_file=/c",
        NATS_FOR_FEED, NULL);
    g_autofree char *servers = g_strjoinv(" ", address->servers);

    (void)state;
    assert_string_equal(servers, "nats://one:4222 nats://two:5 nats://[::1]:4222");
    assert_string_equal(address->stream, "s\xc3\xbc");
    assert_string_equal(address->subject, "a.>");
    assert_string_equal(address->password_file, "/a b");
    assert_true(address->needs_tls);
    nats_address_free(address);
}

static void assert_refused(enum nats_use use, const char *url, const char *words)
{
    g_autoptr(GError) error = NULL;

    if (nats_address_parse(url, use, &error) || !strstr(error->message, words) ||
        strstr(error->message, "secret"))
        fail_msg("%s: %s", url, error ? error->message : "taken");
}

static void refuses_what_is_wrong_and_repeats_none_of_it(void **state)
{
    static const char *const cases[][2] = {
        {"http://h", "begins with"},
        {"nats://", "1 to 32"},
        {"nats://:4222", "server 1"},
        {"nats://h,", "server 2"},
        {"nats://h:0", "server 1"},
        {"nats://h:65536", "server 1"},
        {"nats://h:secret", "server 1"},
        {"nats://::1", "server 1"},
        {"nats://me:secret@h", "no user"},
        {"nats://me:a/secret@h", "no user"},
        {"nats://me:a?secret@h", "server 1"},
        {"nats://h/secret", "names no stream"},
        {"nats://h?password=secret", "unknown option"},
        {"nats://h?secret", "unknown option"},
        {"nats://h?subject=a", "unknown option"},
        {"nats://h?token_file=secret", "absolute"},
        {"nats://h?token_file=/a%00", "encoded"},
        {"nats://h?token_file=/a&token_file=/b", "twice"},
        {"nats://h?token_file=/a&creds_file=/b", "only one"},
        {"nats://h?user=me", "together"},
        {"nats://h?key_file=/a", "together"},
        {"nats://h?replicas=6", "1 to 5"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
        assert_refused(NATS_FOR_CLUSTER, cases[i][0], cases[i][1]);
    assert_refused(NATS_FOR_FEED, "nats://h", "names no stream");
    assert_refused(NATS_FOR_FEED, "nats://h/a.b", "name of a NATS stream");
    assert_refused(NATS_FOR_FEED, "nats://h/s?consumer=a%0D%0A", "name of a NATS consumer");
    assert_refused(NATS_FOR_FEED, "nats://h/s?subject=a..b", "no subject");
    assert_refused(NATS_FOR_FEED, "nats://h/s?replicas=1", "unknown option");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(gives_every_server_a_host_and_a_port),
        cmocka_unit_test(refuses_what_is_wrong_and_repeats_none_of_it),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
