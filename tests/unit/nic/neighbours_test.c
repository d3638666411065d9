/* Which neighbour the pci port sends to, and how it keeps track of them. */
#include "nic/neighbours.h"
#include "nic/pci_spec.h"
#include "tests/unit/nic/endpoint.h"

#include <errno.h>

static const struct ether_addr first_nic = {{2, 0, 0, 0, 0, 1}}, second_nic = {{2, 0, 0, 0, 0, 2}};
static char error[300];

static struct in6_addr host_of(const char *text)
{
    struct sockaddr_storage address = endpoint_address(text, 0);
    return address_host(&address);
}

static void expect(struct neighbours *table, uint64_t now, enum neighbour_state state, bool ask)
{
    struct in6_addr host = host_of("10.9.0.2");
    struct neighbour_verdict verdict = neighbours_find(table, &host, now);
    assert_int_equal(verdict.state, state);
    assert_int_equal(verdict.ask, ask);
}

static void a_neighbour_is_awaited_then_used_then_confirmed_or_forgotten(void **state)
{
    (void)state;
    static struct neighbours table;
    struct in6_addr host = host_of("10.9.0.2");
    neighbours_learn(&table, &host, &second_nic, 1); /* nobody has asked */
    expect(&table, 1, NEIGHBOUR_AWAITED, true);
    expect(&table, NEIGHBOUR_ASK_INTERVAL, NEIGHBOUR_AWAITED, false);
    expect(&table, 1 + NEIGHBOUR_ASK_INTERVAL, NEIGHBOUR_AWAITED, true);
    expect(&table, 1 + NEIGHBOUR_PATIENCE, NEIGHBOUR_ABSENT, true);

    uint64_t now = 1000;
    neighbours_learn(&table, &host, &first_nic, now);
    expect(&table, now + NEIGHBOUR_FRESH - 1, NEIGHBOUR_KNOWN, false);
    now += 10 * NEIGHBOUR_FRESH;
    expect(&table, now, NEIGHBOUR_KNOWN, true);
    neighbours_learn(&table, &host, &second_nic, now);
    struct neighbour_verdict moved = neighbours_find(&table, &host, now);
    assert_memory_equal(&moved.hardware, &second_nic, ETH_ALEN);

    now += NEIGHBOUR_FRESH;
    expect(&table, now, NEIGHBOUR_KNOWN, true);
    expect(&table, now + NEIGHBOUR_EXPIRY - 1, NEIGHBOUR_KNOWN, true);
    expect(&table, now + NEIGHBOUR_EXPIRY, NEIGHBOUR_ABSENT, false);
}

static void a_neighbour_in_use_outlasts_any_number_of_others(void **state)
{
    (void)state;
    static struct neighbours table;
    struct in6_addr host = host_of("10.9.0.2"), other = host_of("fd09::");
    expect(&table, 1, NEIGHBOUR_AWAITED, true);
    neighbours_learn(&table, &host, &first_nic, 1);
    for (uint32_t now = 2; now < 5000; now++) {
        other.s6_addr32[3] = now;
        neighbours_learn(&table, &other, &second_nic, now);
        assert_int_equal(neighbours_find(&table, &other, now).state, NEIGHBOUR_AWAITED);
        expect(&table, now + 1, NEIGHBOUR_KNOWN, false);
    }
}

static void the_next_hop_is_the_peer_the_gateway_or_none(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"3B:00.1,ip=10.9.0.9/22", "10.9.3.254", "10.9.3.254"},
        {"3b:00.1,ip=10.9.0.9/22", "10.9.4.1", NULL},
        {"3b:00.1,ip=10.9.0.8/31", "10.9.0.9", "10.9.0.9"},
        {"0000:3b:00.1,gateway=10.9.0.1,ip=10.9.0.9/22", "10.9.4.1", "10.9.0.1"},
        {"3b:00.1,ip=10.9.0.9/22,gateway=10.9.0.1", "10.9.3.255", NULL},
        {"3b:00.1,ip=10.9.0.9/22,gateway=10.9.0.1", "127.0.0.1", NULL},
        {"3b:00.1,ip=10.9.0.9/22,gateway=10.9.0.1", "fd09::2", NULL},
        {"3b:00.1,ip=fd09::9/64,gateway=fe80::1", "fd09::2", "fd09::2"},
        {"3b:00.1,ip=fd09::9/128,gateway=fe80::1", "fd09::2", "fe80::1"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct pci_spec spec;
        assert_int_equal(pci_spec_parse(cases[i][0], &spec, (struct port_error){0}), 0);
        assert_string_equal(spec.device, "0000:3b:00.1");
        struct in6_addr destination = host_of(cases[i][1]);
        const struct in6_addr *hop = pci_spec_next_hop(&spec, &destination);
        struct in6_addr expected = host_of(cases[i][2] ? cases[i][2] : "::");
        assert_true(host_equal(hop ? hop : &in6addr_any, &expected));
    }
}

static void a_bad_spec_is_told_what_is_wrong(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"eth0,ip=10.9.0.9/24", "'eth0' is not a PCI address"},
        {"../3b:00.0,ip=10.9.0.9/24", "not a PCI address"},
        {"3b:00.0\n,ip=10.9.0.9/24", "not a PCI address"},
        {",", "not a PCI address"},
        {"3b:00.0", "needs an address of its own"},
        {"3b:00.0,ip=", "with a prefix length"},
        {"3b:00.0,ip=10.9.0.9", "with a prefix length"},
        {"3b:00.0,ip=10.9.0.9/33", "with a prefix length"},
        {"3b:00.0,ip=::ffff:10.9.0.9/24", "with a prefix length"},
        {"3b:00.0,ip=10.9.0.0/24", "free unicast address"},
        {"3b:00.0,ip=224.0.0.9/24", "free unicast address"},
        {"3b:00.0,ip=fe80::9/64", "free unicast address"},
        {"3b:00.0,ip=10.9.0.9/24,mtu=9000", "not 'mtu=9000'"},
        {"3b:00.0,ip=10.9.0.9/24,ip=10.9.0.8/24", "once each"},
        {"3b:00.0,ip=10.9.0.9/24,gateway=10.9.1.1", "router's address"},
        {"3b:00.0,ip=10.9.0.9/24,gateway=10.9.0.9", "router's address"},
        {"3b:00.0,ip=10.9.0.9/24,gateway=fe80::1", "router's address"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        struct pci_spec spec;
        assert_int_equal(
            pci_spec_parse(cases[i][0], &spec, (struct port_error){error, sizeof error}), -EINVAL);
        assert_mentions(error, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_neighbour_is_awaited_then_used_then_confirmed_or_forgotten),
        cmocka_unit_test(a_neighbour_in_use_outlasts_any_number_of_others),
        cmocka_unit_test(the_next_hop_is_the_peer_the_gateway_or_none),
        cmocka_unit_test(a_bad_spec_is_told_what_is_wrong),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
