#include "controlplane/config/address.h"

#include <netinet/in.h>

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static void completes_addresses(void **state)
{
    static const char *const cases[][2] = {
        {"tokyo", "tokyo:7440"},
        {"tokyo-1.example.net.:80", "tokyo-1.example.net.:80"},
        {"192.0.2.1", "192.0.2.1:7440"},
        {"192.0.2.1:65535", "192.0.2.1:65535"},
        {"::1", "[::1]:7440"},
        {"[2001:db8::1]", "[2001:db8::1]:7440"},
        {"[2001:db8::1]:1", "[2001:db8::1]:1"},
        {"fe80::1%eth0", "[fe80::1%eth0]:7440"},
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *address = config_peer_address(cases[i][0], NULL);
        assert_non_null(address);
        assert_string_equal(address, cases[i][1]);
    }
}

static void refuses_what_is_no_address(void **state)
{
    static const char *const texts[] = {
        "",        ":7440",  "7440",    "10.1",        "300.0.0.1", "a:",   "a:0",
        "a:65536", "a:-1",   "a:1:2",   "a:http",      "a b",       "a\n",  "a..b",
        "-a",      "[::1",   "[::1]80", "[a]:80",      "[]",        "::1%", "http://a",
        "me@a",    "a:/srv", "\xff",    "caf\xc3\xa9",
    };

    (void)state;
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
        g_autoptr(GError) error = NULL;
        if (config_peer_address(texts[i], &error) || !error)
            fail_msg("took \"%s\"", texts[i]);
    }
}

static void listens_on_the_default_port(void **state)
{
    struct sockaddr_storage storage;
    const struct sockaddr_in *address = (const struct sockaddr_in *)&storage;

    (void)state;
    assert_true(config_listen_address("127.0.0.1", &storage, NULL));
    assert_int_equal(address->sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    assert_int_equal(ntohs(address->sin_port), 7440);
    assert_true(config_listen_address(NULL, &storage, NULL));
    assert_int_equal(ntohs(address->sin_port), 7440);
    assert_true(config_listen_address(":9000", &storage, NULL));
    assert_int_equal(ntohs(address->sin_port), 9000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(completes_addresses),
        cmocka_unit_test(refuses_what_is_no_address),
        cmocka_unit_test(listens_on_the_default_port),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
